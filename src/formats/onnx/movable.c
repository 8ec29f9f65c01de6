#include "formats/onnx/movable.h"

#include "graph/purposes.h"

/* onnx.load looks in the main graph and its subgraphs, and in the nodes of functions. */
static bool is_loaded_at(const tslt_onnx_place *place) {
    if (tslt_onnx_place_within(place, TSLT_ONNX_PART_FUNCTION))
        return !tslt_onnx_is_initializer(place) &&
               place->parent->parent->part == TSLT_ONNX_PART_NODE;
    return !tslt_onnx_place_within(place, TSLT_ONNX_PART_TRAINING);
}

/* The function may make a Constant of it, and use that in any way. */
static bool is_attribute_of_call(const tslt_resolved_graph *graph, const tslt_onnx_place *place) {
    const tslt_onnx_place *node = place->parent->parent;
    return node->part == TSLT_ONNX_PART_NODE &&
           tslt_graph_callee(graph, node->message) != TSLT_GRAPH_NONE;
}

static tslt_status keep_shapes_inline(tslt_arena *arena, const tslt_file *file, bool *movable,
                                      tslt_error *error) {
    tslt_resolved_graph *graph;
    const uint8_t *purposes;
    TSLT_TRY(tslt_graph_resolve(arena, tslt_onnx_root_of(file).message, &graph, error));
    TSLT_TRY(tslt_graph_find_purposes(arena, graph, &purposes, error));
    for (size_t i = 0; i < file->tensors.count; i++) {
        uint32_t value = graph->tensors[i].value;
        if (value == TSLT_GRAPH_NONE
                ? is_attribute_of_call(graph, tslt_onnx_stored_of(file->tensors.items[i])->place)
                : purposes[value] & TSLT_PURPOSE_SHAPE)
            movable[i] = false;
    }
    return TSLT_OK;
}

tslt_status tslt_onnx_find_movable(const tslt_file *file, bool *movable, tslt_error *error) {
    for (size_t i = 0; i < file->tensors.count; i++)
        movable[i] = is_loaded_at(tslt_onnx_stored_of(file->tensors.items[i])->place);
    if (!file->has_graph)
        return TSLT_OK;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_status status = keep_shapes_inline(arena, file, movable, error);
    tslt_arena_release(arena);
    return status;
}
