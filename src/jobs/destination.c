#include "jobs/destination.h"

#include "base/path.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/replace.h"
#include "os/os.h"

static bool is_link(const char *path) {
    return tslt_os_kind_at(path) == TSLT_OS_LINK;
}

tslt_status tslt_destination_spare(const tslt_file *file, const char *path, tslt_error *error) {
    for (size_t i = 0; i < file->companions.count; i++) {
        const tslt_companion *companion = file->companions.items[i];
        /* A model may keep its data in its own file. */
        if (companion->source && tslt_source_is_at(companion->source, path) &&
            !(file->source && tslt_source_is_at(file->source, path)))
            return tslt_in_file(tslt_fail_refused(error, "%s keeps its data in this file",
                                                  tslt_quote(tslt_string_of(file->name)).text),
                                path, error);
    }
    return TSLT_OK;
}

tslt_status tslt_destination_relate(const tslt_file *file, tslt_destination *to,
                                    tslt_error *error) {
    tslt_output *output = to->output;
    to->replaces_input = tslt_replace_takes(output, file->source);
    if (!to->replaces_input || !file->path || !tslt_source_is_at(file->source, output->path))
        return TSLT_OK;
    const char *folder = tslt_path_folder(output->arena, file->path);
    TSLT_NEED(folder, error);
    /* A file that replaces a link, as in a Hugging Face cache, may not reach the link's data. */
    to->in_place =
        !is_link(file->path) && !is_link(output->path) && tslt_path_is_same(folder, output->folder);
    return TSLT_OK;
}

tslt_status tslt_destination_open(const tslt_file *file, const char *path,
                                  const tslt_format *target, const tslt_options *options,
                                  tslt_destination *out, tslt_error *error) {
    *out = (tslt_destination){0};
    TSLT_TRY(tslt_replace_open(path, options->force, &out->output, error));
    tslt_status status =
        out->output->replaces ? tslt_destination_spare(file, path, error) : TSLT_OK;
    if (status == TSLT_OK && target)
        status = tslt_shards_name_output(out->output, target, options->shard_size != 0, error);
    if (status == TSLT_OK)
        status = tslt_destination_relate(file, out, error);
    if (status != TSLT_OK) {
        tslt_output_close(out->output);
        out->output = NULL;
    }
    return status;
}

tslt_status tslt_check_variant(const tslt_file *file, const tslt_options *options,
                               tslt_error *error) {
    return options->variant && !file->folder
               ? tslt_fail_argument(
                     error, "--variant chooses among the files of a folder, and this is none")
               : TSLT_OK;
}

tslt_status tslt_destination_open_apart(const tslt_file *file, const char *path,
                                        const tslt_options *options, tslt_output **out,
                                        tslt_error *error) {
    tslt_destination destination;
    TSLT_TRY(tslt_destination_open(file, path, NULL, tslt_options_or_defaults(options),
                                   &destination, error));
    if (destination.replaces_input) {
        tslt_output_close(destination.output);
        return tslt_in_file(tslt_fail_refused(error, "the output would replace its own input"),
                            path, error);
    }
    *out = destination.output;
    return TSLT_OK;
}
