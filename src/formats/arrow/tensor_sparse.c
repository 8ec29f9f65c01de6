/* Finding the arrays of a SparseTensor message. */
#include "formats/arrow/tensor.h"
#include "tensor/sparse/sparse.h"

typedef struct arrays {
    const tslt_frame *frame;
    const tslt_tensor *tensor;
    tslt_index indices[TSLT_MAX_RANK], indptr[TSLT_MAX_RANK];
    size_t axis_order[TSLT_MAX_RANK];
} arrays;

static tslt_status index_type(const tslt_arrow_int *type, tslt_dtype *out, tslt_error *error) {
    *out = tslt_arrow_number_dtype(TSLT_ARROW_TYPE_INT, type);
    return *out ? TSLT_OK
                : tslt_fail_invalid(error, "sparse_index_type",
                                    "an index cannot be an integer of %d bits",
                                    tslt_arrow_int_bit_width(type));
}

static tslt_status hold(const arrays *found, tslt_blob bytes, const uint8_t **out,
                        tslt_error *error) {
    *out = bytes.data;
    return *out ? TSLT_OK
                : tslt_source_hold(found->tensor->arena, bytes.source, bytes.offset, bytes.size,
                                   out, error);
}

/* The first `count` elements of a buffer, whose length may include padding. */
static tslt_status find_array(const arrays *found, tslt_arrow_buffer buffer, tslt_dtype dtype,
                              uint64_t count, const char *what, tslt_index *out,
                              tslt_error *error) {
    tslt_blob bytes;
    TSLT_TRY(tslt_frame_buffer(found->frame, buffer, what, &bytes, error));
    if (count > bytes.size / tslt_dtype_width(dtype))
        return tslt_fail_invalid(error, "size_mismatch",
                                 "the buffer of %s has %" PRIu64 " bytes, too few for %" PRIu64
                                 " of %s",
                                 what, bytes.size, count, tslt_dtype_name(dtype));
    const uint8_t *data;
    TSLT_TRY(hold(found, bytes, &data, error));
    *out = tslt_index_of(data, dtype, count);
    return TSLT_OK;
}

static tslt_status find_coo(arrays *found, const tslt_arrow_sparse_tensor_index_coo *index,
                            tslt_error *error) {
    uint64_t nnz = (uint64_t)found->tensor->nnz, rank = found->tensor->rank;
    tslt_dtype dtype;
    tslt_blob bytes;
    TSLT_TRY(index_type(tslt_arrow_sparse_tensor_index_coo_indices_type(index), &dtype, error));
    TSLT_TRY(tslt_frame_buffer(found->frame,
                               tslt_arrow_sparse_tensor_index_coo_indices_buffer(index),
                               "the indices", &bytes, error));
    size_t count = tslt_arrow_sparse_tensor_index_coo_indices_strides_count(index);
    if (count && count != 2)
        return tslt_fail_invalid(error, "bad_strides", "the indices have %zu strides, not 2",
                                 count);
    int64_t width = (int64_t)tslt_dtype_width(dtype), strides[] = {(int64_t)rank * width, width};
    for (size_t i = 0; i < count; i++)
        strides[i] = tslt_arrow_sparse_tensor_index_coo_indices_strides(index, i);
    uint64_t down, across;
    if (nnz && rank &&
        !(tslt_multiply(nnz - 1, strides[0], &down) &&
          tslt_multiply(rank - 1, strides[1], &across) && tslt_add(down, across, &down) &&
          tslt_range_fits(down, (uint64_t)width, bytes.size)))
        return tslt_fail_invalid(error, "size_mismatch",
                                 "the indices of %" PRIu64 " entries, with strides [%" PRId64
                                 ", %" PRId64 "], do not fit their buffer of %" PRIu64 " bytes",
                                 nnz, strides[0], strides[1], bytes.size);
    const uint8_t *data;
    TSLT_TRY(hold(found, bytes, &data, error));
    for (size_t axis = 0; axis < rank; axis++)
        found->indices[axis] = (tslt_index){data + (nnz ? (int64_t)axis * strides[1] : 0), dtype,
                                            nnz, nnz > 1 ? strides[0] : width};
    return TSLT_OK;
}

static tslt_status find_csx(arrays *found, const tslt_arrow_sparse_matrix_index_csx *index,
                            tslt_error *error) {
    const tslt_tensor *tensor = found->tensor;
    tslt_dtype dtype;
    TSLT_TRY(index_type(tslt_arrow_sparse_matrix_index_csx_indptr_type(index), &dtype, error));
    TSLT_TRY(find_array(found, tslt_arrow_sparse_matrix_index_csx_indptr_buffer(index), dtype,
                        (uint64_t)tensor->shape[tensor->layout == TSLT_CSC] + 1, "the indptr",
                        found->indptr, error));
    TSLT_TRY(index_type(tslt_arrow_sparse_matrix_index_csx_indices_type(index), &dtype, error));
    return find_array(found, tslt_arrow_sparse_matrix_index_csx_indices_buffer(index), dtype,
                      (uint64_t)tensor->nnz, "the indices", found->indices, error);
}

