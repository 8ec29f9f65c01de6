/* Lazy tensors made of others, in an arena that the others outlive. The parts are dense, and their
 * elements are whole bytes. */
#ifndef TSLT_TENSOR_CONCATENATE_H
#define TSLT_TENSOR_CONCATENATE_H

#include "tensor/tensor.h"

/* One or more parts of one type, end to end along `axis`. It has the checks of them all. */
tslt_status tslt_tensor_concatenate(tslt_arena *arena, const tslt_tensor *const *parts,
                                    size_t count, size_t axis, const tslt_tensor **out,
                                    tslt_error *error);

#endif
