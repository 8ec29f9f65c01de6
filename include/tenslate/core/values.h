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

/* The numbers are those of the finite elements, and NaN if there is none. A complex element counts
 * as its magnitude, and strings have none. A sparse tensor's zeros count too. */
typedef struct tslt_statistics {
    uint64_t count; /* as tslt_tensor_count */
    uint64_t zeros, nans, infinities;
    double minimum, maximum, mean;
    double deviation;                        /* of the population, as numpy.std */
    char minimum_text[32], maximum_text[32]; /* exact for 64-bit integers too */
} tslt_statistics;

/* Fills `out[i]` for each tensor in one pass. The bits do not depend on the threads or the CPU. */
TSLT_API tslt_status tslt_tensor_statistics(const tslt_tensor *const *tensors, size_t count,
                                            tslt_statistics *out, tslt_error *error);

/* The values as text that is safe on a terminal: nested and elided as NumPy prints them, or for a
 * sparse tensor one entry on each line. It reads only what it prints. Pass it to tslt_free. */
TSLT_API tslt_status tslt_tensor_text(const tslt_tensor *tensor, char **out, tslt_error *error);

#endif
