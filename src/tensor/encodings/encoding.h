/* Encodings: ways to store float32 values as blocks of small codes with shared scales.
 *
 * An encoded tensor is a dense float32 tensor whose canonical bytes are decoded as they are read,
 * so statistics, comparisons, slices and casts need not know of it. Giving a tensor other content
 * drops its encoding. */
#ifndef TSLT_TENSOR_ENCODINGS_ENCODING_H
#define TSLT_TENSOR_ENCODINGS_ENCODING_H

#include "tensor/tensor.h"

/* The magnitude that an encoder's values must stay below. No block can hold one so large. */
#define TSLT_ENCODABLE_LIMIT 0x1p40f

/* `count` is in blocks, here and in `decode`. The bytes do not depend on the CPU. */
typedef void tslt_encode_fn(const float *values, size_t count, void *blocks);

typedef struct tslt_encoding {
    const char *name; /* "q4_k" */
    unsigned block_elements, block_bytes;
    void (*decode)(const void *blocks, size_t count, void *floats); /* both may be misaligned */
    tslt_encode_fn *encode;                                         /* NULL if it is only read */
    unsigned halves_at, half_count; /* where a block has its float16 scales, side by side */
    bool has_words;                 /* it has other fields that a byte order would change */
    bool (*has_bad_scale)(const uint8_t *block); /* if set, for a scale that is no plain float16 */
} tslt_encoding;

/* The content of an encoded tensor. */
typedef struct tslt_encoded {
    const tslt_encoding *encoding;
    tslt_blob blocks;
} tslt_encoded;

/* For a float32 tensor that has its shape. Checks that rows are whole blocks, and the size. */
tslt_status tslt_tensor_set_encoded(tslt_tensor *tensor, const tslt_encoding *encoding,
                                    tslt_blob blocks, tslt_error *error);

/* NULL for a plain tensor. */
const tslt_encoded *tslt_tensor_encoded(const tslt_tensor *tensor);

/* What results call its type: the encoding's name, or else the element type's. */
static inline const char *tslt_tensor_type_name(const tslt_tensor *tensor) {
    const char *encoding = tslt_tensor_encoding(tensor);
    return encoding ? encoding : tslt_dtype_name(tensor->dtype);
}

/* Makes an encoded tensor plain, with the same values. */
tslt_status tslt_tensor_drop_encoding(tslt_tensor *tensor, tslt_error *error);

/* The blocks that have a scale which is NaN or infinite. */
typedef struct tslt_bad_scales {
    uint64_t count, first;
} tslt_bad_scales;

tslt_status tslt_find_bad_scales(const tslt_encoded *content, tslt_bad_scales *out,
                                 tslt_error *error);

/* Whether the last axis of the tensor is a whole number of blocks. */
static inline bool tslt_encoding_suits(const tslt_encoding *encoding, const tslt_tensor *tensor) {
    return tensor->rank && tensor->shape[tensor->rank - 1] % encoding->block_elements == 0;
}

static inline uint64_t tslt_encoding_size(const tslt_encoding *encoding, uint64_t element_count) {
    return element_count / encoding->block_elements * encoding->block_bytes;
}

#endif
