#include "formats/onnx/movable.h"

#include "formats/onnx/store.h"

typedef struct shape_inputs {
    tslt_arena *arena;
    tslt_map names;
    bool are_known;
} shape_inputs;

/* onnx.load looks in the main graph and its subgraphs, and in the nodes of functions. */
static bool is_loaded_at(const tslt_onnx_place *place) {
    if (tslt_onnx_place_within(place, TSLT_ONNX_PART_FUNCTION))
        return !tslt_onnx_is_initializer(place) &&
               place->parent->parent->part == TSLT_ONNX_PART_NODE;
    return !tslt_onnx_place_within(place, TSLT_ONNX_PART_TRAINING);
}

/* Shape inference reads the second input of these, and ONNX Runtime refuses an external one. */
static tslt_status note_shape_input(void *user, tslt_onnx_place *place, tslt_error *error) {
    static const char *const ops[] = {"Expand",          "Pad", "Reshape", "Split",
                                      "SplitToSequence", "Tile"};
    shape_inputs *inputs = user;
    for (size_t i = 0; i < TSLT_COUNT(ops); i++)
        if (tslt_string_is(tslt_onnx_node_op_type(place->message), ops[i])) {
            size_t *seen =
                tslt_map_at(&inputs->names, inputs->arena, tslt_onnx_node_input(place->message, 1));
            TSLT_NEED(seen, error);
            *seen = i;
        }
    return TSLT_OK;
}

/* Few models have a large list of integers, and only those need their nodes searched. */
static tslt_status gives_shape(shape_inputs *inputs, const tslt_file *file,
                               const tslt_tensor *tensor, bool *out, tslt_error *error) {
    static const tslt_onnx_visitor visitor = {.enter = {[TSLT_ONNX_PART_NODE] = note_shape_input}};
    *out = tensor->rank == 1 && tslt_dtype_is_integer(tensor->dtype) &&
           tslt_dtype_size(tensor->dtype, tensor->count) >= TSLT_ONNX_SMALL_TENSOR;
    if (!*out)
        return TSLT_OK;
    tslt_onnx_place root = tslt_onnx_root_of(file);
    if (!inputs->are_known)
        TSLT_TRY(tslt_onnx_walk(&root, &visitor, inputs, error));
    inputs->are_known = true;
    tslt_string name = tslt_onnx_place_value_name(tslt_onnx_stored_of(tensor)->place);
    *out = name.size && tslt_map_get(&inputs->names, name) != TSLT_ABSENT;
    return TSLT_OK;
}

tslt_status tslt_onnx_find_movable(tslt_arena *arena, const tslt_file *file, const bool **out,
                                   tslt_error *error) {
    shape_inputs inputs = {arena};
    bool *movable = TSLT_NEW_ARRAY(arena, bool, file->tensors.count);
    TSLT_NEED(*out = movable, error);
    for (size_t i = 0; i < file->tensors.count; i++) {
        const tslt_tensor *tensor = file->tensors.items[i];
        bool is_shape;
        TSLT_TRY(gives_shape(&inputs, file, tensor, &is_shape, error));
        movable[i] = !is_shape && is_loaded_at(tslt_onnx_stored_of(tensor)->place);
    }
    return TSLT_OK;
}
