/* Opening an output and adding files to it. commit.c gives them their names. */
#include "base/output.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "os/os.h"

/* These links stand for an open descriptor, and are the only ones that are followed. */
static bool names_descriptor(const char *path) {
    tslt_string text = tslt_string_of(path);
    return tslt_string_is(text, "/dev/stdout") || tslt_string_is(text, "/dev/stderr") ||
           tslt_string_starts(text, "/dev/fd/") || tslt_string_starts(text, "/proc/self/fd/");
}

static bool is_stream(const char *path, tslt_os_kind kind) {
    return strcmp(path, "-") == 0 || names_descriptor(path) || kind == TSLT_OS_OTHER;
}

bool tslt_output_is_stream(const char *path) {
    return is_stream(path, tslt_os_kind_at(path));
}

const char *tslt_output_path_of(const tslt_output *output, const char *name) {
    return tslt_path_join(output->arena, output->folder, name);
}

const char *tslt_output_spelling_of(const tslt_output *output, const char *name) {
    return tslt_path_beside(output->arena, output->path, name);
}

static tslt_status open_stream(tslt_sink *sink, tslt_error *error) {
    bool standard = strcmp(sink->name, "-") == 0;
    int failure = standard ? tslt_os_duplicate(TSLT_OS_STANDARD_OUTPUT, &sink->fd)
                           : tslt_os_open(sink->name, TSLT_OS_APPEND, &sink->fd);
    sink->seekable = false;
    sink->name = standard ? "standard output" : sink->name;
    return failure ? tslt_fail_system(error, failure, sink->name, "cannot open") : TSLT_OK;
}

/* `kind` is what has the main file's name. */
static tslt_status check_name(tslt_output *output, tslt_os_kind kind, tslt_error *error) {
    if (kind == TSLT_OS_FOLDER)
        return tslt_fail_system(error, EISDIR, output->path, "cannot write");
    if (kind != TSLT_OS_NOTHING && (!output->force || kind == TSLT_OS_OTHER))
        return tslt_fail_system(error, EEXIST, output->path,
                                output->force ? "cannot write" : TSLT_NEEDS_FORCE);
    output->replaces |= kind != TSLT_OS_NOTHING;
    return TSLT_OK;
}

tslt_status tslt_output_refuse_url(const char *path, tslt_error *error) {
    return tslt_path_is_url(path)
               ? tslt_fail_argument(error, "the output must be a local path, not a URL")
               : TSLT_OK;
}

static tslt_status open_main(tslt_output *output, tslt_error *error) {
    TSLT_TRY(tslt_output_refuse_url(output->path, error));
    const char *folder = tslt_path_folder(output->arena, output->path);
    TSLT_NEED(folder && (output->folder = tslt_path_absolute(output->arena, folder)), error);
    TSLT_NEED(output->main = tslt_staged_new(output->arena, output->folder, output->path), error);
    output->sink = &output->main->sink;
    tslt_os_kind kind = tslt_os_kind_at(output->path);
    output->is_stream = is_stream(output->path, kind);
    if (output->is_stream)
        return open_stream(output->sink, error);
    TSLT_TRY(check_name(output, kind, error));
    /* A link that leads to no file hands down no permissions. */
    tslt_os_facts older = {0};
    if (output->replaces)
        tslt_os_facts_at(output->path, &older);
    output->is_private = older.kind == TSLT_OS_FILE;
    return tslt_staged_create(output->main, output->is_private, error);
}

tslt_status tslt_output_open(const char *path, bool force, tslt_output **out, tslt_error *error) {
    *out = NULL;
    tslt_arena *arena = tslt_arena_new();
    tslt_output *output = arena ? TSLT_NEW(arena, tslt_output) : NULL;
    if (output)
        *output = (tslt_output){.arena = arena,
                                .path = tslt_arena_string(arena, tslt_string_of(path)).data,
                                .force = force};
    tslt_status status =
        output && output->path ? open_main(output, error) : tslt_fail_memory(error);
    if (status == TSLT_OK)
        *out = output;
    else
        tslt_arena_release(arena);
    return status;
}

static tslt_status check_is_file(const tslt_output *output, tslt_error *error) {
    if (!output->is_stream)
        return TSLT_OK;
    return tslt_in_file(
        tslt_fail_refused(error, "this output needs several files, and a stream holds one"),
        output->sink->name, error);
}

