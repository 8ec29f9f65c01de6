/* Counting and decoding varints that lie in memory. */
#ifndef TSLT_WIRE_PROTOBUF_VARINT_KERNELS_H
#define TSLT_WIRE_PROTOBUF_VARINT_KERNELS_H

#include "wire/protobuf/varints.h"

/* How many varints end in these bytes. `*open` is the length of the one that is unfinished before
 * and after; it stays at TSLT_PB_MAX_VARINT or more once any is too long. */
size_t tslt_varints_tally(const uint8_t *data, size_t size, unsigned *open);

/* The place after the next `count` ends of varints, or `end`. */
const uint8_t *tslt_varints_skip(const uint8_t *at, const uint8_t *end, size_t count);

typedef struct tslt_varint_cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool has_stray; /* a value was out of range */
    int64_t stray;
} tslt_varint_cursor;

/* Decodes up to `count` values, and returns how many. It stops early at a varint that does not end,
 * and before a stray value, which leaves `at` somewhere after it. */
size_t tslt_varints_decode(tslt_varint_cursor *cursor, const tslt_varint_target *target, void *out,
                           size_t count);

#endif
