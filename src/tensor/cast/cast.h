/* Turning runs of elements of one numeric type into another. Buffers hold canonical bytes, start
 * on a byte, may be misaligned, and never overlap. */
#ifndef TSLT_TENSOR_CAST_CAST_H
#define TSLT_TENSOR_CAST_CAST_H

#include "base/arena.h"
#include "tensor/dtype.h"

/* This many elements of any type fill whole bytes, and stay in the first-level cache. */
#define TSLT_BLOCK ((size_t)1024)

/* Rounds once, to nearest even. Returns `count`, or the index of the first element that `to` cannot
 * hold, and then `out` is unfinished. With `saturate`, finite values always fit. */
size_t tslt_cast_elements(tslt_dtype from, const void *in, tslt_dtype to, void *out, size_t count,
                          bool saturate);

/* The type of each half of a complex element; any other type is its own. */
static inline tslt_dtype tslt_dtype_part(tslt_dtype dtype) {
    return dtype == TSLT_COMPLEX64 ? TSLT_FLOAT32 : dtype == TSLT_COMPLEX128 ? TSLT_FLOAT64 : dtype;
}

static inline size_t tslt_dtype_part_count(tslt_dtype dtype) {
    return tslt_dtype_part(dtype) == dtype ? 1 : 2;
}

/* Exact, but for integers past 2^53. A complex element is two doubles, here and below. */
static inline void tslt_to_doubles(tslt_dtype dtype, const void *in, size_t count, double *out) {
    tslt_cast_elements(tslt_dtype_part(dtype), in, TSLT_FLOAT64, out,
                       count * tslt_dtype_part_count(dtype), false);
}

/* False if a value does not fit. */
static inline bool tslt_from_doubles(tslt_dtype dtype, const double *in, size_t count, void *out) {
    count *= tslt_dtype_part_count(dtype);
    return tslt_cast_elements(TSLT_FLOAT64, in, tslt_dtype_part(dtype), out, count, false) == count;
}

/* True if both are integers, both floats or both complex, so that --dtype casts one to the other.
 */
static inline bool tslt_dtypes_are_akin(tslt_dtype a, tslt_dtype b) {
    tslt_kind kind = tslt_dtype_kind(a);
    if (tslt_dtype_is_integer(a))
        return tslt_dtype_is_integer(b);
    return (kind == TSLT_KIND_FLOAT || kind == TSLT_KIND_COMPLEX) && kind == tslt_dtype_kind(b);
}

/* True if `wide` is a wider type of the same family, which has every value of `narrow`. */
static inline bool tslt_dtype_holds_all(tslt_dtype wide, tslt_dtype narrow) {
    if (!tslt_dtypes_are_akin(wide, narrow) || tslt_dtype_bits(wide) <= tslt_dtype_bits(narrow))
        return false;
    if (tslt_dtype_is_integer(wide))
        return tslt_dtype_kind(wide) == TSLT_KIND_SIGNED ||
               tslt_dtype_kind(narrow) == TSLT_KIND_UNSIGNED;
    return wide != TSLT_FLOAT8_E8M0FNU && (narrow != TSLT_FLOAT8_E8M0FNU || wide != TSLT_FLOAT16);
}

/* True if float32 holds every value of the type. */
static inline bool tslt_dtype_fits_float32(tslt_dtype dtype) {
    return tslt_dtype_bits(dtype) <= 16 || dtype == TSLT_FLOAT32;
}

/* What a resolved, dense tensor is the lazy cast of, or NULL. */
const tslt_tensor *tslt_tensor_cast_from(const tslt_tensor *tensor);

/* All elements of a real tensor, checked, as doubles that live in the arena. */
tslt_status tslt_tensor_doubles(tslt_arena *arena, const tslt_tensor *tensor, double **out,
                                tslt_error *error);

/* NaN is not zero, and -0.0 is. */
bool tslt_any_nonzero(tslt_dtype dtype, const void *in, size_t count);

#endif
