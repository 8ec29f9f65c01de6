/* Digests of a blob, which is read from front to back on this thread. */
#ifndef TSLT_BASE_DIGEST_H
#define TSLT_BASE_DIGEST_H

#include "base/blob.h"

typedef struct tslt_digest {
    char hex[65];
} tslt_digest;

tslt_status tslt_blob_sha256(const tslt_blob *blob, tslt_digest *out, tslt_error *error);
tslt_status tslt_blob_sha1(const tslt_blob *blob, tslt_digest *out, tslt_error *error);

#endif
