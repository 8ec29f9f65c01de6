/* What inference knows of the nodes and values that are being edited. */
#include "passes/editor/internal.h"

void tslt_edit_infer(tslt_editor *editor, tslt_edit_node *nodes, const tslt_edit_job *job) {
    tslt_inference *inference = NULL;
    tslt_infer_options options = {.separates_inputs = job->doubts_symbols};
    if (!TSLT_EDIT(editor, tslt_graph_infer(editor->scratch, editor->graph, &options, &inference,
                                            editor->error)))
        return;
    editor->inference = inference;
    for (uint32_t i = 0; i < editor->graph->node_count; i++) {
        tslt_edit_node *node = &nodes[i];
        node->schema = inference->operators[i];
        /* Inference passes over a function that nothing calls. */
        if (!node->schema && node->is_standard && !node->callee)
            node->schema = tslt_operator_find(TSLT_DOMAIN_DEFAULT, node->op, node->scope->opset);
    }
    for (uint32_t i = 0; i < editor->graph->value_count; i++) {
        tslt_edit_value *value = &editor->values[i];
        value->type = inference->types[i];
        if (value->description && tslt_edit_is_stale(value->description, value->type)) {
            value->description = NULL;
            editor->is_changed = true;
        }
    }
}

void tslt_edit_refuse_faults(tslt_editor *editor) {
    if (editor->inference->fault_count)
        tslt_edit_refuse(editor, "the graph has a fault: %s", editor->inference->first_fault);
}

void tslt_edit_refuse_training(tslt_editor *editor, const char *option) {
    if (tslt_onnx_model_count_training_info(editor->model))
        tslt_edit_refuse(editor, "%s would leave the model's training graphs behind", option);
}

const void *tslt_op_table_find(tslt_editor *editor, tslt_op_table *table,
                               const tslt_edit_node *node) {
    if (!node->schema)
        return NULL;
    if (!table->found &&
        !TSLT_EDIT_NEED(editor, table->found =
                                    TSLT_NEW_ARRAY(editor->scratch, uint8_t, tslt_operator_count)))
        return NULL;
    /* One more than the index of the row, or than the count if there is none. */
    uint8_t *found = &table->found[node->schema - tslt_operators];
    const char *rows = table->rows;
    if (!*found)
        while (++*found <= table->count &&
               !tslt_string_among(node->op,
                                  *(const char *const *)(rows + (*found - 1) * table->row_size))) {
        }
    return *found <= table->count ? rows + (*found - 1) * table->row_size : NULL;
}
