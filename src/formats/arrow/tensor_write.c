/* Writing Tensor and SparseTensor messages, in the forms that Arrow C++ reads correctly. */
#include "base/context.h"
#include "base/text.h"
#include "formats/arrow/tensor.h"
#include "tensor/sparse/sparse.h"
#include "wire/flatbuffers/build.h"

/* One message in the making. */
typedef struct writer {
    tslt_flat_builder builder; /* in an arena that goes with the message */
    tslt_arena *lasting;       /* for what the body's blobs refer to */
    const tslt_tensor *tensor;
    tslt_frame_body body;
    tslt_arrow_tensor_dim_draft *shape[TSLT_MAX_RANK];
    tslt_dtype index_dtype;
    tslt_arrow_int_draft *index_type;
} writer;

static tslt_status make_shape(writer *to, tslt_error *error) {
    const tslt_tensor *tensor = to->tensor;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        bool named = tensor->dim_names && tensor->dim_names[axis].size;
        tslt_arrow_tensor_dim_init dim = {tensor->shape[axis],
                                          named ? tensor->dim_names[axis] : TSLT_LITERAL("")};
        TSLT_TRY(tslt_arrow_tensor_dim_create(&to->builder, &dim, &to->shape[axis], error));
    }
    return TSLT_OK;
}

static tslt_status make_dense(writer *to, void *out, tslt_error *error) {
    const tslt_tensor *tensor = to->tensor;
    int64_t strides[TSLT_MAX_RANK], stride = (int64_t)tslt_dtype_width(tensor->dtype);
    for (size_t axis = tensor->rank; axis--; stride *= tensor->count ? tensor->shape[axis] : 1)
        strides[axis] = stride;
    tslt_arrow_buffer data;
    TSLT_TRY(tslt_frame_body_add(&to->body, to->builder.arena, tensor->bytes, &data, error));
    tslt_arrow_tensor_init header = {.shape = to->shape,
                                     .shape_count = tensor->rank,
                                     .strides = strides,
                                     .strides_count = tensor->rank,
                                     .data = &data};
    TSLT_TRY(tslt_arrow_number_type(&to->builder, tensor->dtype, &header.type_type, &header.type,
                                    error));
    return tslt_arrow_tensor_create(&to->builder, &header, out, error);
}

/* The type that the indices have, if Arrow C++ takes it, so that they need no conversion. */
static tslt_dtype choose_index_dtype(const tslt_tensor *tensor) {
    uint64_t largest = tensor->sparse->nnz;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        largest = tslt_max(largest, (uint64_t)tensor->shape[axis]);
    if (tensor->rank && largest < tslt_arrow_index_limit(tensor->sparse->indices->dtype))
        return tensor->sparse->indices->dtype;
    return tslt_index_dtype_for(largest + 1);
}

/* Adds `count` arrays of one length, interleaved. */
static tslt_status add_indices(writer *to, const tslt_index *arrays, size_t count,
                               tslt_arrow_buffer *out, tslt_error *error) {
    tslt_blob bytes = {0};
    if (count)
        TSLT_TRY(tslt_index_blob(to->lasting, arrays, count, to->index_dtype, &bytes, error));
    return tslt_frame_body_add(&to->body, to->builder.arena, bytes, out, error);
}

static tslt_status make_coo(writer *to, void *out, tslt_error *error) {
    const tslt_tensor *tensor = to->tensor;
    int64_t width = (int64_t)tslt_dtype_width(to->index_dtype);
    /* Arrow C++ wants both strides of an empty array to be the width. */
    int64_t strides[] = {tensor->nnz && tensor->rank ? width * tensor->rank : width, width};
    tslt_arrow_buffer indices;
    TSLT_TRY(add_indices(to, tensor->sparse->indices, tensor->rank, &indices, error));
    tslt_arrow_sparse_tensor_index_coo_init index = {to->index_type, strides, TSLT_COUNT(strides),
                                                     &indices, .is_canonical = true};
    return tslt_arrow_sparse_tensor_index_coo_create(&to->builder, &index, out, error);
}

static tslt_status make_csx(writer *to, void *out, tslt_error *error) {
    tslt_arrow_buffer indptr, indices;
    TSLT_TRY(add_indices(to, to->tensor->sparse->indptr, 1, &indptr, error));
    TSLT_TRY(add_indices(to, to->tensor->sparse->indices, 1, &indices, error));
    tslt_arrow_sparse_matrix_index_csx_init index = {
        to->tensor->layout == TSLT_CSR ? TSLT_ARROW_SPARSE_MATRIX_COMPRESSED_AXIS_ROW
                                       : TSLT_ARROW_SPARSE_MATRIX_COMPRESSED_AXIS_COLUMN,
        to->index_type, &indptr, to->index_type, &indices};
    return tslt_arrow_sparse_matrix_index_csx_create(&to->builder, &index, out, error);
}

/* The format says that lengths are in bytes, and Arrow C++ reads them as counts of elements. */
static tslt_status add_levels(writer *to, const tslt_index *arrays, size_t count,
                              tslt_arrow_buffer *out, tslt_error *error) {
    for (size_t level = 0; level < count; level++) {
        TSLT_TRY(add_indices(to, &arrays[level], 1, &out[level], error));
        out[level].length = (int64_t)arrays[level].count;
    }
    return TSLT_OK;
}

