/* Sets and sizes of element types. */
#ifndef TSLT_TENSOR_DTYPE_H
#define TSLT_TENSOR_DTYPE_H

#include "tenslate/core/tensor.h"

/* A set of types or of layouts is a mask of these. */
#define TSLT_BIT(member) ((uint64_t)1 << (member))

typedef uint64_t tslt_dtype_set;
_Static_assert(TSLT_DTYPE_COUNT < 64, "a set has a bit for each type");

#define TSLT_ALL_DTYPES (TSLT_BIT(TSLT_DTYPE_COUNT) - 2)
#define TSLT_INTEGER_DTYPES /* of 8 bits or more */                                                \
    (TSLT_BIT(TSLT_INT8) | TSLT_BIT(TSLT_INT16) | TSLT_BIT(TSLT_INT32) | TSLT_BIT(TSLT_INT64) |    \
     TSLT_BIT(TSLT_UINT8) | TSLT_BIT(TSLT_UINT16) | TSLT_BIT(TSLT_UINT32) | TSLT_BIT(TSLT_UINT64))
#define TSLT_IEEE_DTYPES (TSLT_BIT(TSLT_FLOAT16) | TSLT_BIT(TSLT_FLOAT32) | TSLT_BIT(TSLT_FLOAT64))
#define TSLT_COMPLEX_DTYPES (TSLT_BIT(TSLT_COMPLEX64) | TSLT_BIT(TSLT_COMPLEX128))

/* Bytes in an element: 0 for strings and for types under 8 bits. */
static inline size_t tslt_dtype_width(tslt_dtype dtype) {
    return tslt_dtype_bits(dtype) / 8;
}

static inline bool tslt_dtype_is_integer(tslt_dtype dtype) {
    tslt_kind kind = tslt_dtype_kind(dtype);
    return kind == TSLT_KIND_SIGNED || kind == TSLT_KIND_UNSIGNED;
}

/* The canonical bytes of `count` elements, or UINT64_MAX if that is 2^63 or more. */
uint64_t tslt_dtype_size(tslt_dtype dtype, uint64_t count);

/* The index of `name` among `names`, or an error that lists them. `what` reads "a layout". */
tslt_status tslt_choose_name(const char *name, const char *what, const char *const *names,
                             unsigned count, unsigned *out, tslt_error *error);

#endif
