/* DL4J to ONNX: visits the vertices that the outputs need, in order, and applies a rule to each. */
#include "translate/dl4j/rules.h"
#include "translate/translators.h"

typedef struct translator {
    const tslt_dl4j_model *model;
    const tslt_options *options;
    tslt_dl4j_normalizer normalizer;
    tslt_dl4j_demand *demands;
    tslt_vals inputs;
    size_t index; /* of the vertex at hand */
    tslt_dl4j_step step;
} translator;

static void translate_input(void *user) {
    translator *t = user;
    tslt_ir *ir = t->step.ir;
    tslt_val *x = tslt_dl4j_input(ir, t->step.file, t->options, t->index, t->demands[t->index]);
    t->inputs.at[t->inputs.count++] = x;
    t->step.first_input = t->inputs.at[0];
    t->step.results[t->index] =
        t->options->normalize ? tslt_dl4j_normalize(ir, &t->normalizer, t->index, x) : x;
}

/* Behind a vertex that was refused there are no values, but classes and activations are checked,
 * so that one run lists as many problems as it can. */
static void translate_vertex(void *user) {
    translator *t = user;
    tslt_dl4j_step *s = &t->step;
    const tslt_dl4j_vertex *vertex = s->vertex;
    if (vertex->preprocessor.fields)
        tslt_dl4j_check(s, vertex->preprocessor);
    tslt_dl4j_check(s, vertex->object);
    s->inputs = tslt_ir_vals(s->ir, vertex->inputs.count);
    for (size_t i = 0; i < s->inputs.count; i++)
        if (!(s->inputs.at[i] = s->results[vertex->inputs.items[i]]) || t->model->uncut.status)
            return;
    TSLT_REQUIRE(s->ir, s->inputs.count == 1 || tslt_string_ends(vertex->object.kind, "Vertex"),
                 "it is a layer with %zu inputs", s->inputs.count);
    size_t first_node = s->ir->node_count;
    tslt_val *x = s->inputs.at[0];
    if (vertex->preprocessor.fields)
        x = tslt_dl4j_apply(s, vertex->preprocessor, x);
    x = tslt_dl4j_apply(s, vertex->object, x);
    if (!x->producer || x->producer->index < first_node)
        x = tslt_ir_apply(s->ir, "Identity", TSLT_VALS(x));
    x->name = vertex->result;
    s->results[t->index] = x;
}

static void translate_needed(translator *t, const bool *needed) {
    const tslt_dl4j_network *network = &t->model->network;
    tslt_ir *ir = t->step.ir;
    t->demands = tslt_dl4j_demands(ir, network, needed);
    for (t->index = 0; t->index < network->vertices.count; t->index++) {
        bool is_input = t->index < network->input_count;
        const tslt_dl4j_vertex *vertex = t->step.vertex = &network->vertices.items[t->index];
        ir->origin = vertex->name;
        ir->guards = (tslt_guards){0};
        if (!needed[t->index] ||
            tslt_ir_attempt(ir, is_input ? translate_input : translate_vertex, t))
            continue;
        if (is_input)
            tslt_problems_add(&ir->problems, "input %s: %s", tslt_quote(vertex->name).text,
                              ir->reason);
        else
            tslt_problems_add(&ir->problems, "layer %s (%s): %s", tslt_quote(vertex->name).text,
                              tslt_quote(vertex->object.kind).text, ir->reason);
    }
}

/* The vertices that --outputs names, or else the network's own outputs. */
static size_t *choose_outputs(tslt_ir *ir, const tslt_dl4j_network *network,
                              const tslt_texts *names, size_t *count) {
    *count = names->count ? names->count : network->outputs.count;
    TSLT_REQUIRE(ir, *count, "the network has no outputs; name some with --outputs");
    size_t *chosen = tslt_ir_allocate(ir, *count, sizeof *chosen);
    for (size_t i = 0; i < *count; i++) {
        tslt_string name = tslt_string_of(names->count ? names->items[i] : NULL);
        chosen[i] =
            names->count ? tslt_map_get(&network->results, name) : network->outputs.items[i];
        if (chosen[i] == TSLT_ABSENT)
            tslt_ir_fail(ir, tslt_fail_argument(ir->error, "--outputs: %s is not in the network",
                                                tslt_quote(name).text));
    }
    return chosen;
}

static bool *mark_needed(tslt_ir *ir, const tslt_dl4j_network *network, const size_t *outputs,
                         size_t count) {
    bool *needed = tslt_ir_allocate(ir, network->vertices.count, sizeof *needed);
    for (size_t i = 0; i < count; i++) {
        TSLT_REQUIRE(ir, !needed[outputs[i]], "%s is an output twice",
                     tslt_quote(network->vertices.items[outputs[i]].result).text);
        needed[outputs[i]] = true;
    }
    for (size_t k = network->vertices.count; k--;) {
        const tslt_dl4j_vertex *vertex = &network->vertices.items[k];
        size_t sequence = tslt_dl4j_timing_input(network, vertex->object);
        for (size_t i = 0; needed[k] && i < vertex->inputs.count; i++)
            needed[vertex->inputs.items[i]] = true;
        if (needed[k] && sequence != TSLT_ABSENT)
            needed[sequence] = true;
    }
    return needed;
}

static void note_what_is_left(const translator *t) {
    if (t->model->normalizer && !t->options->normalize)
        tslt_note("the model expects normalised input; --normalize would put its normalizer in the "
                  "graph");
    if (t->normalizer.scales_labels)
        tslt_note("the normalizer scales the labels too, and the outputs stay on that scale");
    if (t->model->has_updater_state)
        tslt_note("not carried over to onnx: the updater state");
}

tslt_onnx_model *tslt_translate_dl4j(tslt_ir *ir, const tslt_file *file,
                                     const tslt_options *options) {
    const tslt_dl4j_model *model = file->state;
    const tslt_dl4j_network *network = &model->network;
    if (model->row)
        tslt_ir_check(ir, tslt_tensor_resolve(model->row, &(const tslt_tensor *){NULL}, ir->error));
    TSLT_REQUIRE(ir, network->vertices.count, "%s", model->uncut.cause);
    translator t = {.model = model,
                    .options = options,
                    .inputs = {tslt_ir_vals(ir, network->input_count).at, 0},
                    .step = {.ir = ir,
                             .file = file,
                             .prefix = "",
                             .results = tslt_ir_vals(ir, network->vertices.count).at}};
    if (options->normalize && !model->normalizer)
        tslt_ir_fail(ir, tslt_fail_argument(ir->error, "--normalize: the model has no normalizer"));
    if (options->normalize)
        tslt_ir_check(ir,
                      tslt_dl4j_normalizer_read(ir->tensor_arena, model, &t.normalizer, ir->error));
    size_t count;
    size_t *chosen = choose_outputs(ir, network, &options->outputs, &count);
    translate_needed(&t, mark_needed(ir, network, chosen, count));
    if (ir->problems.count)
        return NULL;
    TSLT_REQUIRE(ir, !model->uncut.status, "%s", model->uncut.cause);
    /* Parameters share the checksum of their row, and no later step would test it. */
    if (model->row && model->row->count)
        tslt_ir_check(ir, tslt_tensor_check(file->tensors.items[0], ir->error));
    tslt_vals outputs = tslt_ir_vals(ir, count);
    for (size_t i = 0; i < count; i++)
        outputs.at[i] = t.step.results[chosen[i]];
    tslt_onnx_model *translated =
        tslt_ir_model(ir, file->stem, t.inputs, outputs, &network->results);
    note_what_is_left(&t);
    return translated;
}
