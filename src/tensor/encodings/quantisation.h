/* Quantising tensors as they are read, and keeping account of what that loses. */
#ifndef TSLT_TENSOR_ENCODINGS_QUANTISATION_H
#define TSLT_TENSOR_ENCODINGS_QUANTISATION_H

#include "tensor/encodings/encoding.h"

/* Sums of squares: of values, and of their errors. */
typedef struct tslt_squares {
    double values, errors;
} tslt_squares;

/* One tensor of a job. Threads add to its sums as they quantise its parts. */
typedef struct tslt_quantised {
    const tslt_tensor *source; /* resolved, dense, and of a float type */
    _Atomic double values, errors;
} tslt_quantised;

/* The account of one --quantize. */
typedef struct tslt_quantisation {
    tslt_arena *arena; /* outlives the writing */
    TSLT_LIST(tslt_quantised *) tensors;
} tslt_quantisation;

/* `source` must live as long as the account. */
tslt_status tslt_quantisation_add(tslt_quantisation *account, const tslt_tensor *source,
                                  tslt_quantised **out, tslt_error *error);

/* Gives `count` elements of the source as float32, and refuses NaN, Inf and what no scale could
 * reach. `first` is the index of the first, and `elements` are their canonical bytes. Raises
 * `*largest` to their largest magnitude. */
tslt_status tslt_quantised_widen(const tslt_quantised *tensor, uint64_t first, const void *elements,
                                 size_t count, float *out, float *largest, tslt_error *error);

/* Compares values with what they have become. `count` is at most a few thousand. */
void tslt_squares_add(tslt_squares *sums, const float *values, const float *restored, size_t count);
void tslt_quantised_add(tslt_quantised *tensor, tslt_squares sums);

/* The tensor whose error is largest beside its values, and that ratio. NULL if there is none. */
const tslt_tensor *tslt_quantisation_worst(const tslt_quantisation *account, double *ratio);

/* A tensor in the account's arena whose blocks are made as they are read. The encoding must suit
 * the source, and have an encoder. */
tslt_status tslt_tensor_encode(tslt_quantisation *account, const tslt_tensor *source,
                               const tslt_encoding *encoding, const tslt_tensor **out,
                               tslt_error *error);

#endif
