/* A remote file as a source, which fetches little, in few requests. */
#ifndef TSLT_STORE_REMOTE_SOURCE_H
#define TSLT_STORE_REMOTE_SOURCE_H

#include "store/remote/http.h"
#include "store/store.h"

/* Makes a source from the first answer to `request`, which asked for the file's start, and takes
 * that answer over. A server without ranges sends the whole file, which is kept in a temporary one.
 * The source borrows the request's strings and `name`, and nothing else may allocate in `arena`. */
tslt_status tslt_remote_source(tslt_arena *arena, const tslt_request *request,
                               tslt_transfer *answer, const char *name, tslt_source **out,
                               tslt_error *error);

#endif
