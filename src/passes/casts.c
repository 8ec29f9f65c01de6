/* --dtype on weights that lie behind a Cast already, as an earlier --dtype leaves them. Such a
 * weight takes the type of its Cast, which then goes; so it never ends up behind two. */
#include "base/context.h"
#include "graph/elements.h"
#include "passes/editor.h"
#include "passes/passes.h"
#include "tensor/cast/cast.h"

/* The type to which every use casts the weight, if there is such a type. */
static tslt_dtype common_target(const tslt_edit_value *weight) {
    int64_t to = 0;
    for (const tslt_edit_use *use = weight->uses; use; use = use->next) {
        if (!tslt_edit_is(use->node, "Cast") || !tslt_edit_result(use->node, 0) ||
            (to && tslt_edit_int(use->node, "to", 0) != to))
            return TSLT_DTYPE_UNKNOWN;
        to = tslt_edit_int(use->node, "to", 0);
    }
    return tslt_onnx_dtype_of((int32_t)to);
}

static void remove_cast(tslt_editor *editor, tslt_edit_node *cast, tslt_edit_value *weight) {
    tslt_edit_value *result = cast->outputs[0];
    tslt_edit_replace(editor, result, weight);
    tslt_edit_remove(editor, cast);
}

static void merge(tslt_editor *editor, tslt_edit_value *weight, tslt_dtype dtype) {
    const tslt_tensor *wide = NULL;
    TSLT_EDIT(editor, tslt_tensor_cast_in(editor->arena, weight->tensor, dtype, false, &wide,
                                          editor->error));
    tslt_edit_set_tensor(editor, weight, wide);
    if (weight->is_input)
        tslt_note("a weight that is also an input must now be fed in its new type, if at all: %s",
                  tslt_quote(weight->name).text);
    /* New uses go to the front of the list, so only the Casts are met. */
    for (tslt_edit_use *use = weight->uses, *next; use; use = next) {
        next = use->next;
        remove_cast(editor, use->node, weight);
    }
}

static void merge_casts(tslt_editor *editor, void *user) {
    (void)user;
    tslt_dtype asked = editor->options->dtype;
    const bool *kept = tslt_edit_kept(editor);
    for (uint32_t i = 0; kept && i < editor->graph->value_count; i++) {
        tslt_edit_value *weight = &editor->values[i];
        const tslt_tensor *tensor = weight->tensor;
        if (!tensor || weight->producer || weight->is_pinned || kept[i] ||
            tensor->layout != TSLT_DENSE || tensor->dtype == asked ||
            !tslt_dtypes_are_akin(tensor->dtype, asked))
            continue;
        tslt_dtype target = common_target(weight);
        if (tslt_dtype_holds_all(target, tensor->dtype))
            merge(editor, weight, target);
    }
}

tslt_status tslt_pass_merge_casts(const tslt_file *file, const tslt_options *options,
                                  tslt_file **out, tslt_error *error) {
    tslt_edit_job job = {.edit = merge_casts, .skips_broken = true};
    return tslt_edit_model(file, options, job, out, error);
}
