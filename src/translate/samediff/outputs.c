/* A SameDiff file does not record its outputs, and its last result is often a loss. */
#include "base/context.h"
#include "base/text.h"
#include "translate/samediff/source.h"

#include <jansson.h>

#define MAX_CONFIG_SIZE (1 << 20) /* real ones are a few kilobytes */

enum {
    FOR_TRAINING = 1, /* a label, a loss, or anything made from one */
    LOSS = 2,
    FROM_INPUT = 4,
    FEEDS_LOSS = 8,
    FEEDS_MODEL = 16, /* it reaches a trainable weight, or a loss op as the prediction */
    CONSUMED = 32,
    CONSUMED_IN_TRAINING = 64,
    FEEDS_RESULT = 128,
    RESULT = 256,
    GIVEN_TO_LOSS_OP = 512,
};

static unsigned marks_of(tslt_sd_variables variables) {
    unsigned marks = 0;
    for (size_t i = 0; i < variables.count; i++)
        marks |= variables.at[i] ? variables.at[i]->marks : 0;
    return marks;
}

static void mark(tslt_sd_variables variables, unsigned marks) {
    for (size_t i = 0; i < variables.count; i++)
        if (variables.at[i])
            variables.at[i]->marks |= marks;
}

static bool mark_named(tslt_sd_graph *graph, tslt_string name, unsigned marks) {
    tslt_sd_variable *variable = tslt_sd_find(graph, name);
    if (variable)
        variable->marks |= marks;
    return variable;
}

static bool is_loss_op(const tslt_sd_node *node) {
    return strstr(node->op.data, "_loss") || strstr(node->op.data, "cross_entropy");
}

static bool reads_trainable(const tslt_sd_node *node) {
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.at[i]->kind == TSLT_SAMEDIFF_VAR_TYPE_VARIABLE)
            return true;
    return false;
}

static void mark_losses(tslt_sd_graph *graph) {
    const tslt_samediff_graph *stored = tslt_samediff_file_graph(graph->file);
    for (size_t i = 0; i < tslt_samediff_graph_loss_variables_count(stored); i++)
        mark_named(graph, tslt_samediff_graph_loss_variables(stored, i), LOSS | FOR_TRAINING);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const tslt_sd_node *node = graph->nodes.items[i];
        size_t prediction = tslt_string_starts(node->op, "sparse_");
        if (is_loss_op(node))
            mark(node->outputs, LOSS | FOR_TRAINING);
        unsigned marks = marks_of(node->outputs);
        if (marks & (LOSS | FEEDS_LOSS))
            mark(node->inputs, FEEDS_LOSS);
        if (is_loss_op(node) && prediction < node->inputs.count)
            node->inputs.at[prediction]->marks |= FEEDS_MODEL | GIVEN_TO_LOSS_OP;
        else if (marks & FEEDS_MODEL || reads_trainable(node))
            mark(node->inputs, FEEDS_MODEL);
    }
}

/* `*found` tells whether the training configuration names any. */
static tslt_status mark_configured_labels(tslt_sd_graph *graph, bool *found, tslt_error *error) {
    static const char *const keys[] = {"dataSetLabelMapping", "dataSetLabelMaskMapping"};
    tslt_string text = tslt_samediff_graph_training_config(tslt_samediff_file_graph(graph->file));
    *found = false;
    if (!text.size || text.size > MAX_CONFIG_SIZE)
        return TSLT_OK;
    json_error_t why;
    json_t *config = json_loadb(text.data, text.size, 0, &why);
    TSLT_NEED(config || json_error_code(&why) != json_error_out_of_memory, error);
    for (size_t key = 0; key < TSLT_COUNT(keys); key++) {
        const json_t *names = json_object_get(config, keys[key]);
        for (size_t i = 0; i < json_array_size(names); i++) {
            const char *name = json_string_value(json_array_get(names, i));
            *found |= name && mark_named(graph, tslt_string_of(name), FOR_TRAINING);
        }
    }
    json_decref(config);
    return TSLT_OK;
}

/* Without a configuration, a label is a placeholder that feeds a loss but not the model. */
static void mark_placeholders(tslt_sd_graph *graph, bool labels_are_known) {
    bool has_features = false;
    for (size_t i = 0; i < graph->variable_count; i++) {
        tslt_sd_variable *variable = &graph->variables[i];
        if (variable->kind == TSLT_SAMEDIFF_VAR_TYPE_PLACEHOLDER) {
            variable->marks |= FROM_INPUT;
            has_features |= variable->marks & FEEDS_MODEL;
        }
    }
    for (size_t i = 0; has_features && !labels_are_known && i < graph->variable_count; i++) {
        tslt_sd_variable *variable = &graph->variables[i];
        if ((variable->marks & (FROM_INPUT | FEEDS_LOSS | FEEDS_MODEL)) ==
            (FROM_INPUT | FEEDS_LOSS))
            variable->marks |= FOR_TRAINING;
    }
}

static void mark_consumers(tslt_sd_graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tslt_sd_node *node = graph->nodes.items[i];
        mark(node->outputs, marks_of(node->inputs) & (FOR_TRAINING | FROM_INPUT));
        /* A check of a value does not use it up. */
        if (node->role != TSLT_SD_EFFECT)
            mark(node->inputs, marks_of(node->outputs) & FOR_TRAINING
                                   ? CONSUMED | CONSUMED_IN_TRAINING
                                   : CONSUMED);
    }
}

/* What a hand-written loss does to a prediction before it meets the labels. */
static bool prepares_loss(const tslt_sd_node *node) {
    static const char ops[] =
        " log log1p log_x log_softmax logsigmoid softplus neg square pow Pow ClipByValue maximum"
        " minimum max_scalar scalar_min add subtract reversesubtract multiply add_scalar sub_scalar"
        " rsub_scalar mul_scalar div_scalar identity cast reshape squeeze expand_dims ";
    return tslt_string_among(node->op, ops) && !reads_trainable(node);
}

