/* Single elements, and their places, in words. */
#ifndef TSLT_TENSOR_ELEMENT_H
#define TSLT_TENSOR_ELEMENT_H

#include "base/text.h"
#include "tensor/tensor.h"

/* Element `index` of the canonical bytes of a numeric type. float32 and float64 get the shortest
 * digits that read back exactly, and smaller floats six. */
tslt_phrase tslt_element_text(tslt_dtype dtype, const void *elements, size_t index);

/* The coordinates of the element at `index` in row-major order. */
void tslt_element_place(const tslt_tensor *tensor, uint64_t index, int64_t *coordinates);

#endif
