/* Making and reading the tensors of initializers. */
#include "base/chunks.h"
#include "formats/onnx/store.h"
#include "passes/editor/internal.h"
#include "tensor/cast/cast.h"
#include "tensor/values/compare.h"

const tslt_tensor *tslt_edit_keep(tslt_editor *editor, tslt_tensor *tensor) {
    if (!tensor)
        return NULL;
    return tslt_edit_try(editor, tslt_tensor_keep(editor->arena, tensor, editor->error)) ? tensor
                                                                                         : NULL;
}

tslt_tensor *tslt_edit_new_tensor(tslt_editor *editor, tslt_string name, tslt_dtype dtype,
                                  size_t rank, const int64_t *shape, tslt_blob bytes) {
    tslt_tensor *tensor = tslt_tensor_new(editor->tensor_arena, editor->file->name);
    if (!TSLT_EDIT_NEED(editor, tensor))
        return NULL;
    TSLT_EDIT(editor, tslt_tensor_set_shape(tensor, dtype, rank, shape, editor->error));
    TSLT_EDIT(editor, tslt_tensor_set_names(tensor, name, NULL, editor->error));
    return TSLT_EDIT(editor, tslt_tensor_set_bytes(tensor, bytes, editor->error)) ? tensor : NULL;
}

/* A scalar, or else a list, with a copy of the elements. */
static const tslt_tensor *copy_of(tslt_editor *editor, tslt_dtype dtype, bool is_list,
                                  const void *elements, size_t count) {
    size_t size = tslt_dtype_size(dtype, count);
    const void *copy = size ? tslt_arena_copy(editor->tensor_arena, elements, size) : "";
    if (!TSLT_EDIT_NEED(editor, copy))
        return NULL;
    return tslt_edit_new_tensor(editor, TSLT_LITERAL(""), dtype, is_list,
                                &(int64_t){(int64_t)count}, tslt_blob_of_memory(copy, size));
}

const tslt_tensor *tslt_edit_tensor_of_numbers(tslt_editor *editor,
                                               const tslt_edit_node *constant) {
    const tslt_onnx_attribute *only = tslt_onnx_node_attribute(constant->message, 0);
    tslt_string name = tslt_onnx_attribute_name(only);
    if (tslt_edit_has_reference(constant))
        return NULL;
    if (tslt_string_is(name, "value_int"))
        return copy_of(editor, TSLT_INT64, false, &(int64_t){tslt_onnx_attribute_i(only)}, 1);
    if (tslt_string_is(name, "value_float"))
        return copy_of(editor, TSLT_FLOAT32, false, &(float){tslt_onnx_attribute_f(only)}, 1);
    bool are_ints = tslt_string_is(name, "value_ints");
    if (!are_ints && !tslt_string_is(name, "value_floats"))
        return NULL;
    uint32_t field = are_ints ? TSLT_ONNX_ATTRIBUTE_INTS_FIELD : TSLT_ONNX_ATTRIBUTE_FLOATS_FIELD;
    size_t count = tslt_pb_count(TSLT_PB(only), field);
    const void *elements = tslt_pb_view(TSLT_PB(only), field);
    if (!TSLT_EDIT_NEED(editor, elements || !count))
        return NULL;
    return copy_of(editor, are_ints ? TSLT_INT64 : TSLT_FLOAT32, true, elements, count);
}

void tslt_edit_fill_tensor(tslt_editor *editor, tslt_onnx_tensor *message,
                           const tslt_tensor *tensor) {
    TSLT_EDIT(editor, tslt_onnx_give_tensor(editor->arena, message, tensor, editor->error));
}

