/* Putting nodes in an order in which each comes after what it uses. Some tools write them
 * otherwise, which ONNX Runtime takes, and which the other passes cannot. */
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/reader.h"
#include "graph/graph.h"
#include "passes/passes.h"

#define NONE TSLT_GRAPH_NONE

typedef struct sorter {
    tslt_arena *arena;
    const tslt_resolved_graph *graph;
    uint32_t *waits; /* for each node, how many of its uses are of values that are not made yet */
    uint32_t *ready; /* a stack of nodes */
    bool has_moved;
} sorter;

/* The node of `scope` that is, or holds, the user. None for an output of the scope itself. */
static uint32_t user_in(const tslt_resolved_graph *graph, tslt_graph_use use, uint32_t scope) {
    uint32_t node = use.node, inside = node == NONE ? use.index : graph->nodes[node].scope;
    while (inside != scope) {
        node = graph->scopes[inside].holder;
        if (node == NONE)
            return NONE;
        inside = graph->nodes[node].scope;
    }
    return node;
}

/* Adds `step` to the count of each user of the node's outputs. Those before `passed` that then wait
 * for nothing go on the stack. */
static void count_users(sorter *self, uint32_t index, int step, uint32_t passed,
                        size_t *ready_count) {
    const tslt_resolved_graph *graph = self->graph;
    const tslt_graph_node *node = &graph->nodes[index];
    for (uint32_t i = 0; i < node->output_count; i++) {
        uint32_t value = tslt_graph_output(node, i);
        for (uint32_t k = 0; value != NONE && k < graph->values[value].use_count; k++) {
            uint32_t user =
                user_in(graph, graph->uses[graph->values[value].first_use + k], node->scope);
            if (user != NONE && !(self->waits[user] += step) && user < passed)
                self->ready[(*ready_count)++] = user;
        }
    }
}

/* Nodes keep their order, but for those that must wait. Any in a cycle are left at the end. */
static tslt_status sort_scope(sorter *self, const tslt_graph_scope *scope, tslt_pb_message *overlay,
                              tslt_error *error) {
    uint32_t first = scope->first_node, end = first + scope->node_count;
    uint32_t field = tslt_graph_node_place(self->graph, first).field;
    size_t ready_count = 0;
    void *message;
    for (uint32_t i = first; i < end; i++)
        count_users(self, i, 1, 0, &ready_count);
    TSLT_TRY(tslt_onnx_place_mutable(scope->place, overlay, &message, error));
    /* Its nodes may hold subgraphs that are sorted already. */
    const tslt_pb_message *old = tslt_pb_overlay(self->arena, message);
    TSLT_NEED(old, error);
    tslt_pb_clear_field(message, field);
    for (uint32_t next = first; next < end; next++) {
        if (!self->waits[next])
            self->ready[ready_count++] = next;
        self->has_moved |= !ready_count;
        while (ready_count) {
            uint32_t node = self->ready[--ready_count];
            TSLT_TRY(tslt_pb_share(message, field, TSLT_PB_END,
                                   tslt_pb_get(old, field, node - first).message, error));
            count_users(self, node, -1, next, &ready_count);
        }
    }
    for (uint32_t i = first; i < end; i++)
        if (self->waits[i])
            TSLT_TRY(tslt_pb_share(message, field, TSLT_PB_END,
                                   tslt_pb_get(old, field, i - first).message, error));
    return TSLT_OK;
}

static tslt_status sort(tslt_arena *arena, const tslt_file *file, tslt_file **out,
                        tslt_error *error) {
    const tslt_onnx_model *model = tslt_onnx_root_of(file).message;
    tslt_resolved_graph *graph;
    TSLT_TRY(tslt_graph_resolve(arena, model, &graph, error));
    if (graph->is_sound)
        return TSLT_OK;
    sorter self = {.arena = arena,
                   .graph = graph,
                   .waits = TSLT_NEW_ARRAY(arena, uint32_t, graph->node_count),
                   .ready = TSLT_NEW_ARRAY(arena, uint32_t, graph->node_count)};
    tslt_pb_message *overlay = tslt_pb_overlay(arena, TSLT_PB(model));
    TSLT_NEED(self.waits && self.ready && overlay, error);
    /* Inner scopes first, while their places still hold. */
    for (uint32_t i = graph->scope_count; i--;)
        if (graph->scopes[i].node_count)
            TSLT_TRY(sort_scope(&self, &graph->scopes[i], overlay, error));
    return self.has_moved ? tslt_onnx_file_derive(file, arena, (void *)overlay, out, error)
                          : TSLT_OK;
}

tslt_status tslt_pass_sort(const tslt_file *file, const tslt_options *options, tslt_file **out,
                           tslt_error *error) {
    (void)options;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    *out = NULL;
    tslt_status status = sort(arena, file, out, error);
    tslt_arena_release(arena);
    return status;
}
