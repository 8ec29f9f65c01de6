/* The public ways to a sparse tensor and to another layout. */
#include "base/chunks.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "tensor/sparse/kernels.h"

tslt_status tslt_tensor_sparse(const tslt_tensor *tensor, const tslt_sparse **out,
                               tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    if (!tensor->sparse)
        return tslt_in_tensor(tslt_fail_argument(error, "the tensor is dense"), tensor, error);
    *out = tensor->sparse;
    return TSLT_OK;
}

/* If even all the values together fit, nothing need be sorted. */
static bool any_sum_fits(tslt_dtype dtype, const tslt_sparse *sparse) {
    if (!tslt_dtype_width(dtype))
        return false;
    bool is_signed = tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED;
    tslt_index values = tslt_index_of(sparse->values, dtype, sparse->nnz);
    uint64_t block[TSLT_BLOCK];
    unsigned __int128 total = 0;
    for (uint64_t first = 0; first < sparse->nnz; first += TSLT_BLOCK) {
        size_t count = tslt_min(TSLT_BLOCK, sparse->nnz - first);
        tslt_index_load(&values, first, count, block);
        for (size_t i = 0; i < count; i++)
            total += is_signed && block[i] > INT64_MAX ? -block[i] : block[i];
    }
    return !(total >> (tslt_dtype_bits(dtype) - is_signed));
}

tslt_status tslt_tensor_check_sums(const tslt_tensor *tensor, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    const tslt_sparse *sparse = tensor->sparse;
    if (!sparse || sparse->canonical || sparse->duplicates != TSLT_DUPLICATES_SUM ||
        !tslt_dtype_is_integer(tensor->dtype) || any_sum_fits(tensor->dtype, sparse))
        return TSLT_OK;
    tslt_tensor *summed;
    TSLT_TRY(tslt_tensor_to_layout(tensor, tensor->layout, NULL, &summed, error));
    tslt_tensor_release(summed);
    return TSLT_OK;
}

tslt_status tslt_tensor_wrap_sparse(tslt_dtype dtype, size_t rank, const int64_t *shape,
                                    const tslt_sparse *sparse, tslt_release_fn release, void *owner,
                                    tslt_tensor **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_tensor *tensor;
    TSLT_TRY(tslt_tensor_new_owning(release, owner, &tensor, error));
    tensor->layout = sparse->layout;
    tslt_status status = tslt_tensor_set_shape(tensor, dtype, rank, shape, error);
    if (status == TSLT_OK)
        status = tslt_tensor_set_sparse(tensor, sparse, error);
    return tslt_tensor_deliver(tensor, status, out, error);
}

/* Gives each of `count` arrays a blob of its content, and points it at new memory. */
static tslt_status move_indices(tslt_tensor *copy, uint64_t nnz, tslt_index *indices, size_t count,
                                tslt_blob *blobs, void **buffers, tslt_error *error) {
    tslt_dtype dtype = tslt_index_dtype_of(copy, nnz);
    for (size_t i = 0; i < count; i++) {
        /* An index that is int64 already stays so, as it would in SciPy. */
        tslt_dtype own = tslt_dtype_width(indices[i].dtype) == 8 ? TSLT_INT64 : dtype;
        TSLT_TRY(tslt_index_blob(copy->arena, &indices[i], 1, own, &blobs[i], error));
        TSLT_TRY(tslt_sparse_allocate(copy->arena, blobs[i].size, 1, &buffers[i], error));
        indices[i] = tslt_index_of(buffers[i], own, indices[i].count);
    }
    return TSLT_OK;
}

static tslt_status copy_arrays(tslt_tensor *copy, const tslt_tensor *tensor, tslt_error *error) {
    const tslt_sparse *stored = tensor->sparse;
    TSLT_TRY(tslt_tensor_sparse(tensor, &stored, error));
    tslt_sparse sparse = *stored;
    size_t indices = tslt_sparse_indices_count(sparse.layout, copy->rank);
    size_t count = indices + tslt_sparse_indptr_count(sparse.layout, copy->rank);
    tslt_index arrays[2 * TSLT_MAX_RANK];
    tslt_blob blobs[2 * TSLT_MAX_RANK];
    void *buffers[2 * TSLT_MAX_RANK];
    for (size_t i = 0; i < count; i++)
        arrays[i] = i < indices ? sparse.indices[i] : sparse.indptr[i - indices];
    TSLT_TRY(move_indices(copy, sparse.nnz, arrays, count, blobs, buffers, error));
    blobs[count] = tslt_blob_of_memory(sparse.values, sparse.values_size);
    TSLT_TRY(tslt_sparse_allocate(copy->arena, sparse.values_size, 1, &buffers[count], error));
    TSLT_TRY(tslt_blobs_copy(blobs, buffers, count + 1, error));
    TSLT_TRY(tslt_tensor_check(tensor, error));
    sparse.indices = arrays;
    sparse.indptr = arrays + indices;
    sparse.values = buffers[count];
    return tslt_sparse_attach(copy, &sparse, error);
}

