/* Data files and shards, which must lie in their model's folder. */
#include "base/path.h"
#include "base/text.h"
#include "file/file.h"
#include "file/wrong_content.h"
#include "os/os.h"

static bool lies_under(const char *path, const char *folder) {
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, size) == 0 && path[size] == '/';
}

/* Judged on the text alone, so that the answer does not reveal what exists outside. */
static bool climbs_out(const char *location) {
    int depth = 0;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
        tslt_string name = {part, strcspn(part, "/")};
        depth += tslt_string_is(name, "..") ? -1 : !tslt_string_is(name, ".");
        part += name.size;
    }
    return depth < 0;
}

static bool is_inside(tslt_arena *arena, const char *model, const char *resolved) {
    char home[TSLT_OS_PATH_SIZE];
    const char *folder = tslt_path_folder(arena, model);
    if (folder && tslt_os_resolve(folder, home) == 0 && lies_under(resolved, home))
        return true;
    if (tslt_os_resolve(model, home))
        return false;
    *strrchr(home, '/') = '\0';
    return lies_under(resolved, home);
}

static tslt_status fail_path(tslt_string location, const char *reason, tslt_error *error) {
    return tslt_fail_invalid(error, "external_path", "the data file %s %s",
                             tslt_quote(location).text, reason);
}

static tslt_status fail_missing(tslt_string location, const char *detail, tslt_error *error) {
    return tslt_fail_invalid(error, "external_missing", "the data file %s is missing%s",
                             tslt_quote(location).text, detail);
}

static tslt_status open_inside(tslt_file *file, tslt_string location, const tslt_source **out,
                               tslt_error *error) {
    if (!location.size || strlen(location.data) != location.size)
        return fail_path(location, "has no valid name", error);
    if (location.data[0] == '/')
        return fail_path(location, "is an absolute path, outside the model's folder", error);
    if (climbs_out(location.data))
        return fail_path(location, "lies outside the model's folder", error);
    if (!file->path)
        return fail_missing(location, ": a model read from memory or a pipe has no folder", error);
    char resolved[TSLT_OS_PATH_SIZE];
    const char *joined = tslt_path_beside(file->arena, file->path, location.data);
    TSLT_NEED(joined, error);
    int failure = tslt_os_resolve(joined, resolved);
    if (failure) {
        if (failure != ENOENT && failure != ENOTDIR && failure != ELOOP && failure != ENAMETOOLONG)
            return tslt_fail_system(error, failure, joined, "cannot open");
        return fail_missing(
            location, strchr(location.data, '\\') ? "; a backslash does not part folders here" : "",
            error);
    }
    if (!is_inside(file->arena, file->path, resolved))
        return fail_path(location, "leads outside the model's folder", error);
    tslt_status status = tslt_source_open(file->arena, resolved,
                                          file->source_flags | TSLT_SOURCE_REGULAR, out, error);
    if (status == TSLT_ERROR_SYSTEM && (error->os_error == EISDIR || error->os_error == ENXIO))
        status = tslt_fail_invalid(error, "not_a_file", "this is a folder or a socket, not a file");
    if (status == TSLT_OK) {
        /* Messages use the name that the user knows, not that of a blob in a cache. */
        ((tslt_source *)*out)->name = joined;
        status = tslt_refuse_failed_download(*out, error);
    }
    if (status == TSLT_ERROR_INVALID)
        return tslt_fail_invalid(error, error->code, "the data file %s: %s",
                                 tslt_quote(location).text, error->cause);
    return status;
}

static tslt_status add_companion(tslt_file *file, tslt_string location, tslt_error *error) {
    tslt_companion *companion = TSLT_NEW(file->arena, tslt_companion);
    location = tslt_arena_string(file->arena, location);
    TSLT_NEED(companion && location.data, error);
    companion->about.location = location;
    tslt_error caught;
    const tslt_source *source = NULL;
    tslt_status status = open_inside(file, location, &source, &caught);
    if (status == TSLT_OK) {
        companion->source = source;
        companion->about.size = source->size;
    } else {
        TSLT_TRY(tslt_fault_catch(file->arena, &companion->fault, status, &caught, error));
        companion->about.fault = companion->fault.cause;
    }
    size_t *index = tslt_map_at(&file->companion_names, file->arena, location);
    TSLT_NEED(index && TSLT_PUSH(file->arena, file->companions, companion), error);
    *index = file->companions.count - 1;
    return TSLT_OK;
}

tslt_status tslt_file_open_companion(tslt_file *file, tslt_string location, const tslt_source **out,
                                     tslt_error *error) {
    size_t index = tslt_map_get(&file->companion_names, location);
    if (index == TSLT_ABSENT) {
        index = file->companions.count;
        TSLT_TRY(add_companion(file, location, error));
    }
    const tslt_companion *companion = file->companions.items[index];
    *out = companion->source;
    return *out ? TSLT_OK : tslt_fault_raise(&companion->fault, error);
}
