/* Work on a tensor's values: casts, bit packing, statistics and printing. */
#ifndef TENSLATE_CORE_VALUES_H
#define TENSLATE_CORE_VALUES_H

#include "tenslate/core/tensor.h"

/* A lazy tensor of another type in the same layout, rounded once, to nearest even. Reading it fails
 * if a finite value does not fit (unless `saturate`), if the type lacks a NaN or Inf that occurs,
 * or if values that are not all zero would become so. */
TSLT_API tslt_status tslt_tensor_cast(const tslt_tensor *tensor, tslt_dtype dtype, bool saturate,
                                      tslt_tensor **out, tslt_error *error);

/* Between packed elements of 2, 4 or 6 bits and one element in the low bits of each byte. */
TSLT_API void tslt_bits_pack(const void *bytes, uint64_t count, unsigned bits, void *packed);
TSLT_API void tslt_bits_unpack(const void *packed, uint64_t count, unsigned bits, void *bytes);

#endif
