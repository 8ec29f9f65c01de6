/* Sparse tensors and changes of layout. */
#ifndef TENSLATE_CORE_SPARSE_H
#define TENSLATE_CORE_SPARSE_H

#include "tenslate/core/tensor.h"

/* Little-endian integers of 8 to 64 bits, signed or not. They may be misaligned. */
typedef struct tslt_index {
    const void *data;
    tslt_dtype dtype;
    uint64_t count;
    int64_t stride; /* bytes from one to the next */
} tslt_index;

typedef enum tslt_duplicates {
    TSLT_DUPLICATES_SUM, /* in stored order, as SciPy does */
    TSLT_DUPLICATES_LAST /* as Arrow and ONNX Runtime do */
} tslt_duplicates;

/* The arrays of a sparse tensor.
 *   COO       `rank` indices, one for each axis
 *   CSR, CSC  one indptr, one indices
 *   CSF       `rank - 1` indptr and `rank` indices; level k holds axis `axis_order[k]` */
typedef struct tslt_sparse {
    tslt_layout layout;
    uint64_t nnz;
    const void *values; /* the canonical bytes of `nnz` elements */
    uint64_t values_size;
    const tslt_index *indices;
    const tslt_index *indptr;
    const size_t *axis_order;
    tslt_duplicates duplicates;
    bool canonical; /* sorted, without duplicates; found by the library, never trusted */
} tslt_sparse;

/* The arrays as stored, with every index checked. They live as long as the tensor. */
TSLT_API tslt_status tslt_tensor_sparse(const tslt_tensor *tensor, const tslt_sparse **out,
                                        tslt_error *error);

/* Fails with "sparse_sum" if integer duplicates have a sum that their type cannot hold. Call it
 * before handing the stored arrays to code that would let the sum wrap around. */
TSLT_API tslt_status tslt_tensor_check_sums(const tslt_tensor *tensor, tslt_error *error);

/* A nameless copy of a sparse tensor, whose arrays nothing else sees and which is free of its file.
 * Once you ask it for nothing more, you may write to them until you release it. */
TSLT_API tslt_status tslt_tensor_copy_sparse(const tslt_tensor *tensor, tslt_tensor **out,
                                             tslt_error *error);

/* Checks the caller's arrays and makes a tensor of them without copying. `release(owner)`, if
 * given, is called once they are no longer needed, also when this call fails. */
TSLT_API tslt_status tslt_tensor_wrap_sparse(tslt_dtype dtype, size_t rank, const int64_t *shape,
                                             const tslt_sparse *sparse, tslt_release_fn release,
                                             void *owner, tslt_tensor **out, tslt_error *error);

/* The same values in another layout; a sparse result is canonical. `axis_order` is for CSF, and
 * may be NULL. */
TSLT_API tslt_status tslt_tensor_to_layout(const tslt_tensor *tensor, tslt_layout layout,
                                           const size_t *axis_order, tslt_tensor **out,
                                           tslt_error *error);

#endif
