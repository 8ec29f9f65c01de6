/* SameDiff to ONNX. source.c reads the graph, regions.c finds its branches and loops, and outputs.c
 * picks its results. This file then visits the nodes in order, and control.c or a rule in rules/
 * adds the ONNX nodes for each. */
#include "translate/translators.h"

#include "base/resident.h"
#include "base/text.h"
#include "translate/samediff/step.h"

#define MOST_OUTPUTS_NAMED 20

typedef struct translator {
    tslt_ir *ir;
    tslt_step step;
    tslt_sd_graph graph;
    tslt_sd_variables outputs;
    tslt_map rule_names;
    TSLT_LIST(const tslt_sd_rule *) rules;
    tslt_resident resident;
} translator;

static void index_rules(translator *t) {
    const tslt_sd_rule *const families[] = {
        tslt_sd_elementwise_rules, tslt_sd_reduction_rules,     tslt_sd_shape_rules,
        tslt_sd_indexing_rules,    tslt_sd_creation_rules,      tslt_sd_product_rules,
        tslt_sd_window_rules,      tslt_sd_normalization_rules, tslt_sd_image_rules,
        tslt_sd_recurrent_rules,   tslt_sd_condition_rules,     tslt_sd_segment_rules,
    };
    for (size_t i = 0; i < TSLT_COUNT(families); i++)
        for (const tslt_sd_rule *rule = families[i]; rule->name; rule++) {
            size_t *slot = tslt_map_at(&t->rule_names, t->ir->arena, tslt_string_of(rule->name));
            TSLT_IR_NEED(t->ir, slot && TSLT_PUSH(t->ir->arena, t->rules, rule));
            *slot = t->rules.count - 1;
        }
}

static void translate_step(void *user) {
    translator *t = user;
    const tslt_sd_node *node = t->step.node;
    TSLT_REQUIRE(t->ir, !node->fault, "%s", node->fault);
    if (node->role != TSLT_SD_OP) {
        tslt_step_control(t->ir);
        return;
    }
    size_t rule = tslt_map_get(&t->rule_names, node->op);
    TSLT_REQUIRE(
        t->ir, !tslt_string_is(node->op, "invoke"),
        "it calls a function, which a .fb file does not store; for get(SDVariable), use gather");
    TSLT_REQUIRE(t->ir, rule != TSLT_ABSENT, "this op is not translated");
    t->step.rule = t->rules.items[rule];
    tslt_step_apply_rule(t->ir);
}

static const tslt_sd_variable *shapeless_origin(const tslt_sd_node *node) {
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.at[i]->shapeless)
            return node->inputs.at[i]->shapeless;
    return NULL;
}

static void translate_node(translator *t, tslt_sd_node *node) {
    if (node->stored)
        tslt_resident_touch_place(&t->resident, node->stored);
    t->step = (tslt_step){t->graph.file, node, .first_node = t->ir->node_count};
    t->ir->guards = node->guards;
    t->ir->origin = node->name;
    node->is_refused = !tslt_ir_attempt(t->ir, translate_step, t);

    const tslt_sd_variable *shapeless = shapeless_origin(node);
    for (size_t i = 0; i < node->outputs.count; i++) {
        tslt_sd_variable *output = node->outputs.at[i];
        if (output && output->value && !output->value->rank)
            output->shapeless = shapeless;
    }
    if (!node->is_refused || !t->ir->reason[0])
        return;
    bool hints = shapeless && t->step.rule;
    const tslt_sd_variable *result = node->outputs.at[0];
    bool is_renamed = result && !tslt_string_equal(result->name, node->name);
    tslt_problems_add(&t->ir->problems, "node %s (op %s%s%s): %s%s%s", tslt_quote(node->name).text,
                      tslt_quote(node->op).text, is_renamed ? ", result " : "",
                      is_renamed ? tslt_quote(result->name).text : "", t->ir->reason,
                      hints ? "; no shape was saved for the placeholder " : "",
                      hints ? tslt_quote(shapeless->name).text : "");
}

