/* Verifying what a graph computes, by inference, and what else makes a model hard to run. */
#include "formats/onnx/verify.h"
#include "graph/names.h"

#define NONE TSLT_GRAPH_NONE
#define LOOK_AHEAD 8

typedef struct listener {
    const tslt_onnx_verifier *verifier;
    bool has_faulty_default; /* then it needs no warning as well */
} listener;

static void take_fault(void *user, const tslt_graph_fault *fault) {
    listener *heard = user;
    const tslt_onnx_verifier *self = heard->verifier;
    heard->has_faulty_default |=
        fault->node == NONE && fault->place->field == TSLT_ONNX_GRAPH_INPUT_FIELD;
    /* Neither the checker nor the runtime looks into the graphs for training. */
    unsigned breaks =
        tslt_onnx_place_within(fault->place, TSLT_ONNX_PART_TRAINING) ? 0 : fault->breaks;
    if (fault->node == NONE || !self->is_malformed[fault->node])
        tslt_onnx_add_finding(self, breaks, fault->place, fault->code, "%s", fault->message);
}

static tslt_string name_of(const tslt_resolved_graph *graph, uint32_t node) {
    return tslt_graph_text(graph->nodes[node].message, TSLT_ONNX_NODE_NAME_FIELD);
}

/* Reports each repeated name once. `slots` has room for twice the scope's nodes, and one more. */
static void verify_node_names(const tslt_onnx_verifier *self, const tslt_graph_scope *scope,
                              tslt_graph_slot *slots, bool *is_reported) {
    const tslt_resolved_graph *graph = self->graph;
    uint64_t size = 2 * (uint64_t)scope->node_count + 1;
    memset(slots, 0xFF, size * sizeof *slots);
    for (uint32_t node = scope->first_node, end = node + scope->node_count; node < end; node++) {
        uint32_t hash = self->name_hashes[node];
        if (!hash)
            continue;
        if (node + LOOK_AHEAD < end)
            __builtin_prefetch(&slots[self->name_hashes[node + LOOK_AHEAD] * size >> 32]);
        size_t at = hash * size >> 32;
        while (slots[at].value != NONE &&
               (slots[at].hash != hash ||
                !tslt_string_equal(name_of(graph, slots[at].value), name_of(graph, node))))
            at = at + 1 < size ? at + 1 : 0;
        if (slots[at].value == NONE) {
            slots[at] = (tslt_graph_slot){.hash = hash, .value = node};
        } else if (!is_reported[slots[at].value]) {
            is_reported[slots[at].value] = true;
            tslt_onnx_place place = tslt_graph_node_place(graph, node);
            /* A runtime renames the nodes of a function as it spells it out. */
            tslt_onnx_add_finding(
                self, scope->function == NONE ? TSLT_BREAKS_BOTH : 0, &place, "duplicate_name",
                "node %" PRIu32 " is called %s too, and each node needs a name of its own or none",
                slots[at].value - scope->first_node, tslt_quote(name_of(graph, node)).text);
        }
    }
}

/* From IR version 4 such a weight is only a default, which a runtime cannot fold or pack. */
static void verify_weights_are_constant(const tslt_onnx_verifier *self) {
    const tslt_resolved_graph *graph = self->graph;
    const tslt_graph_scope *main = &graph->scopes[TSLT_GRAPH_MAIN];
    tslt_onnx_place first = {
        .part = TSLT_ONNX_PART_COUNT, .field = TSLT_ONNX_GRAPH_INPUT_FIELD, .parent = main->place};
    size_t count = 0;
    for (size_t i = 0; i < main->input_count; i++)
        if (main->inputs[i] != NONE && graph->values[main->inputs[i]].tensor != NONE && !count++)
            first.index = i;
    if (!count)
        return;
    first.message = tslt_onnx_graph_input(main->place->message, first.index);
    tslt_phrase name = tslt_quote(tslt_onnx_value_info_name(first.message));
    if (count == 1)
        tslt_onnx_add_finding(
            self, 0, &first, "weight_is_input",
            "the weight %s is also an input, so a runtime cannot treat it as a constant",
            name.text);
    else
        tslt_onnx_add_finding(self, 0, &first, "weight_is_input",
                              "%zu weights, of which the first is %s, are also inputs, so a "
                              "runtime cannot treat them as constants",
                              count, name.text);
}

tslt_status tslt_onnx_verify_operators(const tslt_onnx_verifier *verifier, tslt_error *error) {
    const tslt_resolved_graph *graph = verifier->graph;
    tslt_graph_slot *slots =
        tslt_arena_allocate(verifier->arena, (2 * (size_t)graph->node_count + 1) * sizeof *slots);
    bool *is_reported = TSLT_NEW_ARRAY(verifier->arena, bool, graph->node_count);
    TSLT_NEED(slots && is_reported, error);
    for (uint32_t i = 0; i < graph->scope_count; i++)
        verify_node_names(verifier, &graph->scopes[i], slots, is_reported);
    listener heard = {.verifier = verifier};
    tslt_infer_options options = {.report = take_fault,
                                  .user = &heard,
                                  .checks_declarations = true,
                                  .checks_kernels = verifier->findings->is_for_runtime,
                                  .uses_defaults = true};
    tslt_inference *inference;
    TSLT_TRY(tslt_graph_infer(verifier->arena, graph, &options, &inference, error));
    if (tslt_onnx_model_has_graph(graph->model) && verifier->ir >= TSLT_ONNX_FREE_INITIALIZER_IR &&
        !heard.has_faulty_default)
        verify_weights_are_constant(verifier);
    return TSLT_OK;
}
