/* Sparse tensors, as formats build and write them.
 *
 * CSR and CSC have rank 2, CSF rank 1 or more, and COO any rank. A writer that needs sorted entries
 * without duplicates calls tslt_tensor_to_layout, which costs nothing if they are so already. */
#ifndef TSLT_TENSOR_SPARSE_SPARSE_H
#define TSLT_TENSOR_SPARSE_SPARSE_H

#include "base/bytes.h"
#include "tensor/tensor.h"

/* Gives a tensor that has its shape sparse content; readers usually call it from `load`. The
 * descriptor is copied, and the arrays are borrowed. Every count, bound, indptr and the axis order
 * (NULL for 0, 1, ...) is checked, with the codes sparse_shape, sparse_count, sparse_range,
 * sparse_indptr, sparse_axis_order, sparse_index_type and size_mismatch. It finds `canonical`, and
 * sets `layout`, `nnz`, `sparse` and `bytes`, which densifies any range in bounded memory. */
tslt_status tslt_tensor_set_sparse(tslt_tensor *tensor, const tslt_sparse *sparse,
                                   tslt_error *error);

/* How many arrays a layout has at a rank. */
static inline size_t tslt_sparse_indices_count(tslt_layout layout, size_t rank) {
    return layout == TSLT_CSR || layout == TSLT_CSC ? 1 : rank;
}

static inline size_t tslt_sparse_indptr_count(tslt_layout layout, size_t rank) {
    return layout == TSLT_COO ? 0 : rank - 1;
}

static inline bool tslt_layout_suits(tslt_layout layout, size_t rank) {
    return layout == TSLT_CSR || layout == TSLT_CSC ? rank == 2 : layout != TSLT_CSF || rank > 0;
}

/* Does once, on all threads, the sorting that reading the tensor's `bytes` needs. */
tslt_status tslt_sparse_prepare_bytes(const tslt_tensor *tensor, tslt_error *error);

/* Whether a blob is all of a sparse tensor's `bytes`. If so, tslt_sparse_scatter copies it to
 * memory that is zero already, and touches only what the entries need. */
bool tslt_blob_is_densified(const tslt_blob *blob);
tslt_status tslt_sparse_scatter(const tslt_blob *densified, void *zeros, tslt_error *error);

/* The entries that a dense tensor would store if it were sparse. It is streamed. */
tslt_status tslt_tensor_count_nonzero(const tslt_tensor *tensor, uint64_t *out, tslt_error *error);

/* Integers that lie side by side. */
static inline tslt_index tslt_index_of(const void *data, tslt_dtype dtype, uint64_t count) {
    return (tslt_index){data, dtype, count, (int64_t)tslt_dtype_width(dtype)};
}

/* Widens `count` integers from `first` on. A negative one comes out as 2^63 or more. */
void tslt_index_load(const tslt_index *index, uint64_t first, size_t count, uint64_t *out);

uint64_t tslt_index_at(const tslt_index *index, uint64_t at);

/* int32 if it holds `largest`, and otherwise int64. */
static inline tslt_dtype tslt_index_dtype_for(uint64_t largest) {
    return largest <= INT32_MAX ? TSLT_INT32 : TSLT_INT64;
}

/* The same for all arrays of a tensor with `nnz` entries, as SciPy chooses. */
tslt_dtype tslt_index_dtype_of(const tslt_tensor *tensor, uint64_t nnz);

/* An array that lives as long as the arena; refused if the machine is too small for it. */
tslt_status tslt_sparse_allocate(tslt_arena *arena, uint64_t count, size_t width, void **out,
                                 tslt_error *error);

/* `count` checked indices of one length as a row-major [length, count] array of `dtype`, which must
 * hold their values. Pass 1 for a plain array. The blob is a view where it can be, and otherwise
 * lazy; it borrows the arrays, but not the descriptors. */
tslt_status tslt_index_blob(tslt_arena *arena, const tslt_index *indices, size_t count,
                            tslt_dtype dtype, tslt_blob *out, tslt_error *error);

/* The row-major position of each entry of a resolved sparse tensor, as int64 in stored order. It is
 * lazy, and refused if the tensor has 2^63 elements or more. */
tslt_status tslt_sparse_positions_blob(tslt_arena *arena, const tslt_tensor *tensor, tslt_blob *out,
                                       tslt_error *error);

/* The reverse, for a tensor that has its shape: checks `linear` positions (sparse_range) and
 * fills `indices`, one for each axis, with arrays that live in the tensor's arena. */
tslt_status tslt_sparse_unravel(tslt_tensor *tensor, const tslt_index *linear, tslt_index *indices,
                                tslt_error *error);

#endif
