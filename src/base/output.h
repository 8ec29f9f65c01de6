/* The files of one job, which appear whole or not at all. They have no name until the commit, and
 * the main one gets its name last, so a job stopped at any moment leaves the old or the new. */
#ifndef TSLT_BASE_OUTPUT_H
#define TSLT_BASE_OUTPUT_H

#include "base/map.h"
#include "base/sink.h"

#include <sys/types.h>

typedef struct tslt_output {
    tslt_arena *arena; /* outlives the writing: the place for what queued blobs refer to */
    const char *path;
    tslt_sink *sink; /* of the main file */
    bool is_stream;  /* standard output, a pipe or a device: it can have no companions */

    bool force;
    bool replaces;
    bool inherits; /* the replaced file's owner and mode */
    mode_t mode;
    uid_t owner;
    gid_t group;
    TSLT_LIST(struct tslt_output_file *) files; /* the main one first */
    TSLT_LIST(struct tslt_older_file) older;    /* data files and shards from before */
    tslt_map older_locations;
} tslt_output;

bool tslt_output_is_stream(const char *path);

/* Fails with EEXIST if `path` is taken, unless `force`. */
tslt_status tslt_output_open(const char *path, bool force, tslt_output **out, tslt_error *error);

/* Starts a data file or a shard beside the main file. If `wanted` is taken, it gets a fresh name,
 * and a note says so: an older file may serve other models. `*name` is the base name chosen. */
tslt_status tslt_output_add(tslt_output *output, const char *wanted, tslt_sink **sink,
                            const char **name, tslt_error *error);

/* Lists a data file or a shard of the file being replaced. It stays, and a note names it unless the
 * new file goes on using it. */
tslt_status tslt_output_keep_older(tslt_output *output, tslt_string location, bool is_used,
                                   tslt_error *error);

/* Writes what its sinks have queued. */
tslt_status tslt_output_flush(tslt_output *output, tslt_error *error);

/* The same for the finished file `part`, which the commit renames and a failure removes. */
tslt_status tslt_output_adopt(tslt_output *output, const char *wanted, const char *part,
                              const char **name, tslt_error *error);

tslt_status tslt_output_commit(tslt_output *output, tslt_error *error);

/* Frees the output, and discards it unless it was committed. NULL is fine. */
void tslt_output_close(tslt_output *output);

/* Commits if `status` is TSLT_OK, and closes. */
tslt_status tslt_output_finish(tslt_output *output, tslt_status status, tslt_error *error);

#endif
