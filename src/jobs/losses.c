#include "jobs/losses.h"

#include "base/context.h"
#include "base/path.h"
#include "base/text.h"
#include "file/collection/collection.h"

#define MOST_PHRASES 100

/* Appends ", " and each phrase, up to a limit. */
static void list_phrases(tslt_buffer *list, const tslt_texts *phrases) {
    size_t named = tslt_min(phrases->count, MOST_PHRASES);
    for (size_t i = 0; i < named; i++)
        tslt_buffer_printf(list, ", %s", phrases->items[i]);
    if (named < phrases->count)
        tslt_buffer_printf(list, ", %zu more such parts", phrases->count - named);
}

tslt_status tslt_plan_note_dropped(const tslt_plan *plan, tslt_error *error) {
    if (!plan->dropped.count)
        return TSLT_OK;
    tslt_buffer list = {0};
    list_phrases(&list, &plan->dropped);
    const char *text = tslt_buffer_finish(&list, plan->arena).data;
    TSLT_NEED(text, error);
    tslt_note("left out: %s", text + strlen(", "));
    return TSLT_OK;
}

tslt_status tslt_losses(const tslt_plan *plan, const tslt_format *target, const tslt_output *output,
                        const tslt_contents *contents, const char **out, tslt_error *error) {
    const tslt_file *file = plan->file;
    tslt_buffer list = {0};
    if (file->collection)
        tslt_shards_list_losses(file, contents, target, plan->options, output, &list);
    bool are_kept = target->keeps_extras && !tslt_shards_are_wanted(target, output) &&
                    target->keeps_extras(contents);
    list_phrases(&list, &plan->dropped);
    if (!are_kept)
        list_phrases(&list, &file->extras);
    size_t keys = target->holds.metadata ? 0 : file->metadata.count;
    for (size_t i = 0; i < tslt_min(keys, 3); i++)
        tslt_buffer_printf(&list, i ? ", %s" : ", the metadata (%s",
                           tslt_quote(file->metadata.items[i].key).text);
    tslt_buffer_text(&list, keys > 3 ? ", ...)" : keys ? ")" : "");
    bool has_axis_names = false;
    for (size_t i = 0; !target->holds.dim_names && i < contents->tensor_count; i++)
        has_axis_names |= contents->tensors[i]->dim_names != NULL;
    tslt_buffer_text(&list, has_axis_names ? ", the axis names" : "");
    *out = NULL;
    if (!list.size && !list.failed) {
        tslt_buffer_free(&list);
        return TSLT_OK;
    }
    const char *text = tslt_buffer_finish(&list, plan->arena).data;
    TSLT_NEED(text, error);
    *out = text + strlen(", ");
    return TSLT_OK;
}

static bool has_tensor_from(const tslt_file *composed, const char *path) {
    const char *tried = NULL;
    for (size_t i = 0; i < composed->tensors.count; i++) {
        const char *origin = composed->tensors.items[i]->file;
        if (origin && origin != tried && tslt_path_is_same(origin, path))
            return true;
        tried = origin;
    }
    return false;
}

tslt_status tslt_spare_origin(const tslt_file *composed, const char *path, tslt_error *error) {
    if (!has_tensor_from(composed, path))
        return TSLT_OK;
    tslt_file *origin;
    tslt_error caught;
    tslt_status status =
        tslt_file_open(path, &(tslt_options){.notes_losses = true}, &origin, &caught);
    if (status != TSLT_OK)
        return tslt_is_content_fault(status) ? TSLT_OK : tslt_pass(status, &caught, error);
    if (origin->extras.count)
        status = tslt_fail_refused(error,
                                   "replacing the file that these tensors come from would lose %s; "
                                   "edit it, or write to another file",
                                   origin->extras.items[0]);
    tslt_file_close(origin);
    return status;
}
