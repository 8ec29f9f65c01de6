/* A stable radix sort: one partition into buckets that fit the cache, then passes inside each. */
#ifndef TSLT_TENSOR_SPARSE_SORT_H
#define TSLT_TENSOR_SPARSE_SORT_H

#include "tensor/sparse/kernels.h"

/* Sorted items. Equal keys share a bucket. The receiver may change the arrays. */
typedef struct tslt_bucket {
    uint64_t first; /* its place among all items */
    size_t count;
    uint64_t *keys;
    void *payloads;
} tslt_bucket;

typedef struct tslt_sort_plan {
    uint64_t count;
    unsigned key_bits;
    unsigned ordered_bits; /* low bits that are in order wherever the others are equal */
    const void *payloads;
    size_t payload_width; /* 1, 2, 4, 8 or 16 */
    size_t threads;
    /* Gives at most TSLT_BLOCK keys. Bits below `lowest_bit` may be left out. */
    void (*load_keys)(void *user, uint64_t first, size_t count, unsigned lowest_bit, uint64_t *out);
    /* Gets each bucket in a turn task, once all keys and payloads have been read. */
    tslt_status (*receive)(void *user, const tslt_bucket *bucket, tslt_turn *turn,
                           tslt_error *error);
    void *user;
} tslt_sort_plan;

tslt_status tslt_sort(const tslt_sort_plan *plan, tslt_error *error);

/* The bits needed to write `value`. */
static inline unsigned tslt_bit_length(uint64_t value) {
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

#endif
