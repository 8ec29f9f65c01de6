/* Comparing values, by the rules in diff.h. */
#ifndef TSLT_TENSOR_VALUES_COMPARE_H
#define TSLT_TENSOR_VALUES_COMPARE_H

#include "tensor/values/walk.h"

typedef struct tslt_tolerance {
    double absolute, relative;
} tslt_tolerance;

typedef struct tslt_mismatch {
    uint64_t count;
    double max_abs, max_rel;
    uint64_t at;    /* the first element with the error max_abs */
    double squares; /* the sum of the squared distances, within the tolerance or not */
} tslt_mismatch;

typedef struct tslt_comparison {
    const tslt_tensor *sides[2]; /* of one shape, and both strings or both not */
    tslt_mismatch mismatch;
    /* Where elements differ: the coordinates of the worst, and each side's value there. */
    const int64_t *place;
    tslt_string texts[2];
} tslt_comparison;

/* Fills in comparisons that are zero but for their sides, on all threads and in constant memory. */
tslt_status tslt_tensors_compare(tslt_arena *arena, tslt_comparison *comparisons, size_t count,
                                 tslt_tolerance tolerance, tslt_error *error);

bool tslt_shapes_are_same(const tslt_tensor *a, const tslt_tensor *b);

/* Whether two tensors have one shape and equal values. It stops early if their starts differ. */
tslt_status tslt_tensors_are_equal(const tslt_tensor *a, const tslt_tensor *b, bool *out,
                                   tslt_error *error);

/* Tensors of one type and shape with equal values get the same number, whatever their layouts. */
tslt_status tslt_tensors_fingerprint(const tslt_tensor *const *tensors, size_t count, uint64_t *out,
                                     tslt_error *error);

/* The parts of tslt_tensors_compare. */

/* `at` counts from the start of these elements. */
tslt_mismatch tslt_elements_compare(const tslt_dtype dtypes[2], const uint8_t *const elements[2],
                                    size_t count, tslt_tolerance tolerance);

/* True if the worst element is now that of `part`. */
bool tslt_mismatch_add(tslt_mismatch *total, tslt_mismatch part);

/* For two sparse tensors, which stay sparse. Of the comparison it sets `mismatch`. */
tslt_status tslt_sparse_compare(tslt_comparison *comparison, tslt_tolerance tolerance,
                                int64_t *place, tslt_phrase texts[2], tslt_error *error);

#endif
