/* Arrow's bitmaps: one bit for each boolean or validity flag, lowest bit first. */
#ifndef TSLT_FORMATS_ARROW_BITMAP_H
#define TSLT_FORMATS_ARROW_BITMAP_H

#include "base/blob.h"

/* Both are lazy. The first gives one byte for each of `count` bits. */
tslt_status tslt_bitmap_expand(tslt_arena *arena, tslt_blob bitmap, uint64_t count, tslt_blob *out,
                               tslt_error *error);
tslt_status tslt_bitmap_pack(tslt_arena *arena, tslt_blob booleans, tslt_blob *out,
                             tslt_error *error);

/* The first zero among the bits from `start` up to `end`, or else `end`. */
tslt_status tslt_bitmap_find_zero(const tslt_blob *bitmap, uint64_t start, uint64_t end,
                                  uint64_t *out, tslt_error *error);

#endif
