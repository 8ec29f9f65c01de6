/* Going through the values that tensors store. A sparse tensor's zeros are never visited. */
#ifndef TSLT_TENSOR_VALUES_WALK_H
#define TSLT_TENSOR_VALUES_WALK_H

#include "base/bytes.h"
#include "base/chunks.h"
#include "tensor/cast/cast.h"
#include "tensor/element.h"

typedef struct tslt_walk {
    tslt_arena *arena;
    const tslt_tensor **tensors; /* as tslt_tensor_merged gives them */
    tslt_blob *blobs;            /* their values; empty for strings */
    size_t count;
} tslt_walk;

/* The values of one chunk. */
typedef struct tslt_run {
    const tslt_tensor *tensor;
    size_t index; /* of the tensor */
    size_t chunk; /* its number in the tensor */
    uint64_t first;
    size_t count;
    const uint8_t *data;
} tslt_run;

/* Close it whether or not it opens. */
tslt_status tslt_walk_open(tslt_walk *walk, const tslt_tensor *const *tensors, size_t count,
                           tslt_error *error);
void tslt_walk_close(tslt_walk *walk);

/* Runs on all threads. */
tslt_status tslt_walk_run(const tslt_walk *walk, void (*visit)(void *user, const tslt_run *run),
                          void *user, tslt_error *error);

/* Reads the canonical bytes of strings from front to back. Set `blob`, and close `window`. */
typedef struct tslt_string_cursor {
    tslt_blob blob;
    tslt_window window;
    uint64_t window_start, window_end;
    uint64_t position;
    uint64_t begun; /* how many strings */
    uint64_t left;  /* of the current string */
} tslt_string_cursor;

/* Moves to the next string, and sets `left` to its length. */
tslt_status tslt_string_cursor_next(tslt_string_cursor *strings, tslt_error *error);

/* The current string's next piece, valid until the next call. Equal lengths are cut alike. */
tslt_status tslt_string_cursor_take(tslt_string_cursor *strings, tslt_string *out,
                                    tslt_error *error);

/* String `index`, which must not have been begun, quoted and cut short. */
tslt_status tslt_string_cursor_quote(tslt_string_cursor *strings, uint64_t index, tslt_phrase *out,
                                     tslt_error *error);

#endif
