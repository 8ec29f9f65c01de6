/* The small parts of a remote file that were fetched, kept because headers are read many times. */
#ifndef TSLT_STORE_REMOTE_PIECES_H
#define TSLT_STORE_REMOTE_PIECES_H

#include "base/buffer.h"

/* A zeroed one is empty. It is not safe from several threads. */
typedef struct tslt_pieces {
    tslt_buffer list; /* sorted by offset */
    size_t total_size;
    uint64_t added; /* the bytes of all pieces so far, which tells their age */
} tslt_pieces;

/* Copies what the piece that has `offset` holds of the range, and returns how much that is. `out`
 * may be NULL. */
size_t tslt_pieces_read(const tslt_pieces *pieces, uint64_t offset, size_t size, void *out);

/* Where the first piece after `offset` starts, or UINT64_MAX. */
uint64_t tslt_pieces_next(const tslt_pieces *pieces, uint64_t offset);

/* Takes over `data`, from malloc. Past a few MiB in all, the older pieces are dropped. */
void tslt_pieces_add(tslt_pieces *pieces, uint64_t offset, void *data, size_t size);

void tslt_pieces_free(tslt_pieces *pieces);

#endif
