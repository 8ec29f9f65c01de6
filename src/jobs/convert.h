/* The convert job in two halves, for the streaming writer to work between. */
#ifndef TSLT_JOBS_CONVERT_H
#define TSLT_JOBS_CONVERT_H

#include "jobs/destination.h"
#include "jobs/quantize.h"

typedef struct tslt_conversion {
    tslt_destination to;
    const tslt_format *target;
    const char *losses; /* for the note, or NULL */
    tslt_dtype dtype;   /* of most float elements that were written as plain tensors */
    bool is_redirected; /* to the name of an index or a first shard */
    tslt_summary summary;
} tslt_conversion;

/* Writes everything but does not commit. On failure nothing is left to close. */
tslt_status tslt_conversion_begin(const tslt_file *file, const char *path,
                                  const tslt_options *options, tslt_conversion *out,
                                  tslt_error *error);

/* Commits, gives the notes, and closes the output. */
tslt_status tslt_conversion_finish(tslt_conversion *conversion, tslt_error *error);

#endif
