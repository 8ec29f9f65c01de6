/* The types that a model declares for its inputs, its outputs and in value_info. */
#include "passes/editor/internal.h"

typedef tslt_onnx_tensor_shape_dimension dimension;

tslt_onnx_value_info *tslt_edit_redeclare(tslt_editor *editor,
                                          const tslt_onnx_value_info **declaration) {
    void *copy = *declaration ? tslt_pb_overlay(editor->arena, TSLT_PB(*declaration))
                              : tslt_pb_create(editor->arena, tslt_onnx_value_info_descriptor());
    if (!TSLT_EDIT_NEED(editor, copy))
        return NULL;
    editor->is_changed = true;
    *declaration = copy;
    return copy;
}

tslt_onnx_type_tensor *tslt_edit_redeclare_tensor(tslt_editor *editor,
                                                  const tslt_onnx_value_info **declaration) {
    tslt_onnx_value_info *copy = tslt_edit_redeclare(editor, declaration);
    tslt_onnx_type *type = NULL;
    tslt_onnx_type_tensor *tensor = NULL;
    TSLT_EDIT(editor, tslt_onnx_value_info_mutable_type(copy, &type, editor->error));
    TSLT_EDIT(editor, tslt_onnx_type_mutable_tensor_type(type, &tensor, editor->error));
    return tensor;
}

void tslt_edit_retype(tslt_editor *editor, const tslt_onnx_value_info **declaration,
                      tslt_dtype dtype) {
    if (!*declaration || !tslt_onnx_type_has_tensor_type(tslt_onnx_value_info_type(*declaration)))
        return;
    tslt_onnx_type_tensor *tensor = tslt_edit_redeclare_tensor(editor, declaration);
    TSLT_EDIT(editor, tslt_onnx_type_tensor_set_elem_type(tensor, tslt_onnx_element_of(dtype)->code,
                                                          editor->error));
}

/* A name for an expression is the exporter's choice, and stays. So does what inference cannot tell.
 */
static bool is_outdated(const tslt_editor *editor, const dimension *dim, tslt_length length) {
    bool is_number = tslt_onnx_tensor_shape_dimension_has_dim_value(dim);
    if (tslt_length_is_number(length))
        return !is_number || tslt_onnx_tensor_shape_dimension_dim_value(dim) != length;
    return tslt_length_is_resolved(editor->inference->lengths, length) &&
           !tslt_onnx_tensor_shape_dimension_dim_param(dim).size;
}

static const tslt_onnx_type_tensor *tensor_of(const tslt_onnx_value_info *declaration) {
    return tslt_onnx_type_tensor_type(tslt_onnx_value_info_type(declaration));
}

bool tslt_edit_is_stale(const tslt_onnx_value_info *declaration, const tslt_value_type *type) {
    const tslt_onnx_type_tensor *tensor = tensor_of(declaration);
    const tslt_onnx_tensor_shape *shape = tslt_onnx_type_tensor_shape(tensor);
    int32_t code = tslt_onnx_type_tensor_elem_type(tensor);
    if (type->kind != TSLT_VALUE_TENSOR)
        return false;
    if (code && type->dtype && tslt_onnx_dtype_of(code) != type->dtype)
        return true;
    if (type->rank < 0 || !tslt_onnx_type_tensor_has_shape(tensor))
        return false;
    if (tslt_onnx_tensor_shape_count_dim(shape) != (size_t)type->rank)
        return true;
    for (int axis = 0; axis < type->rank; axis++) {
        const dimension *dim = tslt_onnx_tensor_shape_dim(shape, axis);
        if (tslt_onnx_tensor_shape_dimension_has_dim_value(dim) &&
            tslt_onnx_tensor_shape_dimension_dim_value(dim) != type->shape[axis])
            return true;
    }
    return false;
}

static void update_lengths(tslt_editor *editor, const tslt_onnx_value_info **declaration,
                           const tslt_value_type *type) {
    const tslt_onnx_tensor_shape *old = tslt_onnx_type_tensor_shape(tensor_of(*declaration));
    tslt_onnx_tensor_shape *shape = NULL;
    for (int axis = 0; axis < type->rank; axis++) {
        if (!is_outdated(editor, tslt_onnx_tensor_shape_dim(old, axis), type->shape[axis]))
            continue;
        tslt_onnx_type_tensor *tensor =
            shape ? NULL : tslt_edit_redeclare_tensor(editor, declaration);
        if (tensor)
            TSLT_EDIT(editor, tslt_onnx_type_tensor_mutable_shape(tensor, &shape, editor->error));
        dimension *dim = NULL;
        TSLT_EDIT(editor, tslt_onnx_tensor_shape_mutable_dim(shape, axis, &dim, editor->error));
        TSLT_EDIT(editor, tslt_length_declare(editor->inference->lengths, type->shape[axis], dim,
                                              editor->error));
    }
}

static bool is_complete(const tslt_value_type *type) {
    if (type->kind == TSLT_VALUE_TENSOR || type->kind == TSLT_VALUE_SPARSE)
        return type->dtype;
    return type->inner && is_complete(type->inner);
}

/* A large graph has few different types, so each is written once and shared. */
static const tslt_onnx_type *written_type(tslt_editor *editor, const tslt_value_type *type) {
    size_t *place = &(size_t){TSLT_ABSENT};
    if (type->kind == TSLT_VALUE_TENSOR && type->rank > 0)
        place =
            tslt_map_at(&editor->type_places[type->dtype], editor->scratch,
                        (tslt_string){(const char *)type->shape, type->rank * sizeof *type->shape});
    if (!place || *place != TSLT_ABSENT)
        return TSLT_EDIT_NEED(editor, place) ? editor->types.items[*place] : NULL;
    void *fresh = tslt_pb_create(editor->arena, tslt_onnx_type_descriptor());
    if (!TSLT_EDIT_NEED(editor, fresh && TSLT_PUSH(editor->scratch, editor->types, fresh)))
        return NULL;
    *place = editor->types.count - 1;
    TSLT_EDIT(editor, tslt_type_declare(editor->inference->lengths, type, fresh, editor->error));
    return fresh;
}

void tslt_edit_declare(tslt_editor *editor, const tslt_onnx_value_info **declaration,
                       const tslt_value_type *type) {
    if (!type || !is_complete(type))
        return;
    bool has_type =
        *declaration && tslt_pb_present(TSLT_PB(tslt_onnx_value_info_type(*declaration)));
    if (has_type && type->kind != TSLT_VALUE_TENSOR)
        return;
    const tslt_onnx_type_tensor *old = has_type ? tensor_of(*declaration) : NULL;
    bool has_rank =
        old && tslt_onnx_type_tensor_has_shape(old) &&
        tslt_onnx_tensor_shape_count_dim(tslt_onnx_type_tensor_shape(old)) == (size_t)type->rank;
    if (old && (has_rank || type->rank < 0)) {
        if (tslt_onnx_dtype_of(tslt_onnx_type_tensor_elem_type(old)) != type->dtype)
            tslt_edit_retype(editor, declaration, type->dtype);
        update_lengths(editor, declaration, type);
        return;
    }
    void *copy = tslt_edit_redeclare(editor, declaration);
    const void *written = written_type(editor, type);
    TSLT_EDIT(editor,
              tslt_pb_share(copy, TSLT_ONNX_VALUE_INFO_TYPE_FIELD, 0, written, editor->error));
}
