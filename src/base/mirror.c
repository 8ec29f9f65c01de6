#include "base/mirror.h"

#include "base/path.h"
#include "base/staged.h"
#include "base/text.h"
#include "os/os.h"

/* A folder with more is not a model's own, and other programs may be at work in it. */
#define MOST_ENTRIES 4096

typedef struct entry {
    const char *path;
    bool is_folder;
} entry;

struct tslt_mirror {
    tslt_arena *arena;
    const char *folder, *hidden, *parent;
    TSLT_LIST(entry) made; /* under `hidden`, each folder before what it holds */
    bool has_failed;
};

static void remove_made(const tslt_mirror *self) {
    for (size_t i = self->made.count; i-- > 0;)
        (self->made.items[i].is_folder ? tslt_os_remove_folder
                                       : tslt_os_remove)(self->made.items[i].path);
}

static tslt_status reflect(tslt_mirror *self, const char *from, const char *to, tslt_error *error);

static tslt_status reflect_entries(tslt_mirror *self, const char *from, const char *to,
                                   tslt_error *error) {
    tslt_names names;
    tslt_status status = tslt_path_list(self->arena, from, &names, NULL);
    TSLT_NEED(status != TSLT_ERROR_MEMORY, error);
    self->has_failed = status != TSLT_OK || self->made.count + names.count > MOST_ENTRIES;
    for (size_t i = 0; !self->has_failed && i < names.count; i++)
        if (!tslt_string_starts(tslt_string_of(names.items[i]), TSLT_STAGED_PREFIX))
            TSLT_TRY(reflect(self, tslt_path_join(self->arena, from, names.items[i]),
                             tslt_path_join(self->arena, to, names.items[i]), error));
    int fd;
    self->has_failed |= tslt_os_open(to, TSLT_OS_READ_AT_ONCE, &fd) != 0;
    if (!self->has_failed)
        tslt_copy_access(from, fd);
    tslt_os_close(fd);
    self->has_failed |= tslt_os_sync_folder(to) != 0;
    return TSLT_OK;
}

static tslt_status reflect(tslt_mirror *self, const char *from, const char *to, tslt_error *error) {
    TSLT_NEED(from && to, error);
    entry made = {.path = to, .is_folder = tslt_os_kind_at(from) == TSLT_OS_FOLDER};
    TSLT_NEED(TSLT_PUSH(self->arena, self->made, made), error);
    /* A folder is private until it has the access of its original. */
    self->has_failed = made.is_folder ? tslt_os_make_folder(to, 0700) : tslt_os_link(from, to);
    self->made.count -= self->has_failed;
    return made.is_folder && !self->has_failed ? reflect_entries(self, from, to, error) : TSLT_OK;
}

tslt_status tslt_mirror_begin(tslt_arena *arena, const char *folder, tslt_mirror **out,
                              const char **hidden, tslt_error *error) {
    *out = NULL;
    char resolved[TSLT_OS_PATH_SIZE];
    if (tslt_os_resolve(folder, resolved))
        return TSLT_OK;
    tslt_mirror *self = TSLT_NEW(arena, tslt_mirror);
    const char *parent = tslt_path_folder(arena, resolved);
    TSLT_NEED(self && parent, error);
    *self = (tslt_mirror){.arena = arena,
                          .folder = tslt_arena_string(arena, tslt_string_of(resolved)).data,
                          .hidden = tslt_staged_path(arena, parent)};
    tslt_status status = reflect(self, self->folder, self->hidden, error);
    if (status != TSLT_OK || self->has_failed || tslt_os_exchange(self->folder, self->hidden)) {
        remove_made(self);
        return status;
    }
    tslt_os_sync_folder(parent);
    self->parent = parent;
    *out = self;
    *hidden = self->hidden;
    return TSLT_OK;
}

tslt_status tslt_mirror_end(tslt_mirror *mirror, tslt_error *error) {
    int failure = tslt_os_exchange(mirror->folder, mirror->hidden);
    if (failure)
        return tslt_fail_system(error, failure, mirror->folder, "cannot replace");
    tslt_os_sync_folder(mirror->parent);
    remove_made(mirror);
    return TSLT_OK;
}