tslt_status tslt_output_rename(tslt_output *output, const char *name, tslt_error *error) {
    TSLT_TRY(check_is_file(output, error));
    const char *path = tslt_output_path_of(output, name);
    const char *spelling = tslt_output_spelling_of(output, name);
    TSLT_NEED(path && spelling, error);
    output->path = output->sink->name = spelling;
    return check_name(output, tslt_os_kind_at(path), error);
}

/* The main file comes last. */
static tslt_staged *file_at(const tslt_output *output, size_t index) {
    return index < output->added.count ? output->added.items[index].file : output->main;
}

tslt_status tslt_output_move(tslt_output *output, const char *folder, bool has_moved,
                             tslt_error *error) {
    TSLT_NEED(folder, error);
    for (size_t i = 0; has_moved && i <= output->added.count; i++) {
        tslt_staged *file = file_at(output, i);
        if (file->folder != output->folder)
            continue;
        const char *path =
            file->path ? tslt_path_join(output->arena, folder, tslt_path_base(file->path)) : NULL;
        TSLT_NEED(path || !file->path, error);
        file->folder = folder;
        file->path = path;
    }
    output->folder = folder;
    output->is_behind_mirror = has_moved;
    return TSLT_OK;
}

static tslt_status add_file(tslt_output *output, const char *name, tslt_staged **out,
                            tslt_error *error) {
    TSLT_TRY(check_is_file(output, error));
    /* Any number of shards must fit the limit on descriptors. */
    tslt_staged *last =
        output->added.count ? output->added.items[output->added.count - 1].file : NULL;
    if (last && tslt_io_is_scarce(last->sink.fd))
        TSLT_TRY(tslt_staged_set_aside(last, error));
    *out = tslt_staged_new(output->arena, output->folder, tslt_output_spelling_of(output, name));
    TSLT_NEED(*out, error);
    tslt_added_file added = {.file = *out, .usual_name = tslt_path_base((*out)->sink.name)};
    TSLT_NEED(TSLT_PUSH(output->arena, output->added, added), error);
    return TSLT_OK;
}

tslt_status tslt_output_add(tslt_output *output, const char *name, tslt_sink **sink,
                            tslt_error *error) {
    tslt_staged *file;
    TSLT_TRY(add_file(output, name, &file, error));
    *sink = &file->sink;
    return tslt_staged_create(file, output->is_private, error);
}

tslt_status tslt_output_adopt(tslt_output *output, const char *name, const char *path,
                              tslt_error *error) {
    tslt_staged *file;
    TSLT_TRY(add_file(output, name, &file, error));
    return tslt_staged_adopt(file, path, error);
}

tslt_status tslt_output_keep(tslt_output *output, tslt_string location, tslt_error *error) {
    if (tslt_map_get(&output->kept_index, location) != TSLT_ABSENT)
        return TSLT_OK;
    location = tslt_arena_string(output->arena, location);
    size_t *slot = location.data ? tslt_map_at(&output->kept_index, output->arena, location) : NULL;
    TSLT_NEED(slot && TSLT_PUSH(output->arena, output->kept, location.data), error);
    *slot = output->kept.count - 1;
    return TSLT_OK;
}

tslt_status tslt_output_flush(tslt_output *output, tslt_error *error) {
    for (size_t i = output->added.count; i-- > 0;)
        TSLT_TRY(tslt_sink_flush(&output->added.items[i].file->sink, error));
    return tslt_sink_flush(output->sink, error);
}

tslt_status tslt_output_make_durable(tslt_output *output, tslt_error *error) {
    for (size_t i = 0; i <= output->added.count; i++) {
        TSLT_TRY(tslt_staged_complete(file_at(output, i), error));
        TSLT_TRY(tslt_staged_sync(file_at(output, i), error));
        /* A name needs room too. */
        TSLT_TRY(tslt_staged_hide(file_at(output, i), error));
    }
    return TSLT_OK;
}

void tslt_output_close(tslt_output *output) {
    if (output)
        tslt_arena_release(output->arena);
}

tslt_status tslt_output_finish(tslt_output *output, tslt_status status, tslt_error *error) {
    if (status == TSLT_OK)
        status = tslt_output_commit(output, error);
    tslt_output_close(output);
    return status;
}
