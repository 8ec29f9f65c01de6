#include "store/remote/pieces.h"

#include "base/limits.h"

#include <stdlib.h>

#define MOST_KEPT (4 * TSLT_MIB)

typedef struct piece {
    uint64_t offset;
    size_t size;
    char *data;
    uint64_t added_at;
} piece;

static size_t count_of(const tslt_pieces *pieces) {
    return pieces->list.size / sizeof(piece);
}

static piece *items_of(const tslt_pieces *pieces) {
    return (piece *)pieces->list.data;
}

/* How many start at or before `offset`. */
static size_t count_up_to(const tslt_pieces *pieces, uint64_t offset) {
    size_t count = count_of(pieces);
    return count ? tslt_first_above(&items_of(pieces)->offset, sizeof(piece), count, offset) : 0;
}

size_t tslt_pieces_read(const tslt_pieces *pieces, uint64_t offset, size_t size, void *out) {
    size_t before = count_up_to(pieces, offset);
    const piece *found = before ? &items_of(pieces)[before - 1] : NULL;
    if (!found || offset - found->offset >= found->size)
        return 0;
    size = tslt_min(size, found->size - (offset - found->offset));
    if (out)
        memcpy(out, found->data + (offset - found->offset), size);
    return size;
}

uint64_t tslt_pieces_next(const tslt_pieces *pieces, uint64_t offset) {
    size_t before = count_up_to(pieces, offset);
    return before < count_of(pieces) ? items_of(pieces)[before].offset : UINT64_MAX;
}

/* The newest stay: a reader whose stream has passed them would have to ask again. */
static void drop_older(tslt_pieces *pieces) {
    size_t kept = 0;
    for (size_t i = 0; i < count_of(pieces); i++) {
        piece one = items_of(pieces)[i];
        if (pieces->added - one.added_at <= MOST_KEPT / 4 * 3) {
            items_of(pieces)[kept++] = one;
        } else {
            pieces->total_size -= one.size;
            free(one.data);
        }
    }
    pieces->list.size = kept * sizeof(piece);
}

void tslt_pieces_add(tslt_pieces *pieces, uint64_t offset, void *data, size_t size) {
    if (pieces->list.failed)
        tslt_pieces_free(pieces);
    if (pieces->total_size + size > MOST_KEPT)
        drop_older(pieces);
    if (tslt_pieces_read(pieces, offset, size, NULL) == size ||
        !tslt_buffer_reserve(&pieces->list, sizeof(piece))) {
        free(data);
        return;
    }
    /* The pieces that it covers go, or a short one would hide its later bytes. */
    piece *place = items_of(pieces) + (offset ? count_up_to(pieces, offset - 1) : 0), *rest = place;
    const piece *end = items_of(pieces) + count_of(pieces);
    for (; rest < end && rest->offset + rest->size <= offset + size; rest++) {
        pieces->total_size -= rest->size;
        pieces->list.size -= sizeof *rest;
        free(rest->data);
    }
    memmove(place + 1, rest, (size_t)(end - rest) * sizeof *place);
    *place = (piece){.offset = offset, .size = size, .data = data, .added_at = pieces->added};
    pieces->added += size;
    pieces->list.size += sizeof *place;
    pieces->total_size += size;
}

void tslt_pieces_free(tslt_pieces *pieces) {
    for (size_t i = 0; i < count_of(pieces); i++)
        free(items_of(pieces)[i].data);
    tslt_buffer_free(&pieces->list);
    *pieces = (tslt_pieces){0};
}
