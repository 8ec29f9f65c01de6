/* The files of one job: a main file, and perhaps data files or shards that it refers to. They have
 * no names until the commit, so a job stopped at any moment leaves the old model or the new. */
#ifndef TSLT_BASE_OUTPUT_H
#define TSLT_BASE_OUTPUT_H

#include "base/map.h"
#include "base/staged.h"

typedef struct tslt_output tslt_output;

/* Writes the main file once more, referring to each added file by its entry in `names`. */
typedef tslt_status (*tslt_main_writer)(void *user, const char *const *names, tslt_sink *sink,
                                        tslt_error *error);

/* A data file or a shard of the new model. */
typedef struct tslt_added_file {
    tslt_staged *file;
    const char *usual_name;
} tslt_added_file;

/* A file of the model that is being replaced, other than the one at the output's path. */
typedef struct tslt_old_file {
    const char *name;
    const char *why_kept; /* NULL if it goes */
    bool is_used;         /* by the new model too */
    bool is_twin;         /* a main file: see file/replace.h */
} tslt_old_file;

struct tslt_output {
    tslt_arena *arena; /* outlives the writing: the place for what queued blobs refer to */
    const char *path;  /* as given */
    tslt_sink *sink;   /* of the main file */
    bool is_stream;    /* standard output, a pipe or a device: it can have no other files */
    bool force;
    bool replaces; /* there was an old model when the output was opened */

    /* A format that adds files sets this, so that the commit can choose their names. Without it,
     * a name that is taken is an error. */
    tslt_main_writer write_main;
    void *write_main_user;
    bool needs_usual_names; /* in the end; `write_main` gets others only for a moment */

    bool avoids_links; /* a reader refuses a data file with two, as a killed job may leave it */

    const char *folder;    /* absolute, so that a change of directory does no harm */
    bool is_private;       /* until the commit gives the files the old model's permissions */
    bool must_finish;      /* the commit cannot be cancelled, since others go with it */
    bool is_behind_mirror; /* so nobody sees the outcome of its commit yet */
    bool has_switched;     /* from the old model to the new, even if the commit then failed */
    tslt_staged *main;
    TSLT_LIST(tslt_added_file) added;
    TSLT_LIST(const char *) kept; /* from tslt_output_keep */
    tslt_map kept_index;

    /* Fills in `old_files`, in the order in which they are to go. The commit runs it. */
    tslt_status (*find_old_files)(tslt_output *output, tslt_error *error);
    struct tslt_replacement *replacement; /* its state */
    TSLT_LIST(tslt_old_file) old_files;
};

bool tslt_output_is_stream(const char *path);
tslt_status tslt_output_refuse_url(const char *path, tslt_error *error);

/* Fails with EEXIST if `path` is taken, unless `force`. Jobs call tslt_replace_open instead. */
tslt_status tslt_output_open(const char *path, bool force, tslt_output **out, tslt_error *error);

/* Gives the main file another name in its folder, with the same checks. */
tslt_status tslt_output_rename(tslt_output *output, const char *name, tslt_error *error);

/* Aims the output at another folder on the same file system. With `has_moved`, that is where its
 * own folder has been renamed to. NULL stands for memory that ran out. */
tslt_status tslt_output_move(tslt_output *output, const char *folder, bool has_moved,
                             tslt_error *error);

/* The path of `name` in the output's folder: for system calls, and for messages. NULL if memory
 * runs out. */
const char *tslt_output_path_of(const tslt_output *output, const char *name);
const char *tslt_output_spelling_of(const tslt_output *output, const char *name);

/* Starts a data file or a shard beside the main file, which refers to it by its usual `name`. */
tslt_status tslt_output_add(tslt_output *output, const char *name, tslt_sink **sink,
                            tslt_error *error);

/* The same for the finished file at `path`, which the commit renames and a failure removes. */
tslt_status tslt_output_adopt(tslt_output *output, const char *name, const char *path,
                              tslt_error *error);

/* Says that the new main file refers to a file that is there already. */
tslt_status tslt_output_keep(tslt_output *output, tslt_string location, tslt_error *error);

/* Writes what its sinks have queued. */
tslt_status tslt_output_flush(tslt_output *output, tslt_error *error);

/* Writes everything out and onto the disk, so that the commit is quick. */
tslt_status tslt_output_make_durable(tslt_output *output, tslt_error *error);

/* Gives the files their names, and removes the old model's own. */
tslt_status tslt_output_commit(tslt_output *output, tslt_error *error);

/* The name under which a commit keeps the file `usual_name` for a moment is this, a number, a
 * hyphen and that name. */
#define TSLT_INTERIM_PREFIX ".new"

/* Frees the output, and discards it unless it was committed. NULL is fine. */
void tslt_output_close(tslt_output *output);

/* Commits if `status` is TSLT_OK, and closes. */
tslt_status tslt_output_finish(tslt_output *output, tslt_status status, tslt_error *error);

#endif
