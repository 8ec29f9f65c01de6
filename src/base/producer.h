/* Bytes that are made, or fetched, on demand. */
#ifndef TSLT_BASE_PRODUCER_H
#define TSLT_BASE_PRODUCER_H

#include "base/error.h"

#define TSLT_MAX_GRAIN 1024

/* Embed it as the first member of the struct that holds its state. */
typedef struct tslt_producer tslt_producer;
struct tslt_producer {
    /* Called from any number of threads at once, with a range that is in bounds and not empty. */
    tslt_status (*read)(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                        tslt_error *error);
    uint64_t size;
    /* If set, ranges start at a multiple of it, and end at one or at `size`. */
    unsigned grain;
    /* Reading is cheap only from front to back. */
    bool sequential;
    /* If set, the size of read that suits it, in place of TSLT_CHUNK. At most 16 MiB. */
    size_t chunk;
    /* If set, it is sequential only within pieces, each of whole elements. Gives the first offset
     * from `offset` on where a piece starts, or `size`. */
    uint64_t (*next_piece)(const tslt_producer *self, uint64_t offset);
    /* If set, what it reads: any part of it is made from about the same part of that. An empty blob
     * of a source says only which source it reads. */
    const struct tslt_blob *input;
};

#endif
