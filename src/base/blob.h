/* A run of bytes that may not exist yet: memory, a range of a source, or a producer's output.
 * A blob is a small value and owns nothing. A zeroed one is empty. */
#ifndef TSLT_BASE_BLOB_H
#define TSLT_BASE_BLOB_H

#include "base/source.h"

/* The largest block of an encoding, decoded. */
#define TSLT_MAX_GRAIN 1024

/* Makes bytes on demand. Embed it as the first member of the struct that holds its state. */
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
};

typedef struct tslt_blob {
    const uint8_t *data;       /* where the bytes lie; NULL if they must be produced */
    const tslt_source *source; /* what `data` points into, if known */
    const tslt_producer *producer;
    uint64_t offset; /* in the source or the producer */
    uint64_t size;
} tslt_blob;

static inline tslt_blob tslt_blob_of_memory(const void *data, uint64_t size) {
    return (tslt_blob){.data = data, .size = size};
}

/* The caller has checked the range. */
static inline tslt_blob tslt_blob_of_source(const tslt_source *source, uint64_t offset,
                                            uint64_t size) {
    return (tslt_blob){source->data + offset, source, NULL, offset, size};
}

/* For bytes that may or may not lie in `source`, which may be NULL. */
static inline tslt_blob tslt_blob_of_pointer(const tslt_source *source, const void *data,
                                             uint64_t size) {
    if (source && (uintptr_t)data - (uintptr_t)source->data < source->size)
        return tslt_blob_of_source(source, (uintptr_t)data - (uintptr_t)source->data, size);
    return tslt_blob_of_memory(data, size);
}

static inline tslt_blob tslt_blob_of_producer(const tslt_producer *producer) {
    return (tslt_blob){.producer = producer, .size = producer->size};
}

/* The caller has checked the range, here and in the reads below. */
static inline tslt_blob tslt_blob_slice(tslt_blob blob, uint64_t offset, uint64_t size) {
    return (tslt_blob){blob.data ? blob.data + offset : NULL, blob.source, blob.producer,
                       blob.offset + offset, size};
}

static inline bool tslt_blob_is_sequential(const tslt_blob *blob) {
    return blob->producer && blob->producer->sequential;
}

static inline bool tslt_blob_is_mapped(const tslt_blob *blob) {
    return blob->source && blob->source->mapped;
}

/* Copies a range on this thread, leaving nothing resident. */
tslt_status tslt_blob_read(const tslt_blob *blob, uint64_t offset, size_t size, void *out,
                           tslt_error *error);

/* The parts end to end. They are copied. */
tslt_status tslt_blob_join(tslt_arena *arena, const tslt_blob *parts, size_t count, tslt_blob *out,
                           tslt_error *error);

/* The same for parts of whole elements, so that each may be decoded by a thread of its own. */
tslt_status tslt_blob_join_pieces(tslt_arena *arena, const tslt_blob *parts, size_t count,
                                  tslt_blob *out, tslt_error *error);

/* A bounded look at a blob: in place if it can be, otherwise in a scratch buffer. A zeroed window
 * is closed. Its bytes may be misaligned. */
typedef struct tslt_window {
    const uint8_t *data;
    uint8_t *scratch;
    size_t scratch_size;
    const tslt_source *resident; /* what to evict on moving away */
    uint64_t resident_start, resident_end;
} tslt_window;

tslt_status tslt_window_move(tslt_window *window, const tslt_blob *blob, uint64_t offset,
                             size_t size, tslt_error *error);
void tslt_window_close(tslt_window *window);

#endif
