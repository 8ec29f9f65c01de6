/* A run of bytes that may not exist yet: memory, a range of a source, or a producer's output.
 * A blob is a small value and owns nothing. A zeroed one is empty. */
#ifndef TSLT_BASE_BLOB_H
#define TSLT_BASE_BLOB_H

#include "base/resident.h"

typedef struct tslt_blob {
    const uint8_t *data;       /* where the bytes lie; NULL if they must be produced */
    const tslt_source *source; /* set if these are its bytes, as they are stored */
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
    return (tslt_blob){.data = source->data ? source->data + offset : NULL,
                       .source = source,
                       .producer = source->data ? NULL : source->reader,
                       .offset = offset,
                       .size = size};
}

/* For bytes that may or may not lie in `source`, which may be NULL. */
static inline tslt_blob tslt_blob_of_pointer(const tslt_source *source, const void *data,
                                             uint64_t size) {
    if (source && tslt_source_offset_of(source, data) < source->size)
        return tslt_blob_of_source(source, tslt_source_offset_of(source, data), size);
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

/* True if a window need not copy its bytes. A mapped file may shrink at any moment, and touching
 * what it lost raises SIGBUS, so that takes tslt_trust_mappings. */
bool tslt_blob_is_safe_in_place(const tslt_blob *blob);

/* True if its bytes are worked out, not just fetched: decoded, swapped, cast or gathered. */
static inline bool tslt_blob_is_computed(const tslt_blob *blob) {
    return blob->producer && !blob->source;
}

/* Copies a range on this thread, leaving nothing resident. */
tslt_status tslt_blob_read(const tslt_blob *blob, uint64_t offset, size_t size, void *out,
                           tslt_error *error);

/* A blob as an input of its own, such as an archive inside another. It borrows `name`. */
tslt_status tslt_source_of_blob(tslt_arena *arena, tslt_blob blob, const char *name,
                                const tslt_source **out, tslt_error *error);

/* The parts end to end. They are copied. */
tslt_status tslt_blob_join(tslt_arena *arena, const tslt_blob *parts, size_t count, tslt_blob *out,
                           tslt_error *error);

/* The same for parts of whole elements, so that each may be decoded by a thread of its own. */
tslt_status tslt_blob_join_pieces(tslt_arena *arena, const tslt_blob *parts, size_t count,
                                  tslt_blob *out, tslt_error *error);

/* A bounded look at a blob: in place if it can be, otherwise in a scratch buffer. A zeroed window
 * is closed. Its bytes may be misaligned. Small looks that follow each other in a file share a
 * read. */
typedef struct tslt_window {
    const uint8_t *data;
    uint8_t *scratch;
    size_t scratch_size;
    tslt_blob buffered; /* what the scratch holds, if it came from a source */
    tslt_resident resident;
    bool is_for_kernel; /* only system calls read `data`, and they fail safely on a lost page */
} tslt_window;

tslt_status tslt_window_move(tslt_window *window, const tslt_blob *blob, uint64_t offset,
                             size_t size, tslt_error *error);
/* tslt_blob_read, but tiny ranges that follow each other in a file share a read. */
tslt_status tslt_window_read(tslt_window *window, const tslt_blob *blob, uint64_t offset,
                             size_t size, void *out, tslt_error *error);
void tslt_window_close(tslt_window *window);

#endif
