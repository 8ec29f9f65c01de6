/* Working through blobs in bounded chunks, on all threads. */
#ifndef TSLT_BASE_CHUNKS_H
#define TSLT_BASE_CHUNKS_H

#include "base/blob.h"

/* A multiple of 48, so that no element of any type lies across two chunks. */
#define TSLT_CHUNK ((size_t)3 << 19)

/* Chunk n of the blob starts at n times this size, whatever the number of threads. If the blob has
 * pieces, and one starts before the next such multiple, the chunk starts there instead. */
size_t tslt_chunk_size(const tslt_blob *blob);

/* Remote blobs may get more threads than there are CPUs, each with a connection. */
size_t tslt_chunk_workers(void);

typedef struct tslt_chunk {
    const tslt_blob *blob;
    size_t index; /* of the blob */
    uint64_t offset;
    size_t size;
    size_t worker;       /* below tslt_chunk_workers() */
    tslt_window *window; /* the worker's own, for the task to move */
} tslt_chunk;

typedef tslt_status (*tslt_chunk_task)(void *user, const tslt_chunk *chunk, tslt_error *error);

/* Runs `task` on each chunk. Those of a sequential blob go to one thread, in order; if it has
 * pieces, another thread may take over where one starts. */
tslt_status tslt_chunks_for_each(const tslt_blob *blobs, size_t count, tslt_chunk_task task,
                                 void *user, tslt_error *error);

/* The same for one blob, in order, on this thread. */
tslt_status tslt_chunks_in_order(const tslt_blob *blob, tslt_chunk_task task, void *user,
                                 tslt_error *error);

/* Points `chunk->window->data` at the chunk's bytes. */
static inline tslt_status tslt_chunk_load(const tslt_chunk *chunk, tslt_error *error) {
    return tslt_window_move(chunk->window, chunk->blob, chunk->offset, chunk->size, error);
}

/* Copies the chunk to its place in `whole`, which has room for all of its blob. */
static inline tslt_status tslt_chunk_copy(const tslt_chunk *chunk, void *whole, tslt_error *error) {
    return tslt_window_read(chunk->window, chunk->blob, chunk->offset, chunk->size,
                            (char *)whole + chunk->offset, error);
}

/* Copies each whole blob to its buffer. */
tslt_status tslt_blobs_copy(const tslt_blob *blobs, void *const *buffers, size_t count,
                            tslt_error *error);

/* The whole blob in memory that lives as long as the arena: in place, or else a copy. */
tslt_status tslt_blob_hold(tslt_arena *arena, const tslt_blob *blob, const uint8_t **out,
                           tslt_error *error);

#endif
