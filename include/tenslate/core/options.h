/* Options, set by the names that the command gives them. */
#ifndef TENSLATE_CORE_OPTIONS_H
#define TENSLATE_CORE_OPTIONS_H

#include "tenslate/core/base.h"

/* Wherever options are taken, NULL means the defaults. */
typedef struct tslt_options tslt_options;

typedef enum tslt_job {
    TSLT_JOB_OPEN = 1, /* every job that reads a file */
    TSLT_JOB_CONVERT = 2,
    TSLT_JOB_EDIT = 4,
    TSLT_JOB_DIFF = 8,
    TSLT_JOB_WRITE = 16, /* every job that writes a file */
    TSLT_JOB_VERIFY = 32,
    TSLT_JOB_LIST = 64,
    TSLT_JOB_MATCH = 128
} tslt_job;

typedef struct tslt_option_info {
    const char *name;  /* "shard-size" */
    const char *value; /* "SIZE", or NULL for a flag */
    const char *help;
    tslt_job job; /* one or more, as a mask */
    bool repeats; /* each use adds to a list */
} tslt_option_info;

/* NULL past the end. */
TSLT_API const tslt_option_info *tslt_option_at(size_t index);

TSLT_API tslt_status tslt_options_new(tslt_options **out, tslt_error *error);
TSLT_API void tslt_options_free(tslt_options *options);

/* Sets "dtype" to "float16", say. A flag takes NULL. The value is copied. */
TSLT_API tslt_status tslt_options_set(tslt_options *options, const char *name, const char *value,
                                      tslt_error *error);

/* Adds to "set-meta" or "rename" without the KEY=VALUE form, so that a key may hold any byte. */
TSLT_API tslt_status tslt_options_add_pair(tslt_options *options, const char *name, tslt_pair pair,
                                           tslt_error *error);

#endif
