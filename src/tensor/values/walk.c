#include "tensor/values/walk.h"

#include "base/context.h"

#define STRING_PIECE 32768

tslt_status tslt_walk_open(tslt_walk *walk, const tslt_tensor *const *tensors, size_t count,
                           tslt_error *error) {
    *walk = (tslt_walk){tslt_arena_new(), .count = count};
    TSLT_NEED(walk->arena, error);
    walk->tensors = TSLT_NEW_ARRAY(walk->arena, const tslt_tensor *, count);
    walk->blobs = TSLT_NEW_ARRAY(walk->arena, tslt_blob, count);
    TSLT_NEED(walk->tensors && walk->blobs, error);
    for (size_t i = 0; i < count; i++) {
        TSLT_TRY(tslt_tensor_merged(walk->arena, tensors[i], &walk->tensors[i], error));
        if (tensors[i]->dtype != TSLT_STRING)
            walk->blobs[i] = tslt_stored_values(walk->tensors[i]);
    }
    return TSLT_OK;
}

void tslt_walk_close(tslt_walk *walk) {
    tslt_arena_release(walk->arena);
}

typedef struct visitor {
    const tslt_walk *walk;
    void (*visit)(void *user, const tslt_run *run);
    void *user;
} visitor;

static tslt_status visit_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    const visitor *self = user;
    const tslt_tensor *tensor = self->walk->tensors[chunk->index];
    TSLT_TRY(tslt_in_tensor(tslt_chunk_load(chunk, error), tensor, error));
    unsigned bits = tslt_dtype_bits(tensor->dtype);
    uint64_t first = (uint64_t)((unsigned __int128)chunk->offset * 8 / bits);
    /* The last byte of a packed type may have bits to spare. */
    size_t count = tslt_min(chunk->size * 8 / bits, tslt_stored_count(tensor) - first);
    self->visit(self->user, &(tslt_run){.tensor = tensor,
                                        .index = chunk->index,
                                        .chunk = chunk->offset / tslt_chunk_size(chunk->blob),
                                        .first = first,
                                        .count = count,
                                        .data = chunk->window->data});
    return TSLT_OK;
}

tslt_status tslt_walk_run(const tslt_walk *walk, void (*visit)(void *user, const tslt_run *run),
                          void *user, tslt_error *error) {
    return tslt_chunks_for_each(walk->blobs, walk->count, visit_chunk,
                                &(visitor){walk, visit, user}, error);
}

/* Gives the next `size` bytes, at most STRING_PIECE, and moves the window on if it lacks them. */
static tslt_status advance(tslt_string_cursor *strings, size_t size, const char **out,
                           tslt_error *error) {
    uint64_t at = strings->position;
    if (!tslt_range_fits(at, size, strings->blob.size))
        return tslt_fail_invalid(error, "size_mismatch", "the strings run past their data");
    if (at + size > strings->window_end) {
        size_t wanted = tslt_min(STRING_PIECE, strings->blob.size - at);
        TSLT_TRY(tslt_progress(at, strings->blob.size, error));
        TSLT_TRY(tslt_window_move(&strings->window, &strings->blob, at, wanted, error));
        strings->window_start = at;
        strings->window_end = at + wanted;
    }
    *out = (const char *)strings->window.data + (at - strings->window_start);
    strings->position += size;
    return TSLT_OK;
}

tslt_status tslt_string_cursor_next(tslt_string_cursor *strings, tslt_error *error) {
    const char *length;
    /* Skips what was not taken of the current string. */
    strings->position += tslt_min(strings->left, strings->blob.size - strings->position);
    TSLT_TRY(advance(strings, sizeof strings->left, &length, error));
    strings->left = tslt_load_u64(length);
    strings->begun++;
    return TSLT_OK;
}

tslt_status tslt_string_cursor_take(tslt_string_cursor *strings, tslt_string *out,
                                    tslt_error *error) {
    out->size = tslt_min(strings->left, STRING_PIECE);
    strings->left -= out->size;
    return advance(strings, out->size, &out->data, error);
}

tslt_status tslt_string_cursor_quote(tslt_string_cursor *strings, uint64_t index, tslt_phrase *out,
                                     tslt_error *error) {
    while (strings->begun <= index)
        TSLT_TRY(tslt_string_cursor_next(strings, error));
    tslt_string start;
    TSLT_TRY(tslt_string_cursor_take(strings, &start, error));
    *out = tslt_quote(start);
    return TSLT_OK;
}
