/* Histograms, beside the statistics of values.h. */
#ifndef TSLT_TENSOR_VALUES_STATISTICS_H
#define TSLT_TENSOR_VALUES_STATISTICS_H

#include "tenslate/core/values.h"

#include <stdatomic.h>

#define TSLT_BINS 32

/* Equal bins from the minimum to the maximum. A sparse tensor's zeros are left out. */
typedef struct tslt_histogram {
    atomic_uint_least64_t bins[TSLT_BINS];
} tslt_histogram;

/* `statistics` are those of the tensors, and `out` is zeroed. */
tslt_status tslt_tensor_histograms(const tslt_tensor *const *tensors,
                                   const tslt_statistics *statistics, size_t count,
                                   tslt_histogram *out, tslt_error *error);

#endif
