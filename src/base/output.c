#include "base/output.h"

#include "base/context.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct tslt_output_file {
    tslt_sink sink;
    const char *path, *folder;
    const char *hidden;  /* a temporary name, for when it cannot be nameless */
    const char *current; /* the name to remove if the job fails, or NULL */
} output_file;

typedef struct tslt_older_file {
    const char *path;
    const char *successor; /* the new file that wanted its name, or NULL */
    bool is_used;          /* by the new main file too */
} older_file;

/* 0 if nothing is there. */
static mode_t mode_at(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0 ? about.st_mode : 0;
}

static bool exists(const char *path) {
    return mode_at(path) != 0;
}

static void close_file(void *owner) {
    output_file *file = owner;
    if (file->sink.fd >= 0)
        close(file->sink.fd);
    if (file->current)
        unlink(file->current);
    tslt_sink_free(&file->sink);
}

static tslt_status add_file(tslt_output *output, const char *path, output_file **out,
                            tslt_error *error) {
    output_file *file = TSLT_NEW(output->arena, output_file);
    TSLT_NEED(file && path, error);
    *file = (output_file){.sink = tslt_sink_of_fd(-1, !output->is_stream, path), .path = path};
    TSLT_NEED(tslt_arena_own(output->arena, close_file, file) &&
                  TSLT_PUSH(output->arena, output->files, file),
              error);
    *out = file;
    return TSLT_OK;
}

static void inherit(const tslt_output *output, const output_file *file) {
    if (output->inherits) {
        /* Only root may give a file away. If the group cannot be kept, neither is its access. */
        bool same_group = fchown(file->sink.fd, output->owner, output->group) == 0 ||
                          fchown(file->sink.fd, (uid_t)-1, output->group) == 0;
        fchmod(file->sink.fd, output->mode & (same_group ? 0777 : 0707));
    }
}

static tslt_status choose_hidden_name(const tslt_output *output, output_file *file,
                                      tslt_error *error) {
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return tslt_fail_system(error, errno, file->path, "cannot create");
    file->hidden =
        tslt_arena_printf(output->arena, "%s/.tenslate-%016" PRIx64, file->folder, random).data;
    TSLT_NEED(file->hidden, error);
    return TSLT_OK;
}

/* A nameless file is linked through /proc. Looking costs a tenth of writing a small file. */
static bool has_proc(void) {
    static atomic_bool seen;
    if (!seen)
        seen = exists("/proc/self/fd");
    return seen;
}

