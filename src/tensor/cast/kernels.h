/* The steps of a cast. Each takes at most TSLT_BLOCK elements; a type under 8 bits takes a byte for
 * each. A step that can fail returns as tslt_cast_elements does. */
#ifndef TSLT_TENSOR_CAST_KERNELS_H
#define TSLT_TENSOR_CAST_KERNELS_H

#include "base/bytes.h"
#include "base/cpu.h"
#include "tensor/cast/cast.h"

/* Expects `in`, `out` and `count` in scope. Sets each element of `out` to `result`, an expression
 * of the element `x` of `in`. */
#define TSLT_MAP(in_type, out_type, result)                                                        \
    for (size_t i = 0; i < count; i++) {                                                           \
        in_type x;                                                                                 \
        memcpy(&x, (const char *)in + i * sizeof x, sizeof x);                                     \
        out_type y = (out_type)(result);                                                           \
        memcpy((char *)out + i * sizeof y, &y, sizeof y);                                          \
    }

/* Between float32 and the float types of 16 bits or fewer. */
void tslt_small_floats_widen(tslt_dtype from, const void *in, size_t count, void *out);
size_t tslt_small_floats_narrow(tslt_dtype to, const void *in, size_t count, bool saturate,
                                void *out);

/* Makes int8 of the low `bits` of each byte. */
void tslt_integers_extend(uint8_t *bytes, size_t count, unsigned bits);
/* `from` is bool or an integer type of whole bytes, and `to` any integer type. */
size_t tslt_integers_cast(tslt_dtype from, const void *in, tslt_dtype to, void *out, size_t count,
                          bool saturate);
size_t tslt_integers_round(const void *doubles, tslt_dtype to, void *out, size_t count,
                           bool saturate);

#endif