static void store(tslt_editor *editor, tslt_edit_value *value, const tslt_tensor *tensor) {
    bool has_message = value->stored && value->tensor && value->tensor->layout == TSLT_DENSE;
    if (has_message && tensor == value->tensor)
        return;
    if (!value->tensor || !tslt_shapes_are_same(value->tensor, tensor)) {
        value->description = NULL;
        value->type = value->tensor ? NULL : value->type;
        if (value->declaration)
            tslt_edit_declare_tensor(editor, &value->declaration, tensor);
    } else if (value->tensor->dtype != tensor->dtype) {
        tslt_edit_retype(editor, &value->description, tensor->dtype);
        tslt_edit_retype(editor, &value->declaration, tensor->dtype);
    }
    void *message = has_message ? tslt_pb_overlay(editor->arena, value->stored)
                                : tslt_pb_create(editor->arena, tslt_onnx_tensor_descriptor());
    if (!TSLT_EDIT_NEED(editor, message))
        return;
    tslt_edit_fill_tensor(editor, message, tensor);
    value->stored = message;
    value->tensor = tensor;
}

void tslt_edit_set_tensor(tslt_editor *editor, tslt_edit_value *value, const tslt_tensor *tensor) {
    if (editor->status != TSLT_OK)
        return;
    if (value->producer || !value->tensor)
        TSLT_EDIT_NEED(editor, TSLT_PUSH(editor->scratch, value->scope->initializers, value));
    store(editor, value, tensor);
    editor->is_changed = true;
    tslt_edit_detach(editor, value);
}

tslt_edit_value *tslt_edit_add_tensor(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                      const char *suffix, const tslt_tensor *tensor) {
    tslt_edit_value *value = tslt_edit_new_value(editor, scope, stem, suffix);
    tslt_edit_set_tensor(editor, value, tensor);
    return editor->status == TSLT_OK ? value : NULL;
}

tslt_edit_value *tslt_edit_add_list(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                    tslt_dtype dtype, const void *values, size_t count) {
    return tslt_edit_add_tensor(editor, scope, stem, "_list",
                                copy_of(editor, dtype, true, values, count));
}

tslt_edit_value *tslt_edit_add_ints(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                    const int64_t *values, size_t count) {
    return tslt_edit_add_list(editor, scope, stem, TSLT_INT64, values, count);
}

tslt_edit_value *tslt_edit_add_scalar(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                      tslt_dtype dtype, double value) {
    uint64_t element[2] = {0};
    if (!tslt_dtype_bits(dtype) ||
        !tslt_cast_elements(TSLT_FLOAT64, &value, dtype, element, 1, true))
        tslt_edit_refuse(editor, "%s cannot hold %g", tslt_dtype_name(dtype), value);
    return tslt_edit_add_tensor(editor, scope, stem, "_scalar",
                                copy_of(editor, dtype, false, element, 1));
}

const void *tslt_edit_read(tslt_editor *editor, const tslt_edit_value *value, tslt_dtype dtype,
                           uint64_t most) {
    const tslt_tensor *tensor = tslt_edit_constant(value);
    if (!tensor || tensor->count > most || !tslt_dtype_bits(tensor->dtype) ||
        tslt_dtype_part_count(tensor->dtype) != 1)
        return NULL;
    size_t size = tslt_dtype_size(tensor->dtype, tensor->count);
    void *stored = tslt_arena_allocate(editor->scratch, size + 1);
    void *cast = tensor->dtype == dtype
                     ? stored
                     : tslt_arena_allocate(editor->scratch, tensor->count * 8 + 1);
    if (!TSLT_EDIT_NEED(editor, stored && cast) ||
        !TSLT_EDIT(editor, tslt_tensor_read(tensor, 0, size, stored, editor->error)))
        return NULL;
    bool fits = cast == stored || tslt_cast_elements(tensor->dtype, stored, dtype, cast,
                                                     tensor->count, false) == tensor->count;
    return fits ? cast : NULL;
}

void tslt_edit_declare_tensor(tslt_editor *editor, const tslt_onnx_value_info **declaration,
                              const tslt_tensor *tensor) {
    tslt_onnx_value_info *copy = tslt_edit_redeclare(editor, declaration);
    if (copy)
        tslt_onnx_value_info_clear_type(copy);
    TSLT_EDIT(editor, tslt_onnx_declare_tensor(copy, tensor, editor->error));
}