static tslt_status make_csf(writer *to, void *out, tslt_error *error) {
    const tslt_sparse *sparse = to->tensor->sparse;
    size_t rank = to->tensor->rank;
    tslt_arrow_buffer indptr[TSLT_MAX_RANK], indices[TSLT_MAX_RANK];
    TSLT_TRY(add_levels(to, sparse->indptr, rank - 1, indptr, error));
    TSLT_TRY(add_levels(to, sparse->indices, rank, indices, error));
    int32_t order[TSLT_MAX_RANK];
    for (size_t level = 0; level < rank; level++)
        order[level] = (int32_t)(sparse->axis_order ? sparse->axis_order[level] : level);
    tslt_arrow_sparse_tensor_index_csf_init index = {
        to->index_type, indptr, rank - 1, to->index_type, indices, rank, order, rank};
    return tslt_arrow_sparse_tensor_index_csf_create(&to->builder, &index, out, error);
}

/* Sorted entries without duplicates mean the same to every reader. Arrow has no CSF of rank 1. */
static tslt_status make_canonical(writer *to, tslt_error *error) {
    const tslt_tensor *given = to->tensor;
    tslt_tensor *canonical;
    TSLT_TRY(tslt_tensor_to_layout(
        given, given->rank < 2 ? TSLT_COO : given->layout,
        given->layout == TSLT_CSF && given->rank > 1 ? given->sparse->axis_order : NULL, &canonical,
        error));
    TSLT_TRY(tslt_tensor_keep(to->lasting, canonical, error));
    return tslt_tensor_resolve(canonical, &to->tensor, error);
}

static tslt_status make_sparse(writer *to, void *out, tslt_error *error) {
    TSLT_TRY(make_canonical(to, error));
    const tslt_tensor *tensor = to->tensor;
    to->index_dtype = choose_index_dtype(tensor);
    TSLT_TRY(tslt_arrow_number_type(&to->builder, to->index_dtype, NULL, &to->index_type, error));
    tslt_arrow_buffer data;
    tslt_arrow_sparse_tensor_init header = {.shape = to->shape,
                                            .shape_count = tensor->rank,
                                            .non_zero_length = tensor->nnz,
                                            .data = &data};
    if (tensor->layout == TSLT_COO) {
        header.sparse_index_type = TSLT_ARROW_SPARSE_TENSOR_INDEX_SPARSE_TENSOR_INDEX_COO;
        TSLT_TRY(make_coo(to, &header.sparse_index, error));
    } else if (tensor->layout == TSLT_CSF) {
        header.sparse_index_type = TSLT_ARROW_SPARSE_TENSOR_INDEX_SPARSE_TENSOR_INDEX_CSF;
        TSLT_TRY(make_csf(to, &header.sparse_index, error));
    } else {
        header.sparse_index_type = TSLT_ARROW_SPARSE_TENSOR_INDEX_SPARSE_MATRIX_INDEX_CSX;
        TSLT_TRY(make_csx(to, &header.sparse_index, error));
    }
    tslt_blob values = tslt_blob_of_memory(tensor->sparse->values, tensor->sparse->values_size);
    TSLT_TRY(tslt_frame_body_add(&to->body, to->builder.arena, values, &data, error));
    TSLT_TRY(tslt_arrow_number_type(&to->builder, tensor->dtype, &header.type_type, &header.type,
                                    error));
    return tslt_arrow_sparse_tensor_create(&to->builder, &header, out, error);
}

static tslt_status write_message(writer *to, const tslt_pair *metadata, size_t metadata_count,
                                 tslt_sink *sink, tslt_error *error) {
    tslt_pair name = {TSLT_LITERAL(TSLT_KEY_NAME), to->tensor->name};
    bool is_dense = to->tensor->layout == TSLT_DENSE;
    void *header;
    TSLT_TRY(make_shape(to, error));
    TSLT_TRY((is_dense ? make_dense : make_sparse)(to, &header, error));
    tslt_arrow_message_draft *message;
    TSLT_TRY(tslt_arrow_new_message(&to->builder,
                                    is_dense ? TSLT_ARROW_MESSAGE_HEADER_TENSOR
                                             : TSLT_ARROW_MESSAGE_HEADER_SPARSE_TENSOR,
                                    header, &message, error));
    size_t slot = TSLT_ARROW_MESSAGE_SLOT_CUSTOM_METADATA;
    TSLT_TRY(tslt_arrow_add_pairs(&to->builder, message, slot, &name, 1, error));
    TSLT_TRY(tslt_arrow_add_pairs(&to->builder, message, slot, metadata, metadata_count, error));
    return tslt_frame_write(message, &to->body, sink, &(tslt_arrow_block){0}, error);
}

tslt_status tslt_arrow_tensor_write(const tslt_contents *contents, const tslt_options *options,
                                    tslt_output *output, tslt_error *error) {
    (void)options;
    if (!contents->tensor_count)
        return tslt_fail_refused(error, "arrow-tensor needs at least one tensor; use --to arrow");
    for (size_t i = 0; i < contents->metadata_count; i++)
        if (tslt_string_is(contents->metadata[i].key, TSLT_KEY_NAME))
            return tslt_fail_refused(error, "in arrow-tensor the metadata key '" TSLT_KEY_NAME
                                            "' holds a tensor's name; use --to arrow");
    for (size_t i = 0; i < contents->tensor_count; i++) {
        TSLT_TRY(tslt_progress(i, contents->tensor_count, error));
        writer to = {{tslt_arena_new()}, output->arena, contents->tensors[i]};
        TSLT_NEED(to.builder.arena, error);
        /* The file's metadata goes with its first message. */
        tslt_status status = write_message(&to, contents->metadata,
                                           i ? 0 : contents->metadata_count, output->sink, error);
        tslt_arena_release(to.builder.arena);
        TSLT_TRY(tslt_in_tensor(status, contents->tensors[i], error));
    }
    return TSLT_OK;
}