/* The one variable, named by the user, from which the node's inputs all derive; or NULL. */
static tslt_sd_variable *common_origin(const tslt_sd_node *node) {
    tslt_sd_variable *origin = NULL;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const tslt_sd_variable *input = node->inputs.at[i];
        if (!(input->marks & FROM_INPUT))
            continue;
        if (!input->named_origin || (origin && origin != input->named_origin))
            return NULL;
        origin = input->named_origin;
    }
    return origin;
}

/* In `labels * log(out)` the prediction is `out`, although `log(out)` is what meets the labels. So
 * an unnamed variable that only prepares a loss gives way to the last one that the user named. */
static void walk_back_to_names(tslt_sd_graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tslt_sd_node *node = graph->nodes.items[i];
        for (size_t k = 0; k < node->outputs.count; k++) {
            tslt_sd_variable *result = node->outputs.at[k], *origin = NULL;
            if (!result || result->marks & FOR_TRAINING)
                continue;
            if (prepares_loss(node) || tslt_string_among(node->op, " softmax sigmoid "))
                origin = common_origin(node);
            result->named_origin = result->has_default_name ? origin : result;
            if (!result->has_default_name || !prepares_loss(node) ||
                (result->marks & (CONSUMED_IN_TRAINING | GIVEN_TO_LOSS_OP)) != CONSUMED_IN_TRAINING)
                continue;
            if (!origin && tslt_string_among(node->op, " log log_x ") && node->inputs.count)
                origin = node->inputs.at[0];
            if (origin && origin->producer) {
                result->marks |= FOR_TRAINING;
                origin->marks |= CONSUMED_IN_TRAINING;
            }
        }
    }
}

/* A result is what nothing consumes, unless it is only an unnamed by-product, or else a prediction
 * that a loss consumes and that leads to no such result. */
static bool is_result(const tslt_sd_variable *variable, bool sibling_is_consumed) {
    unsigned prediction = FROM_INPUT | FEEDS_LOSS | CONSUMED_IN_TRAINING;
    if (variable->marks & FOR_TRAINING || variable->guards.count)
        return false;
    if (!(variable->marks & CONSUMED))
        return !sibling_is_consumed || !variable->has_default_name;
    return (variable->marks & (prediction | FEEDS_RESULT)) == prediction;
}

static void mark_results(tslt_sd_graph *graph) {
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const tslt_sd_node *node = graph->nodes.items[i];
        bool is_consumed = marks_of(node->outputs) & CONSUMED;
        for (size_t k = 0; node->role != TSLT_SD_EFFECT && k < node->outputs.count; k++)
            if (node->outputs.at[k] && is_result(node->outputs.at[k], is_consumed))
                node->outputs.at[k]->marks |= RESULT;
        if (marks_of(node->outputs) & (RESULT | FEEDS_RESULT))
            mark(node->inputs, FEEDS_RESULT);
    }
}

static tslt_status take_results(tslt_sd_graph *graph, tslt_sd_variables *out, tslt_error *error) {
    bool labels_are_known;
    mark_losses(graph);
    TSLT_TRY(mark_configured_labels(graph, &labels_are_known, error));
    mark_placeholders(graph, labels_are_known);
    mark_consumers(graph);
    walk_back_to_names(graph);
    mark_results(graph);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tslt_sd_variables results = graph->nodes.items[i]->outputs;
        for (size_t k = 0; k < results.count; k++)
            if (results.at[k] && results.at[k]->marks & RESULT)
                out->at[out->count++] = results.at[k];
    }
    if (!out->count)
        return tslt_fail_refused(error, "the graph has no result besides its losses; name one "
                                        "with --outputs");
    return TSLT_OK;
}

static tslt_status take_named(tslt_sd_graph *graph, const tslt_texts *names, tslt_sd_variables *out,
                              tslt_error *error) {
    tslt_problems problems = {0};
    for (size_t i = 0; i < names->count; i++) {
        tslt_string name = tslt_string_of(names->items[i]);
        tslt_sd_variable *variable = tslt_sd_find(graph, name);
        if (!variable) {
            tslt_problems_add(&problems, "%s is not in the graph", tslt_quote(name).text);
        } else if (variable->guards.count) {
            tslt_problems_add(&problems, "%s exists only inside a branch or a loop",
                              tslt_quote(name).text);
        } else if (!(variable->marks & RESULT)) {
            variable->marks |= RESULT;
            out->at[out->count++] = variable;
        }
    }
    return tslt_problems_finish(&problems, "--outputs cannot be met", error);
}

static void use(tslt_sd_variables variables) {
    for (size_t i = 0; i < variables.count; i++) {
        variables.at[i]->uses++;
        if (variables.at[i]->producer)
            variables.at[i]->producer->is_needed = true;
    }
}

tslt_status tslt_sd_choose_outputs(tslt_sd_graph *graph, const tslt_texts *names,
                                   tslt_sd_variables *out, tslt_error *error) {
    *out = (tslt_sd_variables){
        TSLT_NEW_ARRAY(graph->arena, tslt_sd_variable *, graph->variable_count + 1)};
    TSLT_NEED(out->at, error);
    TSLT_TRY(names->count ? take_named(graph, names, out, error) : take_results(graph, out, error));
    use(*out);
    for (size_t i = graph->nodes.count; i-- > 0;)
        if (graph->nodes.items[i]->is_needed)
            use(graph->nodes.items[i]->inputs);
    return TSLT_OK;
}
