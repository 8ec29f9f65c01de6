/* The real values of a quantised tensor: (code - zero point) * scale, as float32. */
#ifndef TSLT_FORMATS_TORCH_QUANTISED_H
#define TSLT_FORMATS_TORCH_QUANTISED_H

#include "tensor/tensor.h"

typedef struct tslt_torch_quantised {
    const tslt_tensor *codes, *scales, *zero_points;
    bool is_per_channel;
    int64_t axis;
} tslt_torch_quantised;

/* For a tensor that has the shape of the codes. It reads nothing yet. */
tslt_status tslt_torch_set_quantised(tslt_tensor *tensor, const tslt_torch_quantised *parts,
                                     tslt_error *error);

#endif