static tslt_onnx_model *write_model(translator *t) {
    tslt_ir *ir = t->ir;
    ir->guards = (tslt_guards){0};
    tslt_vals outputs = tslt_ir_vals(ir, t->outputs.count);
    for (size_t i = 0; i < outputs.count; i++) {
        tslt_sd_variable *output = t->outputs.at[i];
        outputs.at[i] = tslt_step_value(ir, output);
        if (!tslt_string_equal(outputs.at[i]->name, output->name))
            outputs.at[i] = tslt_step_named_copy(ir, outputs.at[i], output);
    }
    tslt_vals inputs = tslt_ir_vals(ir, t->graph.variable_count);
    inputs.count = 0;
    for (size_t i = 0; i < t->graph.variable_count; i++) {
        const tslt_sd_variable *variable = &t->graph.variables[i];
        if (variable->kind == TSLT_SAMEDIFF_VAR_TYPE_PLACEHOLDER && variable->value)
            inputs.at[inputs.count++] = variable->value;
    }
    return tslt_ir_model(ir, t->graph.file->stem, inputs, outputs, &t->graph.names);
}

static tslt_status note_choices(const translator *t, const tslt_options *options,
                                tslt_error *error) {
    tslt_buffer names = {0};
    for (size_t i = 0; i < tslt_min(t->outputs.count, MOST_OUTPUTS_NAMED); i++)
        tslt_buffer_printf(&names, i ? ", %s" : "%s", tslt_quote(t->outputs.at[i]->name).text);
    if (t->outputs.count > MOST_OUTPUTS_NAMED)
        tslt_buffer_printf(&names, " and %zu more", t->outputs.count - MOST_OUTPUTS_NAMED);
    const char *text = tslt_buffer_finish(&names, t->ir->arena).data;
    TSLT_NEED(text, error);
    if (!options->outputs.count)
        tslt_note("the outputs chosen are %s; --outputs names others", text);

    size_t unused = 0;
    for (size_t i = 0; i < t->graph.nodes.count; i++) {
        const tslt_sd_node *node = t->graph.nodes.items[i];
        unused += !node->is_needed && (node->role == TSLT_SD_EFFECT ||
                                       (node->role == TSLT_SD_OP && !node->guards.count));
    }
    const tslt_samediff_graph *stored = tslt_samediff_file_graph(t->graph.file);
    bool trains = tslt_samediff_graph_has_training_config(stored) ||
                  tslt_samediff_graph_updater_state_count(stored);
    if (unused)
        tslt_note("not carried over to onnx: %zu node%s that the outputs do not need%s", unused,
                  unused == 1 ? "" : "s", trains ? ", the training configuration and state" : "");
    else if (trains)
        tslt_note("not carried over to onnx: the training configuration and state");
    return TSLT_OK;
}

tslt_onnx_model *tslt_translate_samediff(tslt_ir *ir, const tslt_file *file,
                                         const tslt_options *options) {
    translator *t = tslt_ir_allocate(ir, 1, sizeof *t);
    t->ir = ir;
    ir->step = &t->step;
    tslt_resident_start_scattered(&t->resident, file->source);
    tslt_ir_check(ir, tslt_sd_read(ir->arena, file, &t->graph, ir->error));
    tslt_ir_check(ir, tslt_sd_find_regions(&t->graph, ir->error));
    tslt_ir_check(ir, tslt_sd_choose_outputs(&t->graph, &options->outputs, &t->outputs, ir->error));
    index_rules(t);
    for (size_t i = 0; i < t->graph.nodes.count; i++) {
        if (i % 4096 == 4095)
            tslt_ir_check(ir, tslt_progress(i, t->graph.nodes.count, ir->error));
        if (t->graph.nodes.items[i]->is_needed)
            translate_node(t, t->graph.nodes.items[i]);
    }
    tslt_resident_close(&t->resident);
    if (ir->problems.count)
        return NULL;
    tslt_onnx_model *model = write_model(t);
    tslt_ir_check(ir, note_choices(t, options, ir->error));
    return model;
}
