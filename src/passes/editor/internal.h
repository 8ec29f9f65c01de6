/* What the parts of the editor share. */
#ifndef TSLT_PASSES_EDITOR_INTERNAL_H
#define TSLT_PASSES_EDITOR_INTERNAL_H

#include "passes/editor.h"

/* The tensor of a Constant that has value_int, value_floats or the like; otherwise NULL. */
const tslt_tensor *tslt_edit_tensor_of_numbers(tslt_editor *editor, const tslt_edit_node *constant);

void tslt_edit_declare_tensor(tslt_editor *editor, const tslt_onnx_value_info **declaration,
                              const tslt_tensor *tensor);

/* Gives the values their types, and the nodes, numbered as in the graph, their schemas. */
void tslt_edit_infer(tslt_editor *editor, tslt_edit_node *nodes, const tslt_edit_job *job);

/* Whether a declaration has a type, a rank or a number that inference does not give. */
bool tslt_edit_is_stale(const tslt_onnx_value_info *declaration, const tslt_value_type *type);

/* Brings the messages of `editor->model` in line with the nodes and values. */
void tslt_edit_write(tslt_editor *editor);

#endif
