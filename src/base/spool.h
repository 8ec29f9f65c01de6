/* Random access to a blob that can be read only from the front. */
#ifndef TSLT_BASE_SPOOL_H
#define TSLT_BASE_SPOOL_H

#include "base/blob.h"
#include "base/limits.h"

#define TSLT_LARGEST_SPOOL_IN_MEMORY (16 * TSLT_MIB)

/* Copies the blob to memory or, if it is large, to a temporary file. The arena owns the copy. */
tslt_status tslt_blob_spool(tslt_arena *arena, tslt_blob blob, tslt_blob *out, tslt_error *error);

#endif
