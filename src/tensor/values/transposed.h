/* A quick test of whether one matrix is another transposed. */
#ifndef TSLT_TENSOR_VALUES_TRANSPOSED_H
#define TSLT_TENSOR_VALUES_TRANSPOSED_H

#include "tensor/tensor.h"

/* True only if `b` has the bits of `a`, transposed. It is also false for matrices that are too
 * small to gain by this or too large to hold at once, so on false compare them in the usual way. */
tslt_status tslt_is_transposed_copy(const tslt_tensor *a, const tslt_tensor *b, bool *out,
                                    tslt_error *error);

#endif
