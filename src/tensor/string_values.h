/* The elements of string tensors. */
#ifndef TSLT_TENSOR_STRING_VALUES_H
#define TSLT_TENSOR_STRING_VALUES_H

#include "base/buffer.h"
#include "tensor/tensor.h"

/* The element at `*at` in canonical bytes whose framing is sound. It moves `*at` past it. */
static inline tslt_string tslt_strings_next(const uint8_t **at) {
    tslt_string text = {(const char *)*at + 8, tslt_load_u64(*at)};
    *at += 8 + text.size;
    return text;
}

static inline void tslt_strings_append(tslt_buffer *canonical, tslt_string text) {
    tslt_buffer_append(canonical, &text.size, 8);
    tslt_buffer_append(canonical, text.data, text.size);
}

void tslt_strings_copy_part(tslt_string text, uint64_t start, uint64_t first, uint64_t last,
                            uint8_t *out);

/* `out` stands for the canonical bytes from `first` to `last`, and gets what it shares with those
 * of `text`, which begin at `start`. */
static inline void tslt_strings_copy(tslt_string text, uint64_t start, uint64_t first,
                                     uint64_t last, uint8_t *out) {
    if (start < first || start + 8 + text.size > last) {
        tslt_strings_copy_part(text, start, first, last, out);
        return;
    }
    tslt_store_u64(out + (start - first), text.size);
    tslt_copy(out + (start - first) + 8, text.data, text.size);
}

/* Checks that `size` bytes are the canonical form of exactly `count` strings. */
tslt_status tslt_strings_check(const uint8_t *data, uint64_t size, uint64_t count,
                               tslt_error *error);

/* Makes the buffer, which it takes over, the tensor's canonical bytes. */
tslt_status tslt_tensor_set_strings(tslt_tensor *tensor, tslt_buffer *canonical, tslt_error *error);

/* All elements of a string tensor, valid while both the tensor and the arena are. */
tslt_status tslt_tensor_strings(tslt_arena *arena, const tslt_tensor *tensor,
                                const tslt_string **out, tslt_error *error);

#endif