static tslt_status create(tslt_output *output, output_file *file, tslt_error *error) {
    file->folder = tslt_path_folder(output->arena, file->path);
    TSLT_NEED(file->folder, error);
    mode_t mode = output->inherits ? 0600 : 0666;
    if (has_proc())
        file->sink.fd = open(file->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    /* Not every file system has nameless files. */
    if (file->sink.fd < 0) {
        TSLT_TRY(choose_hidden_name(output, file, error));
        file->sink.fd = open(file->hidden, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
        if (file->sink.fd < 0)
            return tslt_fail_system(error, errno, file->path, "cannot create");
        file->current = file->hidden;
    }
    inherit(output, file);
    return TSLT_OK;
}

/* These links stand for an open descriptor, and are the only ones that are followed. */
static bool names_descriptor(const char *path) {
    tslt_string text = tslt_string_of(path);
    return tslt_string_is(text, "/dev/stdout") || tslt_string_is(text, "/dev/stderr") ||
           tslt_string_starts(text, "/dev/fd/") || tslt_string_starts(text, "/proc/self/fd/");
}

static bool is_stream(const char *path, mode_t mode) {
    return strcmp(path, "-") == 0 || names_descriptor(path) ||
           (mode && !S_ISREG(mode) && !S_ISLNK(mode) && !S_ISDIR(mode));
}

bool tslt_output_is_stream(const char *path) {
    return is_stream(path, mode_at(path));
}

static tslt_status open_stream(output_file *file, tslt_error *error) {
    bool standard = strcmp(file->path, "-") == 0;
    if (standard)
        file->sink.name = "standard output";
    file->sink.fd = standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                             : open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    return file->sink.fd < 0 ? tslt_fail_system(error, errno, file->sink.name, "cannot open")
                             : TSLT_OK;
}

static tslt_status fail_exists(const char *path, tslt_error *error) {
    return tslt_fail_system(error, EEXIST, path, "not replaced without --force");
}

static tslt_status open_main(tslt_output *output, tslt_error *error) {
    const char *path = output->path;
    struct stat about;
    mode_t mode = mode_at(path);
    output->is_stream = is_stream(path, mode);
    if (!output->is_stream && mode) {
        if (S_ISDIR(mode))
            return tslt_fail_system(error, EISDIR, path, "cannot write");
        output->replaces = true;
    }
    if (output->replaces && !output->force)
        return fail_exists(path, error);
    if (output->replaces && stat(path, &about) == 0 && S_ISREG(about.st_mode)) {
        output->inherits = true;
        output->mode = about.st_mode;
        output->owner = about.st_uid;
        output->group = about.st_gid;
    }
    output_file *file;
    TSLT_TRY(add_file(output, path, &file, error));
    output->sink = &file->sink;
    return output->is_stream ? open_stream(file, error) : create(output, file, error);
}

tslt_status tslt_output_open(const char *path, bool force, tslt_output **out, tslt_error *error) {
    *out = NULL;
    tslt_arena *arena = tslt_arena_new();
    tslt_output *output = arena ? TSLT_NEW(arena, tslt_output) : NULL;
    if (output)
        *output = (tslt_output){arena, tslt_arena_string(arena, tslt_string_of(path)).data,
                                .force = force};
    tslt_status status =
        output && output->path ? open_main(output, error) : tslt_fail_memory(error);
    if (status == TSLT_OK)
        *out = output;
    else
        tslt_arena_release(arena);
    return status;
}

static int link_nameless(const output_file *file, const char *path) {
    char descriptor[32];
    snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", file->sink.fd);
    return linkat(AT_FDCWD, descriptor, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

static tslt_status hide(const tslt_output *output, output_file *file, tslt_error *error) {
    if (file->current)
        return TSLT_OK;
    TSLT_TRY(choose_hidden_name(output, file, error));
    if (link_nameless(file, file->hidden))
        return tslt_fail_system(error, errno, file->path, "cannot create");
    file->current = file->hidden;
    return TSLT_OK;
}

/* Writes out everything. A replacement must be on disk before the old file goes. */
static tslt_status complete(const tslt_output *output, output_file *file, tslt_error *error) {
    if (file->sink.fd < 0)
        return TSLT_OK;
    TSLT_TRY(tslt_sink_flush(&file->sink, error));
    if (output->replaces && fsync(file->sink.fd))
        return tslt_fail_system(error, errno, file->path, "cannot write");
    /* A network file system reports a failed write when a descriptor is closed. */
    int copy = fcntl(file->sink.fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0 && close(copy))
        return tslt_fail_system(error, errno, file->path, "cannot write");
    return TSLT_OK;
}

/* Closes the latest companion, so that any number of shards fit the limit on descriptors. */
static tslt_status set_aside(const tslt_output *output, output_file *file, tslt_error *error) {
    TSLT_TRY(complete(output, file, error));
    TSLT_TRY(hide(output, file, error));
    close(file->sink.fd);
    file->sink.fd = -1;
    tslt_sink_free(&file->sink);
    return TSLT_OK;
}

/* Valid until the next call. NULL if memory runs out. */
static older_file *older_at(tslt_output *output, tslt_string location) {
    size_t index = tslt_map_get(&output->older_locations, location);
    if (index != TSLT_ABSENT)
        return &output->older.items[index];
    location = tslt_arena_string(output->arena, location);
    if (!location.data)
        return NULL;
    older_file file = {tslt_path_beside(output->arena, output->path, location.data)};
    size_t *slot = tslt_map_at(&output->older_locations, output->arena, location);
    if (!file.path || !slot || !TSLT_PUSH(output->arena, output->older, file))
        return NULL;
    *slot = output->older.count - 1;
    return &output->older.items[*slot];
}

tslt_status tslt_output_keep_older(tslt_output *output, tslt_string location, bool is_used,
                                   tslt_error *error) {
    older_file *file = older_at(output, location);
    TSLT_NEED(file, error);
    file->is_used |= is_used;
    return TSLT_OK;
}

static void note_older(const older_file *file) {
    if (file->is_used && !file->successor)
        return;
    tslt_note("%s is kept, as %s%s%s", tslt_quote(tslt_string_of(file->path)).text,
              file->is_used ? "this model still uses it" : "other models may use it",
              file->successor ? "; the new data is in " : "; this one no longer does",
              file->successor ? tslt_quote(tslt_string_of(file->successor)).text : "");
}

static tslt_status add_companion(tslt_output *output, const char *wanted, output_file **out,
                                 const char **name, tslt_error *error) {
    if (output->is_stream)
        return tslt_in_file(
            tslt_fail_refused(error, "this output needs several files, and a stream holds one"),
            output->sink->name, error);
    output_file *file = output->files.items[output->files.count - 1];
    if (output->files.count > 1 && tslt_io_is_scarce(file->sink.fd))
        TSLT_TRY(set_aside(output, file, error));
    const char *first = tslt_path_beside(output->arena, output->path, wanted), *path = first;
    TSLT_NEED(first, error);
    const char *dot = strrchr(tslt_path_base(first), '.');
    const char *extension = dot ? dot : first + strlen(first);
    for (unsigned number = 1; path && exists(path); number++)
        path = tslt_arena_printf(output->arena, "%.*s.%u%s", (int)(extension - first), first,
                                 number, extension)
                   .data;
    TSLT_TRY(add_file(output, path, out, error));
    if (path != first) {
        older_file *older = older_at(output, tslt_string_of(wanted));
        TSLT_NEED(older, error);
        older->successor = path;
    }
    *name = tslt_path_base(path);
    return TSLT_OK;
}

tslt_status tslt_output_add(tslt_output *output, const char *wanted, tslt_sink **sink,
                            const char **name, tslt_error *error) {
    output_file *file;
    TSLT_TRY(add_companion(output, wanted, &file, name, error));
    *sink = &file->sink;
    return create(output, file, error);
}

tslt_status tslt_output_adopt(tslt_output *output, const char *wanted, const char *part,
                              const char **name, tslt_error *error) {
    output_file *file;
    TSLT_TRY(add_companion(output, wanted, &file, name, error));
    file->sink.fd = open(part, O_RDWR | O_CLOEXEC);
    if (file->sink.fd < 0)
        return tslt_fail_system(error, errno, part, "cannot open");
    file->hidden = file->current = part;
    inherit(output, file);
    return TSLT_OK;
}

static int rename_without_replacing(const char *from, const char *to) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL)
        return -1;
    /* Network file systems lack the flag. */
    errno = EEXIST;
    return exists(to) ? -1 : rename(from, to);
}

static tslt_status give_name(const tslt_output *output, output_file *file, bool replace,
                             tslt_error *error) {
    if (replace)
        TSLT_TRY(hide(output, file, error));
    int failed = replace         ? rename(file->hidden, file->path)
                 : file->current ? rename_without_replacing(file->hidden, file->path)
                                 : link_nameless(file, file->path);
    if (failed)
        return errno == EEXIST ? fail_exists(file->path, error)
                               : tslt_fail_system(error, errno, file->path, "cannot create");
    file->current = file->path;
    return TSLT_OK;
}

/* Some file systems cannot sync a folder; the files in it are synced all the same. */
static void sync_folder(const tslt_output *output) {
    const char *folder = tslt_path_folder(output->arena, output->path);
    int fd = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

tslt_status tslt_output_flush(tslt_output *output, tslt_error *error) {
    for (size_t i = output->files.count; i-- > 0;)
        TSLT_TRY(tslt_sink_flush(&output->files.items[i]->sink, error));
    return TSLT_OK;
}

tslt_status tslt_output_commit(tslt_output *output, tslt_error *error) {
    output_file **files = output->files.items;
    size_t count = output->files.count;
    for (size_t i = count; i-- > 0;)
        TSLT_TRY(complete(output, files[i], error));
    if (output->is_stream)
        return TSLT_OK;
    TSLT_TRY(tslt_progress(1, 1, error));
    for (size_t i = 1; i < count; i++)
        TSLT_TRY(give_name(output, files[i], false, error));
    if (output->replaces && count > 1)
        sync_folder(output);
    TSLT_TRY(give_name(output, files[0], output->replaces, error));
    if (output->replaces)
        sync_folder(output);
    for (size_t i = 0; i < count; i++)
        files[i]->current = NULL;
    for (size_t i = 0; i < output->older.count; i++)
        note_older(&output->older.items[i]);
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