tslt_status tslt_tensor_copy_sparse(const tslt_tensor *tensor, tslt_tensor **out,
                                    tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    bool loads_afresh = tensor->loads_own_arrays && !tensor->fault && !tensor->loaded;
    if (!loads_afresh)
        TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    tslt_tensor *copy;
    TSLT_TRY(tslt_tensor_new_owning(NULL, NULL, &copy, error));
    copy->layout = tensor->layout;
    copy->state = loads_afresh ? tensor->state : NULL;
    tslt_status status =
        tslt_tensor_set_shape(copy, tensor->dtype, tensor->rank, tensor->shape, error);
    if (status == TSLT_OK)
        status = loads_afresh ? tensor->load(copy, error) : copy_arrays(copy, tensor, error);
    if (status == TSLT_OK)
        status = tslt_tensor_check_sums(copy, error);
    return tslt_tensor_deliver(copy, tslt_in_tensor(status, tensor, error), out, error);
}

static tslt_status make_dense(tslt_tensor *tensor, const tslt_tensor *source, tslt_error *error) {
    TSLT_TRY(tslt_tensor_bytes(source, &tensor->bytes, error));
    tensor->layout = TSLT_DENSE;
    tensor->nnz = -1;
    tensor->sparse = NULL;
    return tslt_tensor_set_shape(tensor, source->dtype, source->rank, source->shape, error);
}

/* Elements are found in row-major order, and then sorted. */
static tslt_status compress_and_sort(tslt_tensor *tensor, const tslt_tensor *source,
                                     const tslt_arrangement *wanted, tslt_error *error) {
    tslt_tensor *found;
    TSLT_TRY(tslt_tensor_derive(source, false, &found, error));
    bool few_rows = source->rank == 2 && source->shape[0] / 16 <= source->shape[1];
    tslt_arrangement row_major =
        tslt_arrangement_of(few_rows ? TSLT_CSR : TSLT_COO, source->rank, NULL);
    tslt_status status = tslt_sparse_compress(found, source, &row_major, error);
    if (status == TSLT_OK)
        status = tslt_sparse_rearrange(tensor, found, wanted, error);
    tslt_tensor_release(found);
    return status;
}

static tslt_status make_sparse(tslt_tensor *tensor, const tslt_tensor *source, tslt_layout layout,
                               const size_t *axis_order, tslt_error *error) {
    size_t rank = source->rank;
    if ((unsigned)layout >= TSLT_LAYOUT_COUNT)
        return tslt_fail_argument(error, "%d is not a layout", (int)layout);
    if (!tslt_layout_suits(layout, rank))
        return tslt_fail_refused(error, "%s cannot hold the shape %s; coo holds any",
                                 tslt_layout_name(layout),
                                 tslt_shape_text(source->shape, rank).text);
    if (layout == TSLT_CSF && axis_order && !tslt_is_axis_order(axis_order, rank))
        return tslt_fail_argument(error, "the axis order must name each of the %zu axes once",
                                  rank);
    if (!axis_order && source->layout == TSLT_CSF)
        axis_order = source->sparse->axis_order;
    tslt_arrangement wanted = tslt_arrangement_of(layout, rank, axis_order);
    if (source->sparse)
        return tslt_sparse_rearrange(tensor, source, &wanted, error);
    return tslt_arrangement_is_row_major(&wanted, rank)
               ? tslt_sparse_compress(tensor, source, &wanted, error)
               : compress_and_sort(tensor, source, &wanted, error);
}

tslt_status tslt_tensor_to_layout(const tslt_tensor *tensor, tslt_layout layout,
                                  const size_t *axis_order, tslt_tensor **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_tensor *result;
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    TSLT_TRY(tslt_tensor_derive(tensor, false, &result, error));
    tslt_status status = layout == TSLT_DENSE
                             ? make_dense(result, tensor, error)
                             : make_sparse(result, tensor, layout, axis_order, error);
    return tslt_tensor_deliver(result, status, out, error);
}
