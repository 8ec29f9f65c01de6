/* Where a blob's bytes come from, if that is a remote file. Each request there is slow to start, so
 * loops say beforehand what they will read. */
#ifndef TSLT_BASE_ORIGIN_H
#define TSLT_BASE_ORIGIN_H

#include "base/blob.h"

/* The range of a remote source from which the blob is made, or about that. Its `source` is NULL if
 * the blob is local, or if its producer does not say what it reads. */
tslt_blob tslt_blob_origin(tslt_blob blob);

static inline bool tslt_blob_is_remote(const tslt_blob *blob) {
    return blob->producer && tslt_blob_origin(*blob).source;
}

/* Lists the blobs' indices so that each file is read from its front. The caller frees the list,
 * which is NULL if memory runs out. */
size_t *tslt_order_by_origin(const tslt_blob *blobs, size_t count);

/* Stretches `run`, an origin, over the origin `next` if one request had better fetch both. */
bool tslt_origin_join(tslt_blob *run, tslt_blob next);

#endif
