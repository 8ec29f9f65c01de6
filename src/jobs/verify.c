/* Finding every fault of a file: those of its tensors, and then those that its format knows. */
#include "base/float_mode.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/wrong_content.h"
#include "jobs/verify_folder.h"
#include "jobs/verify_tensors.h"

static bool lacks_name(const tslt_finding *finding) {
    return !finding->name.data && finding->path[0];
}

/* Gives each finding at the path of a tensor that tensor's name. */
static tslt_status name_findings(const tslt_file *file, tslt_findings *findings,
                                 tslt_error *error) {
    tslt_arena *arena = findings->arena;
    tslt_finding *list = findings->list.items;
    tslt_map last_at = {0}; /* for each path, the last finding there that lacks a name */
    for (size_t i = 0; i < findings->list.count; i++) {
        if (!lacks_name(&list[i]))
            continue;
        size_t *last = tslt_map_at(&last_at, arena, tslt_string_of(list[i].path));
        TSLT_NEED(last, error);
        *last = i;
    }
    tslt_buffer path = {0};
    for (size_t i = 0; last_at.entries.count && i < file->tensors.count; i++) {
        path.size = 0;
        tslt_buffer_escape(&path, file->tensors.items[i]->path, TSLT_ESCAPE_TERMINAL);
        size_t last = tslt_map_get(&last_at, (tslt_string){path.data, path.size});
        if (last != TSLT_ABSENT) {
            list[last].name = tslt_arena_string(arena, file->tensors.items[i]->name);
            findings->failed |= !list[last].name.data;
        }
    }
    findings->failed |= path.failed;
    tslt_buffer_free(&path);
    for (size_t i = 0; i < findings->list.count; i++)
        if (lacks_name(&list[i]))
            list[i].name = list[tslt_map_get(&last_at, tslt_string_of(list[i].path))].name;
    return TSLT_OK;
}

static void report_misnamed(const tslt_file *file, const tslt_format *named,
                            tslt_findings *findings) {
    const char *kind = tslt_foreign_kind(file->source), *code = kind ? named->archive_code : NULL;
    tslt_findings_add(findings, code ? TSLT_SEVERITY_ERROR : TSLT_SEVERITY_WARNING,
                      code ? code : "wrong_extension", (tslt_string){0}, TSLT_NO_OFFSET,
                      "the content is %s%s%s, but the extension says %s", file->format->name,
                      kind ? ", " : "", kind ? kind : "", named->name);
}

static tslt_status examine_file(const tslt_file *file, const tslt_options *options,
                                tslt_findings *findings, tslt_error *error) {
    if (!file->format)
        return tslt_verify_folder(file, options, findings, error);
    const tslt_format *named = file->path ? tslt_format_of_path(file->path) : NULL;
    tslt_error shrunk;
    tslt_status status = tslt_file_check_sizes(file, &shrunk);
    if (status != TSLT_OK)
        return tslt_findings_catch(findings, status, &shrunk, error);
    /* One stored array is read once, and a fault in it is one finding. */
    TSLT_TRY(tslt_verify_tensors(file->uncut && !options->finite ? file->uncut : file, options,
                                 findings, error));
    tslt_error caught;
    TSLT_TRY(tslt_findings_catch(findings, tslt_file_verify_format(file, findings, &caught),
                                 &caught, error));
    if (options->for_runtime && !findings->runtime && !options->is_in_folder &&
        !findings->has_error)
        tslt_findings_add(
            findings, TSLT_SEVERITY_ERROR, "not_a_model", (tslt_string){0}, TSLT_NO_OFFSET,
            "the content is %s, and ONNX Runtime runs ONNX models only", file->format->name);
    if (named && !tslt_format_claims(file->format, file->path) && !findings->has_error &&
        !file->is_format_given)
        report_misnamed(file, named, findings);
    return name_findings(file, findings, error);
}

/* `opened` is the status of opening `file`, and `caught` its error: a failure becomes a finding. */
static tslt_status gather(const tslt_file *file, const tslt_options *options, tslt_status opened,
                          const tslt_error *caught, tslt_findings **out, tslt_error *error) {
    *out = NULL;
    options = tslt_options_or_defaults(options);
    tslt_findings *findings = tslt_findings_new();
    TSLT_NEED(findings, error);
    findings->is_strict = options->strict;
    findings->is_for_runtime = options->for_runtime;
    tslt_status status =
        opened == TSLT_OK
            ? tslt_in_file(examine_file(file, options, findings, error), file->name, error)
            : tslt_findings_catch(findings, opened, caught, error);
    if (status == TSLT_OK)
        status = tslt_findings_finish(findings, error);
    if (status == TSLT_OK)
        *out = findings;
    else
        tslt_findings_free(findings);
    return status;
}

tslt_status tslt_file_verify(const tslt_file *file, tslt_findings **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return tslt_file_verify_with(file, NULL, out, error);
}

tslt_status tslt_file_verify_with(const tslt_file *file, const tslt_options *options,
                                  tslt_findings **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return gather(file, options, TSLT_OK, NULL, out, error);
}

tslt_status tslt_verify(const char *path, const tslt_options *options, tslt_findings **out,
                        tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_file *file;
    tslt_error caught;
    tslt_options opening = *tslt_options_or_defaults(options);
    /* These two options pick one model of a folder. */
    opening.lists_folders = !opening.variant && !opening.from.format;
    tslt_status opened = tslt_file_open(path, &opening, &file, &caught);
    tslt_status status = gather(file, options, opened, &caught, out, error);
    tslt_file_close(file);
    return status;
}

tslt_status tslt_verify_memory(const void *data, size_t size, const tslt_options *options,
                               tslt_findings **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_file *file;
    tslt_error caught;
    tslt_status opened = tslt_file_open_memory(data, size, NULL, NULL, options, &file, &caught);
    tslt_status status = gather(file, options, opened, &caught, out, error);
    tslt_file_close(file);
    return status;
}
