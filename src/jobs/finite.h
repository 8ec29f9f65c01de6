/* verify --finite. */
#ifndef TSLT_JOBS_FINITE_H
#define TSLT_JOBS_FINITE_H

#include "base/findings.h"
#include "tensor/tensor.h"

/* Reports the weights and the state among these readable tensors that hold a NaN or an Inf.
 * The list is used as scratch. */
tslt_status tslt_find_not_finite(const tslt_tensor **tensors, size_t count, tslt_findings *findings,
                                 tslt_error *error);

#endif
