/* Where files come from: a folder on this machine, or one on a server. Stores live in arenas. */
#ifndef TSLT_STORE_STORE_H
#define TSLT_STORE_STORE_H

#include "base/source.h"

/* Requests for small parts of remote files that run side by side. */
#define TSLT_MOST_REQUESTS 32

typedef struct tslt_store tslt_store;

/* What a path or a URL leads to. */
typedef struct tslt_input {
    const tslt_source *source; /* NULL for a folder */
    const tslt_store *store;   /* the folder itself, or the file's; NULL for standard input */
    /* Ends in the file's name, and is fit for messages. NULL for standard input. */
    const char *path;
} tslt_input;

typedef struct tslt_store_entry {
    tslt_string name; /* terminated */
    uint64_t size;
    bool is_folder;
} tslt_store_entry;

typedef TSLT_LIST(tslt_store_entry) tslt_store_entries;

/* Embed it as the first member of the struct that holds its state. A location is terminated and
 * relative, and its text does not climb out of the folder: the calls below see to that. */
struct tslt_store {
    tslt_status (*open)(const tslt_store *self, tslt_arena *arena, tslt_string location,
                        const tslt_source **out, tslt_error *error);
    tslt_status (*enter)(const tslt_store *self, tslt_arena *arena, tslt_string location,
                         tslt_input *out, tslt_error *error);
    tslt_status (*list)(const tslt_store *self, tslt_arena *arena, tslt_store_entries *out,
                        tslt_error *error);
    /* May be NULL. */
    tslt_status (*prefetch)(const tslt_store *self, tslt_arena *arena, const tslt_string *locations,
                            size_t count, tslt_error *error);
    /* Only a remote store has this. The address that opens the same input again, at the same
     * commit; empty if it would hold a secret, and NULL if memory runs out. */
    const char *(*address)(const tslt_store *self, tslt_arena *arena);
    bool is_remote;
};

/* `flags` are those of tslt_source_open, and hold for all that the store opens. */
tslt_status tslt_input_open(tslt_arena *arena, const char *path, unsigned flags, tslt_input *out,
                            tslt_error *error);

/* The same where only a file will do. */
tslt_status tslt_input_open_file(tslt_arena *arena, const char *path, unsigned flags,
                                 const tslt_source **out, tslt_error *error);

/* Opens a file that another file names. As in ONNX Runtime, a local one must lie, with links
 * resolved, under the folder of the input's path as given or under that of the resolved input. The
 * faults are external_path, external_missing and not_a_file. `store` may be NULL. */
tslt_status tslt_store_open(const tslt_store *store, tslt_arena *arena, tslt_string location,
                            const tslt_source **out, tslt_error *error);

/* Opens a file or a folder that a listing gave, as if the user had named it: it may be a link to
 * anywhere, and it comes with a store of its own. */
tslt_status tslt_store_enter(const tslt_store *store, tslt_arena *arena, tslt_string location,
                             tslt_input *out, tslt_error *error);

/* The files and folders directly in the store's folder, sorted by name, with links followed. A
 * broken link is listed as an empty file. */
tslt_status tslt_store_list(const tslt_store *store, tslt_arena *arena, tslt_store_entries *out,
                            tslt_error *error);

/* Says that these files will be opened soon, so that a remote store can fetch their starts side by
 * side. A file's own fault shows only when it is opened. Repeats are fine, and so is a NULL store.
 */
tslt_status tslt_store_prefetch(const tslt_store *store, tslt_arena *arena,
                                const tslt_string *locations, size_t count, tslt_error *error);

#endif
