#include "file/graph.h"

#include "base/float_mode.h"
#include "base/text.h"

#include <stdlib.h>

tslt_status tslt_graph_reserve(tslt_graph_builder *builder, size_t node_count, tslt_error *error) {
    if (builder->parts & TSLT_GRAPH_NODES) {
        builder->nodes = TSLT_NEW_ARRAY(builder->arena, tslt_node, node_count);
        TSLT_NEED(builder->nodes, error);
    }
    if (builder->parts & TSLT_GRAPH_TYPES) {
        builder->types = tslt_arena_zeroed(builder->arena, node_count, sizeof *builder->types);
        TSLT_NEED(builder->types, error);
    }
    return TSLT_OK;
}

tslt_status tslt_graph_count_node(tslt_graph_builder *builder, tslt_string *op, tslt_error *error) {
    size_t index = tslt_map_get(&builder->op_names, *op);
    if (index == TSLT_ABSENT) {
        tslt_op_count first = {.op = tslt_arena_string(builder->arena, *op)};
        size_t *slot =
            first.op.data ? tslt_map_at(&builder->op_names, builder->arena, first.op) : NULL;
        TSLT_NEED(slot, error);
        *slot = index = builder->ops.count;
        TSLT_NEED(TSLT_PUSH(builder->arena, builder->ops, first), error);
    }
    builder->ops.items[index].count++;
    builder->graph.node_count++;
    *op = builder->ops.items[index].op;
    return TSLT_OK;
}

tslt_node *tslt_graph_last_node(tslt_graph_builder *builder) {
    return builder->nodes ? &builder->nodes[builder->graph.node_count - 1]
                          : TSLT_NEW(builder->arena, tslt_node);
}

static int by_frequency(const void *first, const void *second) {
    const tslt_op_count *a = first, *b = second;
    return a->count != b->count ? (a->count < b->count ? 1 : -1)
                                : tslt_string_compare(a->op, b->op);
}

static tslt_status build(const tslt_file *file, tslt_graph_builder *built, tslt_error *error) {
    built->uses = TSLT_NEW_ARRAY(built->arena, tslt_use, file->tensors.count);
    built->anchors = TSLT_NEW_ARRAY(built->arena, uint64_t, file->tensors.count);
    TSLT_NEED(built->uses && built->anchors && tslt_arena_hold(built->arena, file->arena), error);
    TSLT_TRY(file->format->graph(file, built, error));
    if (built->ops.count)
        qsort(built->ops.items, built->ops.count, sizeof *built->ops.items, by_frequency);
    built->graph = (tslt_graph){.nodes = built->nodes,
                                .node_count = built->graph.node_count,
                                .uses = built->uses,
                                .ops = built->ops.items,
                                .op_count = built->ops.count,
                                .functions = built->functions.items,
                                .function_count = built->functions.count,
                                .anchors = built->anchors};
    return TSLT_OK;
}

tslt_status tslt_graph_open_with(const tslt_file *file, unsigned parts, tslt_graph **out,
                                 tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    if (!file->has_graph || !file->format->graph)
        return TSLT_OK;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_graph_builder *built = TSLT_NEW(arena, tslt_graph_builder);
    built->arena = arena;
    built->parts = parts ? parts | TSLT_GRAPH_NODES : 0;
    tslt_status status = tslt_in_file(build(file, built, error), file->name, error);
    if (status == TSLT_OK)
        *out = &built->graph;
    else
        tslt_arena_release(arena);
    return status;
}

tslt_status tslt_graph_open(const tslt_file *file, tslt_graph **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return tslt_graph_open_with(file, TSLT_GRAPH_ATTRIBUTES, out, error);
}

void tslt_graph_close(tslt_graph *graph) {
    if (graph)
        tslt_arena_release(((tslt_graph_builder *)graph)->arena);
}

const tslt_node *tslt_graph_node_at(const tslt_graph *graph, size_t index) {
    return graph->nodes && index < graph->node_count ? &graph->nodes[index] : NULL;
}

const tslt_node_links *tslt_graph_links(const tslt_graph *graph) {
    return ((const tslt_graph_builder *)graph)->links;
}

const tslt_output_type *tslt_graph_output_type(const tslt_graph *graph, size_t node,
                                               size_t output) {
    static const tslt_output_type unknown = {.rank = -1};
    const tslt_graph_builder *built = (const tslt_graph_builder *)graph;
    bool is_known = built->types && node < graph->node_count && built->types[node] &&
                    output < graph->nodes[node].output_count;
    return is_known ? built->types[node][output] : &unknown;
}
