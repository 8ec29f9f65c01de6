/* --infer: storing the inferred type and shape of each value. */
#include "passes/editor.h"
#include "passes/passes.h"

static void describe(tslt_editor *editor, tslt_edit_value *value, bool adds) {
    if (value && (value->description || (adds && !tslt_edit_is_exposed(value))))
        tslt_edit_declare(editor, &value->description, value->type);
}

static void describe_all(tslt_editor *editor, void *user) {
    bool adds = *(const bool *)user;
    tslt_edit_refuse_faults(editor);
    for (uint32_t i = 0; i < editor->graph->scope_count; i++) {
        tslt_edit_scope *scope = &editor->scopes[i];
        /* What is in a function depends on its call. */
        if (scope->function)
            continue;
        TSLT_EACH_NODE (node, scope)
            for (uint32_t k = 0; k < node->output_count; k++)
                describe(editor, node->outputs[k], adds);
        for (size_t k = 0; k < scope->outputs.count; k++)
            tslt_edit_declare(editor, &scope->outputs.items[k]->declaration,
                              scope->outputs.items[k]->use.value->type);
    }
}

tslt_status tslt_pass_infer(const tslt_file *file, const tslt_options *options, tslt_file **out,
                            tslt_error *error) {
    tslt_edit_job job = {.edit = describe_all, .user = &(bool){true}, .needs_types = true};
    return tslt_edit_model(file, options, job, out, error);
}

tslt_status tslt_pass_redeclare(const tslt_file *file, const tslt_options *options, tslt_file **out,
                                tslt_error *error) {
    tslt_edit_job job = {.edit = describe_all, .user = &(bool){false}, .needs_types = true};
    return tslt_edit_model(file, options, job, out, error);
}
