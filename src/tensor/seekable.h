/* Cheap access to any part of a tensor that can be read only from its front. */
#ifndef TSLT_TENSOR_SEEKABLE_H
#define TSLT_TENSOR_SEEKABLE_H

#include "tensor/tensor.h"

/* Both take a resolved, dense tensor, and do their work once: the result stays with the tensor. */

/* An equal tensor whose bytes are decoded already, to memory or a temporary file. If the process
 * holds many such copies, it is the tensor itself. */
tslt_status tslt_tensor_seekable(const tslt_tensor *tensor, const tslt_tensor **out,
                                 tslt_error *error);

/* As tslt_tensor_strings. */
tslt_status tslt_tensor_kept_strings(const tslt_tensor *tensor, const tslt_string **out,
                                     tslt_error *error);

#endif
