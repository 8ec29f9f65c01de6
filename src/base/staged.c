#include "base/staged.h"

#include "base/path.h"
#include "os/os.h"

#define PRIVATE 0600
#define USUAL 0666

static void close_file(tslt_staged *file) {
    tslt_os_close(file->sink.fd);
    file->sink.fd = -1;
    tslt_sink_free(&file->sink);
}

static void discard(void *owner) {
    tslt_staged *file = owner;
    close_file(file);
    if (file->path)
        tslt_os_remove(file->path);
}

static tslt_status check(int failure, const tslt_staged *file, const char *action,
                         tslt_error *error) {
    return failure ? tslt_fail_system(error, failure, file->sink.name, action) : TSLT_OK;
}

const char *tslt_staged_path(tslt_arena *arena, const char *folder) {
    return tslt_arena_printf(arena, "%s/" TSLT_STAGED_PREFIX "%016" PRIx64, folder,
                             tslt_os_random())
        .data;
}

tslt_staged *tslt_staged_new(tslt_arena *arena, const char *folder, const char *name) {
    tslt_staged *file = name ? TSLT_NEW(arena, tslt_staged) : NULL;
    if (!file)
        return NULL;
    *file =
        (tslt_staged){.sink = tslt_sink_of_fd(-1, true, name), .arena = arena, .folder = folder};
    return tslt_arena_own(arena, discard, file) ? file : NULL;
}

static tslt_status create_hidden(tslt_staged *file, uint32_t permissions, tslt_error *error) {
    const char *path = tslt_staged_path(file->arena, file->folder);
    TSLT_NEED(path, error);
    TSLT_TRY(
        check(tslt_os_create(path, permissions, &file->sink.fd), file, "cannot create", error));
    file->path = path;
    return TSLT_OK;
}

tslt_status tslt_staged_create(tslt_staged *file, bool is_private, tslt_error *error) {
    uint32_t permissions = is_private ? PRIVATE : USUAL;
    return tslt_os_create_nameless(file->folder, permissions, &file->sink.fd) == 0
               ? TSLT_OK
               : create_hidden(file, permissions, error);
}

tslt_status tslt_staged_adopt(tslt_staged *file, const char *path, tslt_error *error) {
    int failure = tslt_os_open(path, TSLT_OS_UPDATE, &file->sink.fd);
    if (failure)
        return tslt_fail_system(error, failure, path, "cannot open");
    file->path = path;
    return TSLT_OK;
}

/* A descriptor for a short while, also of a file that is set aside. */
static tslt_status reopen(const tslt_staged *file, int *fd, tslt_error *error) {
    return check(file->sink.fd >= 0 ? tslt_os_duplicate(file->sink.fd, fd)
                                    : tslt_os_open(file->path, TSLT_OS_READ, fd),
                 file, "cannot open", error);
}

tslt_status tslt_staged_complete(tslt_staged *file, tslt_error *error) {
    if (file->sink.fd < 0)
        return TSLT_OK;
    TSLT_TRY(tslt_sink_flush(&file->sink, error));
    /* A network file system reports a failed write when a descriptor is closed. */
    int copy;
    tslt_os_duplicate(file->sink.fd, &copy);
    return check(tslt_os_close(copy), file, "cannot write", error);
}

tslt_status tslt_staged_set_aside(tslt_staged *file, tslt_error *error) {
    TSLT_TRY(tslt_staged_complete(file, error));
    TSLT_TRY(tslt_staged_hide(file, error));
    close_file(file);
    return TSLT_OK;
}

tslt_status tslt_staged_sync(tslt_staged *file, tslt_error *error) {
    if (file->is_synced)
        return TSLT_OK;
    file->is_synced = true;
    int fd;
    TSLT_TRY(reopen(file, &fd, error));
    int failure = tslt_os_sync(fd);
    tslt_os_close(fd);
    return check(failure, file, "cannot write", error);
}

/* ---- Access ---- */

/* Failures are passed over: a file system without owners or permissions has none to keep. */
void tslt_copy_access(const char *older, int fd) {
    tslt_os_facts facts;
    tslt_os_acl acl;
    if (tslt_os_facts_at(older, &facts))
        return;
    tslt_os_acl_at(older, &acl);
    /* Only root may give a file away. */
    bool same_group = tslt_os_set_owner(fd, facts.owner, facts.group) == 0 ||
                      tslt_os_set_owner(fd, TSLT_OS_SAME_OWNER, facts.group) == 0;
    uint32_t permissions = facts.permissions & 0777;
    /* With an ACL the group's bits are only its mask. Setting the ACL brings them back. */
    if (acl.size)
        permissions &= 0700;
    /* Members of a group that is lost count as others from now on. */
    if (!same_group)
        permissions &= 0700 | (permissions >> 3 & 07);
    /* The folder may have handed down an ACL that the older file did not have. */
    tslt_os_set_acl(fd, NULL);
    tslt_os_set_permissions(fd, permissions);
    if (acl.size && same_group)
        tslt_os_set_acl(fd, &acl);
}

