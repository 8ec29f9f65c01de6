/* Row-major, little-endian bytes from elements stored in any other way. */
#ifndef TSLT_TENSOR_STRIDED_H
#define TSLT_TENSOR_STRIDED_H

#include "tensor/tensor.h"

/* Fills in the byte strides of a contiguous array, whose shape has been checked. */
void tslt_strides_row_major(const int64_t *shape, size_t rank, size_t width, int64_t *out);
void tslt_strides_column_major(const int64_t *shape, size_t rank, size_t width, int64_t *out);

/* How far elements reach below and above the first one's start. False on overflow. */
bool tslt_strides_reach(const int64_t *shape, const int64_t *strides, size_t rank, size_t width,
                        int64_t *below, int64_t *above);

/* `bytes`, which have the tensor's type and count, in the other byte order. */
tslt_status tslt_tensor_swapped_bytes(tslt_arena *arena, const tslt_tensor *tensor, tslt_blob bytes,
                                      tslt_blob *out, tslt_error *error);

#endif
