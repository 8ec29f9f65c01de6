/* The tensors of a checkpoint that equal each other. */
#ifndef TSLT_JOBS_MATCH_TWINS_H
#define TSLT_JOBS_MATCH_TWINS_H

#include "tensor/tensor.h"

/* For each tensor, the index of the first that has its type, shape and values: its own if it has no
 * twin before it, or is not real. Only tensors that start alike are read in full. */
tslt_status tslt_find_twins(tslt_arena *arena, const tslt_tensor *const *tensors, size_t count,
                            size_t **out, tslt_error *error);

#endif