/* In bytes these equations hold only for types of one byte, where the two readings agree. */
bool tslt_arrow_csf_counts_elements(const tslt_arrow_sparse_tensor *header) {
    const tslt_arrow_sparse_tensor_index_csf *index =
        tslt_arrow_sparse_tensor_sparse_index_as_sparse_tensor_index_csf(header);
    size_t last = tslt_arrow_sparse_tensor_index_csf_indptr_buffers_count(index);
    for (size_t level = 0; level < last; level++)
        if ((uint64_t)tslt_arrow_sparse_tensor_index_csf_indptr_buffers(index, level).length !=
            (uint64_t)tslt_arrow_sparse_tensor_index_csf_indices_buffers(index, level).length + 1)
            return false;
    return tslt_arrow_sparse_tensor_index_csf_indices_buffers(index, last).length ==
           tslt_arrow_sparse_tensor_non_zero_length(header);
}

/* All that the buffer holds. */
static tslt_status find_level(const arrays *found, tslt_arrow_buffer buffer, bool in_elements,
                              const tslt_arrow_int *type, const char *what, tslt_index *out,
                              tslt_error *error) {
    tslt_dtype dtype;
    TSLT_TRY(index_type(type, &dtype, error));
    size_t width = tslt_dtype_width(dtype);
    if (in_elements && !tslt_multiply(buffer.length, width, &buffer.length))
        buffer.length = INT64_MAX;
    return find_array(found, buffer, dtype, (uint64_t)buffer.length / width, what, out, error);
}

/* Lengths in bytes may include padding. A level ends where its indptr reaches the end of the next
 * level; if it never does, the arrays stay as they are and fail their check. */
static void trim_level(tslt_index *indptr, tslt_index *indices, uint64_t next_count) {
    uint64_t most = tslt_min(indptr->count, indices->count + 1);
    for (uint64_t count = most; count && most - count < TSLT_ARROW_ALIGNMENT; count--)
        if (tslt_index_at(indptr, count - 1) == next_count) {
            indptr->count = count;
            indices->count = count - 1;
            return;
        }
}

static tslt_status find_csf(arrays *found, const tslt_arrow_sparse_tensor *header,
                            tslt_error *error) {
    const tslt_arrow_sparse_tensor_index_csf *index = tslt_arrow_sparse_tensor_sparse_index(header);
    size_t rank = found->tensor->rank;
    size_t orders = tslt_arrow_sparse_tensor_index_csf_axis_order_count(index);
    if (orders != rank)
        return tslt_fail_invalid(error, "sparse_axis_order", "axisOrder has %zu items for %zu axes",
                                 orders, rank);
    if (tslt_arrow_sparse_tensor_index_csf_indices_buffers_count(index) != rank ||
        tslt_arrow_sparse_tensor_index_csf_indptr_buffers_count(index) != rank - 1)
        return tslt_fail_invalid(error, "sparse_count",
                                 "%zu axes need %zu buffers of indices and %zu of indptr", rank,
                                 rank, rank - 1);
    bool in_elements = tslt_arrow_csf_counts_elements(header);
    for (size_t level = rank; level--;) {
        tslt_index *indices = &found->indices[level], *indptr = &found->indptr[level];
        found->axis_order[level] =
            (uint32_t)tslt_arrow_sparse_tensor_index_csf_axis_order(index, level);
        TSLT_TRY(find_level(found, tslt_arrow_sparse_tensor_index_csf_indices_buffers(index, level),
                            in_elements, tslt_arrow_sparse_tensor_index_csf_indices_type(index),
                            "the indices", indices, error));
        if (level == rank - 1) {
            indices->count = tslt_min(indices->count, (uint64_t)found->tensor->nnz);
            continue;
        }
        TSLT_TRY(find_level(found, tslt_arrow_sparse_tensor_index_csf_indptr_buffers(index, level),
                            in_elements, tslt_arrow_sparse_tensor_index_csf_indptr_type(index),
                            "the indptr", indptr, error));
        if (!in_elements)
            trim_level(indptr, indices, indices[1].count);
    }
    return TSLT_OK;
}

tslt_status tslt_arrow_sparse_load(tslt_tensor *tensor, tslt_error *error) {
    arrays found = {tensor->state, tensor};
    const tslt_arrow_sparse_tensor *header = tslt_arrow_message_header(found.frame->message);
    const void *index = tslt_arrow_sparse_tensor_sparse_index(header);
    if (!tslt_layout_suits(tensor->layout, tensor->rank))
        return tslt_fail_invalid(error, "sparse_shape", "a %s tensor cannot have rank %u",
                                 tslt_layout_name(tensor->layout), tensor->rank);
    tslt_index values;
    TSLT_TRY(find_array(&found, tslt_arrow_sparse_tensor_data(header), tensor->dtype,
                        (uint64_t)tensor->nnz, "the values", &values, error));
    TSLT_TRY(tensor->layout == TSLT_COO   ? find_coo(&found, index, error)
             : tensor->layout == TSLT_CSF ? find_csf(&found, header, error)
                                          : find_csx(&found, index, error));
    tslt_sparse sparse = {.layout = tensor->layout,
                          .nnz = values.count,
                          .values = values.data,
                          .values_size = tslt_dtype_size(tensor->dtype, values.count),
                          .indices = found.indices,
                          .indptr = tensor->layout == TSLT_COO ? NULL : found.indptr,
                          .axis_order = tensor->layout == TSLT_CSF ? found.axis_order : NULL,
                          .duplicates = TSLT_DUPLICATES_LAST};
    return tslt_tensor_set_sparse(tensor, &sparse, error);
}
