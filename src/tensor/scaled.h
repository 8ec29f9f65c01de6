/* A tensor multiplied by a smaller one of scales, each of which serves a block of it. */
#ifndef TSLT_TENSOR_SCALED_H
#define TSLT_TENSOR_SCALED_H

#include "tensor/tensor.h"

/* A lazy float32 tensor in `arena`, which must keep both of the others alive. `blocks` has a
 * block's length along each axis of `values`, whose elements are whole bytes. The last block of an
 * axis may be short, and the scales are in the row-major order of the blocks. */
tslt_status tslt_tensor_scaled(tslt_arena *arena, const tslt_tensor *values,
                               const tslt_tensor *scales, const uint64_t *blocks,
                               const tslt_tensor **out, tslt_error *error);

#endif
