#include "jobs/destination.h"

#include "base/path.h"
#include "base/text.h"

#include <sys/stat.h>

#define MOST_EXTRAS_NAMED 100

static bool is_link(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0 && S_ISLNK(about.st_mode);
}

tslt_status tslt_destination_spare(const tslt_file *file, const char *path, tslt_error *error) {
    for (size_t i = 0; i < file->companions.count; i++) {
        const tslt_companion *companion = file->companions.items[i];
        /* A model may keep its data in its own file. */
        if (companion->source && tslt_source_is_at(companion->source, path) &&
            !tslt_source_is_at(file->source, path))
            return tslt_in_file(tslt_fail_refused(error, "%s keeps its data in this file",
                                                  tslt_quote(tslt_string_of(file->name)).text),
                                path, error);
    }
    return TSLT_OK;
}

static tslt_status keep_data_files(const tslt_file *replaced, tslt_output *output,
                                   tslt_error *error) {
    for (size_t i = 0; i < replaced->companions.count; i++) {
        const tslt_companion *companion = replaced->companions.items[i];
        if (companion->source && !tslt_source_is_at(companion->source, output->path))
            TSLT_TRY(tslt_output_keep_older(output, companion->about.location, false, error));
    }
    return TSLT_OK;
}

/* Finds the data files that the replaced file leaves behind. One that cannot be read has none. */
static tslt_status survey_replaced(const tslt_file *input, const tslt_destination *to,
                                   tslt_error *error) {
    if (to->in_place)
        return keep_data_files(input, to->output, error);
    const tslt_format *format = tslt_format_of_path(to->output->path);
    bool may_have_data =
        format &&
        (format->holds.external_data ||
         (format->index_suffix && tslt_path_has_extension(to->output->path, format->index_suffix)));
    if (!may_have_data || !to->output->inherits)
        return TSLT_OK;
    tslt_file *replaced;
    tslt_options options = {.from = {format}, .notes_losses = true};
    tslt_error caught;
    tslt_status status = tslt_file_open(to->output->path, &options, &replaced, &caught);
    if (tslt_is_content_fault(status) || status == TSLT_ERROR_SYSTEM)
        return TSLT_OK;
    TSLT_TRY(tslt_pass(status, &caught, error));
    status = keep_data_files(replaced, to->output, error);
    tslt_file_close(replaced);
    return status;
}

tslt_status tslt_destination_open(const tslt_file *file, const char *path,
                                  const tslt_options *options, tslt_destination *out,
                                  tslt_error *error) {
    *out = (tslt_destination){0};
    TSLT_TRY(tslt_output_open(path, options->force, &out->output, error));
    if (!out->output->replaces)
        return TSLT_OK;
    tslt_arena *arena = out->output->arena;
    const char *from = file->path ? tslt_path_folder(arena, file->path) : ".";
    const char *to = tslt_path_folder(arena, path);
    out->replaces_input = file->source && tslt_source_is_at(file->source, path);
    /* A file that replaces a link, as in a Hugging Face cache, may no longer reach the link's data.
     */
    out->in_place = out->replaces_input && file->path && !is_link(file->path) && !is_link(path) &&
                    from && to && tslt_path_is_same(from, to);
    tslt_status status =
        from && to ? tslt_destination_spare(file, path, error) : tslt_fail_memory(error);
    if (status == TSLT_OK)
        status = survey_replaced(file, out, error);
    if (status != TSLT_OK) {
        tslt_output_close(out->output);
        out->output = NULL;
    }
    return status;
}

tslt_status tslt_destination_open_apart(const tslt_file *file, const char *path,
                                        const tslt_options *options, tslt_output **out,
                                        tslt_error *error) {
    tslt_destination destination;
    TSLT_TRY(
        tslt_destination_open(file, path, tslt_options_or_defaults(options), &destination, error));
    if (destination.replaces_input) {
        tslt_output_close(destination.output);
        return tslt_in_file(tslt_fail_refused(error, "the output would replace its own input"),
                            path, error);
    }
    *out = destination.output;
    return TSLT_OK;
}

static bool keeps_shards(const tslt_contents *contents, const tslt_options *options,
                         const char *path) {
    return contents->origin && !options->shard_size &&
           (contents->in_place ||
            tslt_path_has_extension(path, contents->origin->format->index_suffix));
}

tslt_status tslt_losses(const tslt_plan *plan, const tslt_format *target, const tslt_output *output,
                        const tslt_contents *contents, const char **out, tslt_error *error) {
    const tslt_file *file = plan->file;
    tslt_buffer list = {0};
    if (file->shard_extra && !keeps_shards(contents, plan->options, output->path))
        tslt_buffer_printf(&list, ", %s", file->shard_extra);
    size_t named = tslt_min(file->extras.count, MOST_EXTRAS_NAMED);
    for (size_t i = 0; i < named; i++)
        tslt_buffer_printf(&list, ", %s", file->extras.items[i]);
    if (named < file->extras.count)
        tslt_buffer_printf(&list, ", %zu more such parts", file->extras.count - named);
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
