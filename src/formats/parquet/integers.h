/* Parquet's two encodings of integers. A call that gives false has met damaged or missing bytes. */
#ifndef TSLT_FORMATS_PARQUET_INTEGERS_H
#define TSLT_FORMATS_PARQUET_INTEGERS_H

#include "base/bytes.h"
#include "base/error.h"

#define TSLT_LONGEST_CYCLE 256

/* ---- Runs of one value, and bit-packed groups: levels, dictionary indices and booleans */

typedef struct tslt_rle {
    const uint8_t *at, *end; /* the runs not yet begun */
    unsigned width;          /* in bits, at most 32 */
    uint64_t left;           /* of the run in hand */
    uint32_t value;          /* if it repeats one */
    const uint8_t *packed;   /* otherwise */
    uint64_t bit;
    unsigned per_word; /* the packed values that one load gives */
    uint64_t ones;     /* so many values of 1 */
} tslt_rle;

tslt_rle tslt_rle_start(tslt_string bytes, unsigned width);

bool tslt_rle_read(tslt_rle *rle, size_t count, uint32_t *out);
bool tslt_rle_next(tslt_rle *rle, uint32_t *out);

/* Takes up to `most` more that equal `value`, and gives how many. */
uint64_t tslt_rle_take_like(tslt_rle *rle, uint32_t value, uint64_t most);

/* Values of up to 8 bits that repeat after `period`, packed for comparing with runs. */
typedef struct tslt_rle_cycle {
    unsigned period;
    uint8_t packed[TSLT_LONGEST_CYCLE + 2 * sizeof(uint64_t)];
} tslt_rle_cycle;

void tslt_rle_cycle_set(tslt_rle_cycle *cycle, unsigned width, const uint8_t *values,
                        unsigned period);
/* Takes up to `most` values that equal those of the cycle from `phase` on, and gives how many. */
uint64_t tslt_rle_take_cycle(tslt_rle *rle, const tslt_rle_cycle *cycle, unsigned phase,
                             uint64_t most);

/* ---- DELTA_BINARY_PACKED */

typedef struct tslt_delta {
    const uint8_t *at, *end; /* after the miniblock in hand */
    uint64_t miniblock_size, miniblock_count;
    uint64_t left; /* of all the values */
    uint64_t value;
    bool has_begun;
    uint64_t least;
    const uint8_t *widths; /* of the block's miniblocks that are left */
    uint64_t widths_left;
    const uint8_t *packed;
    unsigned width;
    uint64_t index; /* in the miniblock */
} tslt_delta;

bool tslt_delta_start(tslt_delta *delta, tslt_string bytes);

/* Sums wrap, so the low bytes of each are right for a narrower type too. */
bool tslt_delta_read(tslt_delta *delta, size_t count, uint64_t *out);

/* What follows a stream that has just been started. */
bool tslt_delta_rest(tslt_delta delta, tslt_string *out);

#endif
