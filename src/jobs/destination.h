/* How a job's output stands to its input. */
#ifndef TSLT_JOBS_DESTINATION_H
#define TSLT_JOBS_DESTINATION_H

#include "jobs/plan.h"

typedef struct tslt_destination {
    tslt_output *output;
    bool replaces_input;
    bool in_place; /* and in the input's folder, so that its data files are found as before */
} tslt_destination;

/* Opens the output of a job that reads `file`, and refuses to overwrite one of its data files.
 * `target` is the format that it writes, if that is one of ours. */
tslt_status tslt_destination_open(const tslt_file *file, const char *path,
                                  const tslt_format *target, const tslt_options *options,
                                  tslt_destination *out, tslt_error *error);

/* Sets the flags of a destination whose output is open, and knows its twins. */
tslt_status tslt_destination_relate(const tslt_file *file, tslt_destination *to, tslt_error *error);

/* Fails if --variant was given and `file` is not from a folder. */
tslt_status tslt_check_variant(const tslt_file *file, const tslt_options *options,
                               tslt_error *error);

/* tslt_destination_open for an output that is only about the file, and so may not replace it. */
tslt_status tslt_destination_open_apart(const tslt_file *file, const char *path,
                                        const tslt_options *options, tslt_output **out,
                                        tslt_error *error);

/* Fails if `path` is a data file or a shard of `file`. */
tslt_status tslt_destination_spare(const tslt_file *file, const char *path, tslt_error *error);

#endif
