/* ND4J's description of an array, which .bin files and SameDiff graphs share. */
#ifndef TSLT_FORMATS_ND4J_ARRAY_H
#define TSLT_FORMATS_ND4J_ARRAY_H

#include "tensor/tensor.h"

#define TSLT_ND4J_DTYPES                                                                           \
    (TSLT_BIT(TSLT_BOOL) | TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES | TSLT_BIT(TSLT_BFLOAT16))

typedef struct tslt_nd4j_type {
    tslt_dtype dtype;
    const char *name; /* of the Java constant */
    int8_t code;      /* the DType of a graph */
    int64_t flags;    /* in shape info */
} tslt_nd4j_type;

/* Each gives NULL if there is no such type. */
const tslt_nd4j_type *tslt_nd4j_type_of(tslt_dtype dtype);
const tslt_nd4j_type *tslt_nd4j_type_named(tslt_string name);
const tslt_nd4j_type *tslt_nd4j_type_coded(int64_t code);
const tslt_nd4j_type *tslt_nd4j_type_flagged(int64_t flags);

#define TSLT_ND4J_MAX_INFO (2 * TSLT_MAX_RANK + 4)

/* The rank, the dimensions, the strides in elements, flags, an element-wise stride, and an order.
 */
typedef struct tslt_shape_info {
    int64_t values[TSLT_ND4J_MAX_INFO];
    size_t count;
} tslt_shape_info;

/* Fails unless `count` values could be shape info. */
tslt_status tslt_shape_info_admit(uint64_t count, tslt_error *error);

static inline int64_t tslt_shape_info_flags(const tslt_shape_info *info) {
    return info->values[info->count - 3];
}

bool tslt_shape_info_is_empty(const tslt_shape_info *info);

/* The shape info and the little-endian bytes with which to store a resolved tensor. It keeps the
 * order of `replaced`, the array whose place it takes, if that is given and has its shape: ND4J
 * lays out updater state in a weight's own order. Refuses more elements than a Java array holds. */
tslt_status tslt_nd4j_arrange(tslt_arena *arena, const tslt_tensor *tensor,
                              const tslt_shape_info *replaced, tslt_shape_info *info,
                              tslt_blob *bytes, tslt_error *error);

/* ND4J 1.0.0-M2.1 takes any array of these types in a graph for little-endian and row-major. */
#define TSLT_ND4J_COPIED_RAW                                                                       \
    (TSLT_BIT(TSLT_BFLOAT16) | TSLT_BIT(TSLT_UINT16) | TSLT_BIT(TSLT_UINT8))

tslt_status tslt_nd4j_set_shape(tslt_tensor *tensor, tslt_dtype dtype, const tslt_shape_info *info,
                                tslt_error *error);

/* These two follow tslt_nd4j_set_shape. */
bool tslt_nd4j_is_row_major(const tslt_tensor *tensor, const tslt_shape_info *info);
tslt_status tslt_nd4j_set_numbers(tslt_tensor *tensor, const tslt_shape_info *info, tslt_blob blob,
                                  bool big_endian, tslt_error *error);

#endif
