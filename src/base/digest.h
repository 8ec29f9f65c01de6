/* SHA-256 of a blob. */
#ifndef TSLT_BASE_DIGEST_H
#define TSLT_BASE_DIGEST_H

#include "base/blob.h"

typedef struct tslt_digest {
    char hex[65];
} tslt_digest;

/* Reads the blob from front to back on this thread. */
tslt_status tslt_blob_digest(const tslt_blob *blob, tslt_digest *out, tslt_error *error);

#endif
