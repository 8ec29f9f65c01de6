/* A new file that does not have its name yet. Unless it is kept, it goes with its arena. */
#ifndef TSLT_BASE_STAGED_H
#define TSLT_BASE_STAGED_H

#include "base/sink.h"

#define TSLT_STAGED_PREFIX ".tenslate-"
#define TSLT_NEEDS_FORCE "not replaced without --force"

typedef struct tslt_staged {
    tslt_sink sink; /* its descriptor is -1 once the file is set aside */
    tslt_arena *arena;
    const char *folder;
    const char *path;  /* where it is now; NULL while it is nameless, and once it is kept */
    const char *older; /* the file whose access it has taken on, or NULL */
    bool is_synced;
} tslt_staged;

/* A path in `folder` that is hidden, and that nothing else will take. NULL if memory runs out. */
const char *tslt_staged_path(tslt_arena *arena, const char *folder);

/* Neither open nor on disk. `name` is for messages. NULL if memory runs out. */
tslt_staged *tslt_staged_new(tslt_arena *arena, const char *folder, const char *name);

/* Only its owner may read a private file, until tslt_staged_inherit. */
tslt_status tslt_staged_create(tslt_staged *file, bool is_private, tslt_error *error);

/* Takes over the finished file at `path`. */
tslt_status tslt_staged_adopt(tslt_staged *file, const char *path, tslt_error *error);

/* Writes out what is queued. */
tslt_status tslt_staged_complete(tslt_staged *file, tslt_error *error);

/* Completes and closes the file, to spare a descriptor. */
tslt_status tslt_staged_set_aside(tslt_staged *file, tslt_error *error);

tslt_status tslt_staged_sync(tslt_staged *file, tslt_error *error);

/* Gives `fd` the owner, permissions and ACL of what is at `older`, or else less access than that.
 */
void tslt_copy_access(const char *older, int fd);

/* The same, if a regular file is at `older`. */
tslt_status tslt_staged_inherit(tslt_staged *file, const char *older, tslt_error *error);

/* Gives a nameless file a hidden name, from which a rename needs no more space. */
tslt_status tslt_staged_hide(tslt_staged *file, tslt_error *error);

/* The same content at the free `path` too: a link if `may_link` and the file system has them,
 * or else a copy. */
tslt_status tslt_staged_duplicate(tslt_staged *file, const char *path, bool may_link,
                                  tslt_staged **out, tslt_error *error);

/* Gives it its name. Without `replace`, fails with EEXIST if that is taken. */
tslt_status tslt_staged_place(tslt_staged *file, const char *path, bool replace, tslt_error *error);

static inline void tslt_staged_keep(tslt_staged *file) {
    file->path = NULL;
}

#endif