tslt_status tslt_staged_inherit(tslt_staged *file, const char *older, tslt_error *error) {
    if (!tslt_path_is_file(older))
        return TSLT_OK;
    int fd;
    TSLT_TRY(reopen(file, &fd, error));
    tslt_copy_access(older, fd);
    tslt_os_close(fd);
    file->older = older;
    return TSLT_OK;
}

/* ---- Names ---- */

/* File systems have many ways to say that they have no links. */
static bool calls_for_a_copy(int failure) {
    return failure && failure != EEXIST && failure != ENOSPC && failure != EDQUOT;
}

static tslt_status copy_content(const tslt_staged *file, tslt_arena *scratch, tslt_staged *copy,
                                tslt_error *error) {
    int fd;
    const tslt_source *content;
    TSLT_TRY(reopen(file, &fd, error));
    TSLT_TRY(tslt_source_of_fd(scratch, fd, file->sink.name, 0, &content, error));
    TSLT_TRY(create_hidden(copy, file->older ? PRIVATE : USUAL, error));
    TSLT_TRY(
        tslt_sink_write_blob(&copy->sink, tslt_blob_of_source(content, 0, content->size), error));
    TSLT_TRY(tslt_staged_complete(copy, error));
    if (file->older)
        TSLT_TRY(tslt_staged_inherit(copy, file->older, error));
    TSLT_TRY(tslt_staged_sync(copy, error));
    close_file(copy);
    return TSLT_OK;
}

/* Makes the new `copy` a hidden file with the content of `file`. */
static tslt_status copy_file(const tslt_staged *file, tslt_staged *copy, tslt_error *error) {
    tslt_arena *scratch = tslt_arena_new();
    TSLT_NEED(scratch, error);
    tslt_status status = copy_content(file, scratch, copy, error);
    tslt_arena_release(scratch);
    return status;
}

tslt_status tslt_staged_hide(tslt_staged *file, tslt_error *error) {
    if (file->path)
        return TSLT_OK;
    const char *path = tslt_staged_path(file->arena, file->folder);
    TSLT_NEED(path, error);
    int failure = tslt_os_name_nameless(file->sink.fd, path);
    if (!calls_for_a_copy(failure)) {
        file->path = failure ? NULL : path;
        return check(failure, file, "cannot create", error);
    }
    tslt_staged *copy = tslt_staged_new(file->arena, file->folder, file->sink.name);
    TSLT_NEED(copy, error);
    TSLT_TRY(copy_file(file, copy, error));
    close_file(file);
    file->path = copy->path;
    tslt_staged_keep(copy);
    return TSLT_OK;
}

tslt_status tslt_staged_duplicate(tslt_staged *file, const char *path, bool may_link,
                                  tslt_staged **out, tslt_error *error) {
    TSLT_TRY(tslt_staged_hide(file, error));
    *out = tslt_staged_new(file->arena, file->folder, file->sink.name);
    TSLT_NEED(*out, error);
    int failure = may_link ? tslt_os_link(file->path, path) : ENOTSUP;
    if (!calls_for_a_copy(failure)) {
        (*out)->path = failure ? NULL : path;
        return check(failure, file, "cannot create", error);
    }
    TSLT_TRY(copy_file(file, *out, error));
    return tslt_staged_place(*out, path, false, error);
}

tslt_status tslt_staged_place(tslt_staged *file, const char *path, bool replace,
                              tslt_error *error) {
    bool links = !replace && !file->path;
    int failure = links ? tslt_os_name_nameless(file->sink.fd, path) : 0;
    if (!links || calls_for_a_copy(failure)) {
        TSLT_TRY(tslt_staged_hide(file, error));
        failure = replace ? tslt_os_rename(file->path, path)
                          : tslt_os_rename_without_replacing(file->path, path);
    }
    if (!failure)
        file->path = path;
    return check(failure, file, failure == EEXIST ? TSLT_NEEDS_FORCE : "cannot create", error);
}
