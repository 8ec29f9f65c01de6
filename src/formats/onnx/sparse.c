/* A SparseTensorProto, read as COO. */
#include "tensor/sparse/sparse.h"
#include "base/chunks.h"
#include "formats/onnx/reader.h"

static tslt_status hold_part(tslt_arena *arena, const tslt_tensor *part, const uint8_t **data,
                             uint64_t *size, tslt_error *error) {
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(part, &bytes, error));
    *size = bytes.size;
    return tslt_blob_hold(arena, &bytes, data, error);
}

static tslt_status load_entries(tslt_tensor *tensor, tslt_error *error) {
    const tslt_onnx_stored *stored = tensor->state;
    tslt_index axes[TSLT_MAX_RANK];
    tslt_sparse sparse = {TSLT_COO, stored->values->count, .indices = axes,
                          .duplicates = TSLT_DUPLICATES_LAST};
    const uint8_t *values, *indices;
    uint64_t indices_size;
    TSLT_TRY(hold_part(tensor->arena, stored->values, &values, &sparse.values_size, error));
    TSLT_TRY(hold_part(tensor->arena, stored->indices, &indices, &indices_size, error));
    sparse.values = values;
    tslt_index all = tslt_index_of(indices, stored->indices->dtype, sparse.nnz);
    if (stored->indices->rank == 2 && sparse.nnz)
        for (size_t axis = 0; axis < tensor->rank; axis++)
            axes[axis] = (tslt_index){indices + axis * all.stride, all.dtype, all.count,
                                      all.stride * tensor->rank};
    else
        TSLT_TRY(tslt_sparse_unravel(tensor, &all, axes, error));
    return tslt_tensor_set_sparse(tensor, &sparse, error);
}

/* A part is a dense tensor that is not listed, and whose faults are those of the whole. */
static tslt_status read_part(tslt_onnx_reader *reader, const tslt_tensor *whole,
                             const tslt_onnx_tensor *message, const tslt_tensor **out,
                             tslt_error *error) {
    tslt_tensor *part = tslt_tensor_new(whole->arena, whole->file);
    tslt_onnx_stored *stored = TSLT_NEW(whole->arena, tslt_onnx_stored);
    TSLT_NEED(part && stored, error);
    stored->message = message;
    part->state = stored;
    part->name = whole->name;
    part->path = whole->path;
    part->offset = whole->offset;
    *out = part;
    if (message)
        return tslt_onnx_read_dense(reader, part, error);
    TSLT_TRY(tslt_tensor_set_shape(part, TSLT_INT64, 1, (int64_t[]){0}, error));
    return tslt_tensor_set_bytes(part, tslt_blob_of_memory("", 0), error);
}

static tslt_status check_shapes(const tslt_tensor *tensor, const tslt_tensor *values,
                                const tslt_tensor *indices, tslt_error *error) {
    if (!(TSLT_BIT(indices->dtype) & TSLT_INTEGER_DTYPES))
        return tslt_fail_invalid(error, "sparse_index_type", "the indices are %s, and not int64",
                                 tslt_dtype_name(indices->dtype));
    if (values->rank == 1 && indices->rank && indices->shape[0] == values->shape[0] &&
        (indices->rank == 1 || (indices->rank == 2 && indices->shape[1] == tensor->rank)))
        return TSLT_OK;
    return tslt_fail_invalid(error, "sparse_shape",
                             "the values are %s and the indices %s; they must be [NNZ], and [NNZ] "
                             "or [NNZ, %u]",
                             tslt_shape_text(values->shape, values->rank).text,
                             tslt_shape_text(indices->shape, indices->rank).text, tensor->rank);
}

tslt_status tslt_onnx_read_sparse(tslt_onnx_reader *reader, tslt_tensor *tensor,
                                  tslt_error *error) {
    tslt_onnx_stored *stored = tensor->state;
    const tslt_onnx_sparse_tensor *message = stored->place->message;
    const tslt_onnx_tensor *values = tslt_onnx_sparse_tensor_values(message);
    size_t rank = tslt_onnx_sparse_tensor_count_dims(message);
    const int64_t *dims = tslt_onnx_sparse_tensor_view_dims(message);
    TSLT_NEED(dims || !rank, error);
    tensor->layout = TSLT_COO;
    tensor->nnz = tslt_onnx_tensor_dims(values, 0) > 0 ? tslt_onnx_tensor_dims(values, 0) : 0;
    TSLT_TRY(tslt_tensor_set_shape(tensor, tslt_onnx_dtype_of(tslt_onnx_tensor_data_type(values)),
                                   rank, dims, error));
    TSLT_TRY(read_part(reader, tensor, values, &stored->values, error));
    TSLT_TRY(read_part(reader, tensor,
                       tslt_onnx_sparse_tensor_has_indices(message)
                           ? tslt_onnx_sparse_tensor_indices(message)
                           : NULL,
                       &stored->indices, error));
    TSLT_TRY(check_shapes(tensor, stored->values, stored->indices, error));
    if (stored->values->check || stored->indices->check) {
        const tslt_tensor *parts[] = {stored->values, stored->indices};
        TSLT_NEED(tensor->check = tslt_check_of_parts(tensor->arena, parts, 2), error);
    }
    tensor->load = load_entries;
    return TSLT_OK;
}
