/* Reading and setting the attributes of nodes. */
#include "passes/editor.h"

#define ATTRIBUTE TSLT_ONNX_NODE_ATTRIBUTE_FIELD

int64_t tslt_edit_int(const tslt_edit_node *node, const char *name, int64_t otherwise) {
    return tslt_onnx_find_int(node->message, name, otherwise);
}

float tslt_edit_float(const tslt_edit_node *node, const char *name, float otherwise) {
    const tslt_onnx_attribute *found = tslt_onnx_find_attribute(node->message, name);
    return found ? tslt_onnx_attribute_f(found) : otherwise;
}

tslt_string tslt_edit_text(const tslt_edit_node *node, const char *name, const char *otherwise) {
    const tslt_onnx_attribute *found = tslt_onnx_find_attribute(node->message, name);
    return found ? tslt_onnx_attribute_s(found) : tslt_string_of(otherwise);
}

const int64_t *tslt_edit_ints(tslt_editor *editor, const tslt_edit_node *node, const char *name,
                              size_t *count) {
    const tslt_onnx_attribute *found = tslt_onnx_find_attribute(node->message, name);
    *count = found ? tslt_onnx_attribute_count_ints(found) : 0;
    const int64_t *values = *count ? tslt_onnx_attribute_view_ints(found) : NULL;
    if (*count && !values) {
        TSLT_EDIT_NEED(editor, values);
        *count = 0;
    }
    return values;
}

bool tslt_edit_has_reference(const tslt_edit_node *node) {
    for (size_t i = 0; node->scope->function && i < tslt_onnx_node_count_attribute(node->message);
         i++)
        if (tslt_onnx_attribute_ref_attr_name(tslt_onnx_node_attribute(node->message, i)).size)
            return true;
    return false;
}

void tslt_edit_clear_attribute(tslt_editor *editor, tslt_edit_node *node, const char *name) {
    for (size_t i = editor->status ? 0 : tslt_onnx_node_count_attribute(node->message); i--;) {
        if (name && !tslt_string_is(
                        tslt_onnx_attribute_name(tslt_onnx_node_attribute(node->message, i)), name))
            continue;
        void *message = tslt_edit_message(editor, node);
        TSLT_EDIT(editor, tslt_pb_remove(message, ATTRIBUTE, i, editor->error));
    }
}

tslt_onnx_attribute *tslt_edit_set_attribute(tslt_editor *editor, tslt_edit_node *node,
                                             const char *name, int32_t type) {
    tslt_edit_clear_attribute(editor, node, name);
    tslt_onnx_node *message = tslt_edit_message(editor, node);
    tslt_onnx_attribute *attribute = NULL;
    return TSLT_EDIT(editor,
                     tslt_onnx_start_attribute(message, name, type, &attribute, editor->error))
               ? attribute
               : NULL;
}

void tslt_edit_set_int(tslt_editor *editor, tslt_edit_node *node, const char *name, int64_t value) {
    void *attribute = tslt_edit_set_attribute(editor, node, name, TSLT_ONNX_ATTRIBUTE_INT);
    TSLT_EDIT(editor, tslt_onnx_attribute_set_i(attribute, value, editor->error));
}

void tslt_edit_set_float(tslt_editor *editor, tslt_edit_node *node, const char *name, float value) {
    void *attribute = tslt_edit_set_attribute(editor, node, name, TSLT_ONNX_ATTRIBUTE_FLOAT);
    TSLT_EDIT(editor, tslt_onnx_attribute_set_f(attribute, value, editor->error));
}

void tslt_edit_set_text(tslt_editor *editor, tslt_edit_node *node, const char *name,
                        const char *value) {
    void *attribute = tslt_edit_set_attribute(editor, node, name, TSLT_ONNX_ATTRIBUTE_STRING);
    TSLT_EDIT(editor, tslt_onnx_attribute_set_s(attribute, tslt_string_of(value), editor->error));
}

void tslt_edit_set_ints(tslt_editor *editor, tslt_edit_node *node, const char *name,
                        const int64_t *values, size_t count) {
    void *attribute = tslt_edit_set_attribute(editor, node, name, TSLT_ONNX_ATTRIBUTE_INTS);
    TSLT_EDIT(editor, tslt_onnx_attribute_append_ints(attribute, values, count, editor->error));
}
