/* The kinds of store, and what they share. */
#ifndef TSLT_STORE_KINDS_H
#define TSLT_STORE_KINDS_H

#include "store/store.h"

tslt_status tslt_local_open(tslt_arena *arena, const char *path, unsigned flags, tslt_input *out,
                            tslt_error *error);

tslt_status tslt_remote_open(tslt_arena *arena, const char *address, unsigned flags,
                             tslt_input *out, tslt_error *error);

/* These read "the data file LOCATION ...". */
tslt_status tslt_store_fail_path(tslt_string location, const char *reason, tslt_error *error);
tslt_status tslt_store_fail_missing(tslt_string location, const char *detail, tslt_error *error);

#endif
