#ifndef TSLT_TENSOR_SPARSE_SELECT_H
#define TSLT_TENSOR_SPARSE_SELECT_H

#include "tensor/tensor.h"

/* Axis `parent_axis` of a slice's or a transpose's parent, walked as `range` says. */
typedef struct tslt_axis_walk {
    size_t parent_axis;
    tslt_range range;
} tslt_axis_walk;

/* Gives a tensor that has its shape the entries that `walks`, one for each axis of the resolved
 * sparse `parent`, reach. They are canonical, and their axes are stored in the parent's order. */
tslt_status tslt_sparse_select(tslt_tensor *tensor, const tslt_tensor *parent,
                               const tslt_axis_walk *walks, tslt_error *error);

#endif
