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

/* The same for value `index` of those that a resolved tensor stores, dense or sparse. */
void tslt_stored_place(const tslt_tensor *tensor, uint64_t index, int64_t *coordinates);

static inline uint64_t tslt_stored_count(const tslt_tensor *tensor) {
    return tensor->sparse ? tensor->sparse->nnz : tensor->count;
}

static inline tslt_blob tslt_stored_values(const tslt_tensor *tensor) {
    const tslt_sparse *sparse = tensor->sparse;
    return sparse ? tslt_blob_of_memory(sparse->values, sparse->values_size) : tensor->bytes;
}

/* The tensor resolved, and if sparse, sorted and without duplicates. It lives as long as both the
 * tensor and the arena. */
tslt_status tslt_tensor_merged(tslt_arena *arena, const tslt_tensor *tensor,
                               const tslt_tensor **out, tslt_error *error);

#endif
