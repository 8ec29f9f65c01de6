/* Reading a pickle's bytes in order, through a buffer. */
#ifndef TSLT_WIRE_PICKLE_INPUT_H
#define TSLT_WIRE_PICKLE_INPUT_H

#include "base/blob.h"

/* Set `blob` and `origin`, and close `window`. */
typedef struct tslt_pickle_input {
    tslt_blob blob;
    uint64_t origin; /* of the blob in its file */
    tslt_window window;
    const uint8_t *next;
    size_t left;       /* from `next` on */
    uint64_t end;      /* the offset in the blob after those */
    size_t last_asked; /* reads grow, so that a short pickle before much data costs little */
} tslt_pickle_input;

static inline uint64_t tslt_pickle_position(const tslt_pickle_input *input) {
    return input->end - input->left;
}

/* Makes `left` at least `size`, or fails with "truncated". */
tslt_status tslt_pickle_fill(tslt_pickle_input *input, size_t size, tslt_error *error);

/* The next `size` bytes, which are valid until the next call. */
static inline tslt_status tslt_pickle_take(tslt_pickle_input *input, size_t size,
                                           const uint8_t **out, tslt_error *error) {
    if (input->left < size)
        TSLT_TRY(tslt_pickle_fill(input, size, error));
    *out = input->next;
    input->next += size;
    input->left -= size;
    return TSLT_OK;
}

/* The same for a line, without its newline. */
tslt_status tslt_pickle_take_line(tslt_pickle_input *input, tslt_string *out, tslt_error *error);

/* Passes over the next `size` bytes without reading them. */
tslt_status tslt_pickle_skip(tslt_pickle_input *input, uint64_t size, tslt_blob *out,
                             tslt_error *error);

#endif
