/* The neutral view of a graph: a format lists the nodes, and the uses and op counts follow. */
#include "base/float_mode.h"
#include "base/text.h"
#include "file/format.h"

#include <stdlib.h>

typedef struct owned_graph {
    tslt_graph graph;
    tslt_arena *arena;
} owned_graph;

/* A scope and a value name, joined by a NUL. */
static tslt_string scoped_key(tslt_buffer *key, tslt_string scope, tslt_string value) {
    if (!scope.size)
        return value;
    key->size = 0;
    tslt_buffer_append(key, scope.data, scope.size);
    tslt_buffer_fill(key, '\0', 1);
    tslt_buffer_append(key, value.data, value.size);
    return (tslt_string){key->data, key->size};
}

/* Looks in the node's scope, then in each one around it. */
static size_t find_tensor(const tslt_map *tensors, tslt_buffer *key, tslt_string scope,
                          tslt_string value) {
    for (;;) {
        size_t tensor = tslt_map_get(tensors, scoped_key(key, scope, value));
        if (tensor != TSLT_ABSENT || !scope.size)
            return tensor;
        const char *dot = memrchr(scope.data, '.', scope.size);
        scope.size = dot ? (size_t)(dot - scope.data) : 0;
    }
}

static tslt_status find_uses(const tslt_graph_builder *built, size_t tensor_count, tslt_use *uses,
                             tslt_buffer *key, tslt_error *error) {
    tslt_map tensors = {0};
    TSLT_NEED(tslt_map_reserve(&tensors, built->arena, tensor_count), error);
    for (size_t i = 0; i < tensor_count; i++) {
        if (!built->tensor_values[i].size)
            continue;
        tslt_string name = tslt_arena_string(
            built->arena, scoped_key(key, built->tensor_scopes[i], built->tensor_values[i]));
        size_t *index = name.data ? tslt_map_at(&tensors, built->arena, name) : NULL;
        TSLT_NEED(index, error);
        *index = i;
    }
    for (size_t n = 0; n < built->nodes.count && tensor_count; n++) {
        const tslt_node *node = &built->nodes.items[n];
        for (size_t input = 0; input < node->input_count; input++) {
            size_t tensor = find_tensor(&tensors, key, node->scope, node->inputs[input]);
            if (tensor != TSLT_ABSENT && !uses[tensor].count++)
                uses[tensor] = (tslt_use){node, input, 1};
        }
    }
    TSLT_NEED(!key->failed, error);
    return TSLT_OK;
}

static int by_frequency(const void *first, const void *second) {
    const tslt_op_count *a = first, *b = second;
    return a->count != b->count ? (a->count < b->count ? 1 : -1)
                                : tslt_string_compare(a->op, b->op);
}

static tslt_status count_ops(tslt_graph *graph, tslt_arena *arena, tslt_error *error) {
    TSLT_LIST(tslt_op_count) ops = {0};
    tslt_map names = {0};
    for (size_t n = 0; n < graph->node_count; n++) {
        size_t *index = tslt_map_at(&names, arena, graph->nodes[n].op);
        TSLT_NEED(index, error);
        if (*index >= ops.count) {
            *index = ops.count;
            TSLT_NEED(TSLT_PUSH(arena, ops, (tslt_op_count){graph->nodes[n].op, 0}), error);
        }
        ops.items[*index].count++;
    }
    if (ops.count)
        qsort(ops.items, ops.count, sizeof *ops.items, by_frequency);
    graph->ops = ops.items;
    graph->op_count = ops.count;
    return TSLT_OK;
}

static tslt_status build(const tslt_file *file, tslt_arena *arena, tslt_graph *graph,
                         tslt_error *error) {
    size_t count = file->tensors.count;
    tslt_graph_builder built = {arena, .tensor_values = TSLT_NEW_ARRAY(arena, tslt_string, count),
                                .tensor_scopes = TSLT_NEW_ARRAY(arena, tslt_string, count),
                                .tensor_anchors = TSLT_NEW_ARRAY(arena, uint64_t, count)};
    tslt_use *uses = TSLT_NEW_ARRAY(arena, tslt_use, count);
    TSLT_NEED(built.tensor_values && built.tensor_scopes && built.tensor_anchors && uses &&
                  tslt_arena_hold(arena, file->arena),
              error);
    for (size_t i = 0; i < count; i++)
        built.tensor_values[i] = file->tensors.items[i]->name;
    TSLT_TRY(file->format->graph(file, &built, error));
    *graph = (tslt_graph){built.nodes.items,
                          built.nodes.count,
                          uses,
                          .functions = built.functions.items,
                          .function_count = built.functions.count,
                          .anchors = built.tensor_anchors};
    tslt_buffer key = {0};
    tslt_status status = find_uses(&built, count, uses, &key, error);
    tslt_buffer_free(&key);
    return status == TSLT_OK ? count_ops(graph, arena, error) : status;
}

tslt_status tslt_graph_open(const tslt_file *file, tslt_graph **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    if (!file->has_graph || !file->format->graph)
        return TSLT_OK;
    TSLT_TRY(tslt_file_check_sizes(file, error));
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    owned_graph *owned = TSLT_NEW(arena, owned_graph);
    owned->arena = arena;
    tslt_status status = tslt_in_file(build(file, arena, &owned->graph, error), file->name, error);
    if (status == TSLT_OK)
        *out = &owned->graph;
    else
        tslt_arena_release(arena);
    return status;
}

void tslt_graph_close(tslt_graph *graph) {
    if (graph)
        tslt_arena_release(((owned_graph *)graph)->arena);
}
