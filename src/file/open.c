/* Recognising a file's format and running its reader. */
#include "base/float_mode.h"
#include "base/path.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/collection/names.h"
#include "file/folder/folder.h"
#include "file/wrong_content.h"

static tslt_status fail_unknown(const tslt_format *expected, tslt_error *error) {
    const char *name = expected ? expected->name : "";
    return tslt_fail_at(error, "unknown_format", 0,
                        "the content is %s%s%s format that tenslate knows",
                        expected ? "not " : "in no", name, expected ? ", nor any other" : "");
}

/* An index of shards has no format of its own, so it is weighed against the best that one has. */
static bool is_index(const tslt_file *file, tslt_match best) {
    tslt_match match = file->is_part ? TSLT_MATCH_NONE : tslt_index_probe(file->source);
    return match > best || (match && match == best && file->path && tslt_is_index_name(file->path));
}

/* Leaves an index without a format. */
static tslt_status recognise(tslt_file *file, tslt_error *error) {
    const tslt_format *expected = file->path || file->is_part
                                      ? tslt_format_of_path(file->path ? file->path : file->name)
                                      : NULL;
    tslt_match best = expected ? expected->probe(file->source) : TSLT_MATCH_NONE;
    file->format = best ? expected : NULL;
    const tslt_format *format;
    bool is_table = false;
    for (size_t i = 0; best < TSLT_MATCH_CERTAIN && (format = tslt_format_at(i)); i++) {
        tslt_match match = format == expected ? TSLT_MATCH_NONE : format->probe(file->source);
        /* Any table of numbers fits a text format, so only a file's name can say that it is one. */
        if (format->is_text && match == TSLT_MATCH_LIKELY && file->path) {
            is_table = true;
        } else if (match > best && match > TSLT_MATCH_POSSIBLE) {
            best = match;
            file->format = format;
        }
    }
    if (is_table && !expected && !file->format)
        return tslt_fail_at(error, "unknown_format", 0,
                            "this is a table of numbers in no format that tenslate knows; if each "
                            "line is the indices and the value of an entry, --from tns reads it");
    if (is_index(file, best)) {
        file->format = NULL;
        return TSLT_OK;
    }
    if (best <= TSLT_MATCH_POSSIBLE)
        TSLT_TRY(tslt_refuse_foreign(file->source, expected, error));
    return file->format ? TSLT_OK : fail_unknown(expected, error);
}

static tslt_status check_download(const tslt_file *file, tslt_error *error) {
    if (!file->source->size)
        return tslt_fail_at(error, "empty_file", 0, "the file is empty");
    return tslt_refuse_failed_download(file->source, error);
}

static tslt_status run_reader(tslt_file *file, tslt_error *error) {
    const tslt_format *format = file->format;
    return !format || (format->has_index && is_index(file, format->probe(file->source)))
               ? tslt_index_open(file, error)
               : format->open(file, error);
}

tslt_status tslt_file_read(tslt_file *file, tslt_error *error) {
    const tslt_source *source = file->source;
    TSLT_TRY(check_download(file, error));
    tslt_status status = file->format ? TSLT_OK : recognise(file, error);
    if (status == TSLT_OK)
        status = run_reader(file, error);
    if (status == TSLT_ERROR_INVALID)
        tslt_explain_zeros(file->source, error);
    /* A probe takes a failed read for a mismatch. */
    TSLT_TRY(tslt_source_recall_failure(source, error));
    return status;
}

static tslt_file *new_input(const char *name, const tslt_options *options) {
    options = tslt_options_or_defaults(options);
    tslt_file *file = tslt_file_new(options->from.format, name);
    if (file) {
        file->variant = options->from.variant;
        file->notes_losses = options->notes_losses;
        file->is_format_given = options->from.format != NULL;
        file->source_flags = options->no_map ? TSLT_SOURCE_UNMAPPED : 0;
    }
    return file;
}

tslt_status tslt_file_take_input(tslt_file *file, const tslt_input *input, tslt_error *error) {
    file->source = input->source;
    file->store = input->store;
    file->name = input->source->name;
    file->path = input->path;
    if (file->path) {
        file->stem = tslt_arena_string(file->arena, tslt_path_stem(file->path));
        TSLT_NEED(file->stem.data, error);
    }
    return TSLT_OK;
}

static tslt_status read_path(tslt_file *file, const char *path, const tslt_options *options,
                             tslt_error *error) {
    tslt_input input;
    TSLT_TRY(tslt_input_open(file->arena, path, file->source_flags, &input, error));
    if (!input.source) {
        TSLT_TRY(tslt_folder_list(file, &input, error));
        return options->lists_folders ? TSLT_OK : tslt_folder_read(file, options->variant, error);
    }
    TSLT_TRY(tslt_file_take_input(file, &input, error));
    return tslt_file_read(file, error);
}

static tslt_status read_for_data_files(tslt_file *file, const char *path, tslt_error *error) {
    tslt_input input;
    TSLT_TRY(tslt_input_open(file->arena, path, TSLT_SOURCE_REGULAR, &input, error));
    if (!input.source)
        return TSLT_OK;
    TSLT_TRY(tslt_file_take_input(file, &input, error));
    TSLT_TRY(check_download(file, error));
    TSLT_TRY(recognise(file, error));
    const tslt_format *format = file->format;
    bool may_have_some =
        !format || format->holds.external_data || (format->holds.shards && !format->has_index);
    return may_have_some ? run_reader(file, error) : TSLT_OK;
}

tslt_status tslt_file_open_for_data_files(const char *path, tslt_file **out, tslt_error *error) {
    *out = NULL;
    tslt_file *file = new_input(NULL, &(tslt_options){.notes_losses = true});
    TSLT_NEED(file, error);
    return tslt_file_deliver(file, read_for_data_files(file, path, error), out, error);
}

tslt_status tslt_file_open(const char *path, const tslt_options *options, tslt_file **out,
                           tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    tslt_file *file = new_input(NULL, options);
    TSLT_NEED(file, error);
    return tslt_file_deliver(file, read_path(file, path, tslt_options_or_defaults(options), error),
                             out, error);
}

tslt_status tslt_file_open_memory(const void *data, size_t size, tslt_release_fn release,
                                  void *owner, const tslt_options *options, tslt_file **out,
                                  tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    tslt_file *file = new_input(NULL, options);
    if (!file) {
        if (release)
            release(owner);
        return tslt_fail_memory(error);
    }
    file->name = "<memory>";
    if (tslt_arena_own(file->arena, release, owner))
        file->source = tslt_source_of_memory(file->arena, data, size, file->name);
    return tslt_file_deliver(
        file, file->source ? tslt_file_read(file, error) : tslt_fail_memory(error), out, error);
}
