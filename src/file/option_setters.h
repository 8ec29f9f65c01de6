/* The functions that parse the value of an option into its field. */
#ifndef TSLT_FILE_OPTION_SETTERS_H
#define TSLT_FILE_OPTION_SETTERS_H

#include "file/options.h"

#define TSLT_SETTER(name)                                                                          \
    tslt_status name(                                                                              \
        __attribute__((unused)) tslt_options *options, __attribute__((unused)) void *field,        \
        __attribute__((unused)) const char *value, __attribute__((unused)) tslt_error *error)

/* ---- graph_options.c ---- */

TSLT_SETTER(tslt_option_shape);
TSLT_SETTER(tslt_option_dim);
TSLT_SETTER(tslt_option_version);
TSLT_SETTER(tslt_option_ir);
TSLT_SETTER(tslt_option_compute);

#endif
