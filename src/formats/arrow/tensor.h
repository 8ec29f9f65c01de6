/* The format arrow-tensor: Tensor and SparseTensor messages, end to end. */
#ifndef TSLT_FORMATS_ARROW_TENSOR_H
#define TSLT_FORMATS_ARROW_TENSOR_H

#include "formats/arrow/message.h"

/* In a message's custom_metadata. Every other key there is the user's. */
#define TSLT_KEY_NAME "tenslate:name"

/* A tensor's `state` is its frame, and the file's that of the end-of-stream marker, if any. */

/* The `load` of a sparse tensor. */
tslt_status tslt_arrow_sparse_load(tslt_tensor *tensor, tslt_error *error);

/* Whether the buffer lengths count elements, as Arrow C++ has it, or bytes, as the format says. */
bool tslt_arrow_csf_counts_elements(const tslt_arrow_sparse_tensor *header);

/* The largest length that Arrow C++ allows an array of this index type to have. */
static inline uint64_t tslt_arrow_index_limit(tslt_dtype dtype) {
    bool is_signed = tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED;
    return dtype == TSLT_UINT64 ? 0 : (UINT64_C(1) << (tslt_dtype_bits(dtype) - is_signed)) - 1;
}

tslt_status tslt_arrow_tensor_verify(const tslt_file *file, tslt_findings *findings,
                                     tslt_error *error);
tslt_status tslt_arrow_tensor_write(const tslt_contents *contents, const tslt_options *options,
                                    tslt_output *output, tslt_error *error);

#endif
