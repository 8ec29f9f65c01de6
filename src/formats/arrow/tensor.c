/* Opening Tensor and SparseTensor messages. */
#include "formats/arrow/tensor.h"

#include "base/context.h"
#include "base/text.h"
#include "file/extras.h"
#include "formats/arrow/column_write.h"
#include "formats/arrow/json.h"

/* The two headers start with the same fields. */
_Static_assert((int)TSLT_ARROW_TENSOR_SLOT_TYPE == TSLT_ARROW_SPARSE_TENSOR_SLOT_TYPE &&
                   (int)TSLT_ARROW_TENSOR_SLOT_SHAPE == TSLT_ARROW_SPARSE_TENSOR_SLOT_SHAPE,
               "a SparseTensor is described as a Tensor");

static tslt_match probe(const tslt_source *source) {
    return tslt_frame_probe(source, TSLT_ARROW_MESSAGE_HEADER_TENSOR,
                            TSLT_ARROW_MESSAGE_HEADER_SPARSE_TENSOR);
}

static tslt_status describe(const tslt_arrow_tensor *header, tslt_tensor *tensor,
                            tslt_error *error) {
    uint8_t tag = tslt_arrow_tensor_type_type(header);
    tslt_dtype dtype = tslt_arrow_number_dtype(tag, tslt_arrow_tensor_type(header));
    size_t rank = tslt_arrow_tensor_shape_count(header);
    int64_t shape[TSLT_MAX_RANK];
    tslt_string names[TSLT_MAX_RANK];
    bool named = false;
    for (size_t axis = 0; axis < tslt_min(rank, TSLT_MAX_RANK); axis++) {
        const tslt_arrow_tensor_dim *dim = tslt_arrow_tensor_shape(header, axis);
        tslt_string name = tslt_arrow_tensor_dim_name(dim);
        shape[axis] = tslt_arrow_tensor_dim_size(dim);
        names[axis] = name.size ? name : TSLT_LITERAL("");
        named |= name.size > 0;
    }
    tslt_status status = tslt_tensor_set_shape(tensor, dtype, rank, shape, error);
    const char *type_name = dtype ? NULL : tslt_arrow_type_name(tag);
    if (type_name && tag > TSLT_ARROW_TYPE_FLOATING_POINT)
        return tslt_fail_unsupported(error, "the elements are of Arrow's type %s, not numbers",
                                     type_name);
    if (status == TSLT_OK && named) {
        tensor->dim_names = tslt_arena_copy(tensor->arena, names, rank * sizeof *names);
        TSLT_NEED(tensor->dim_names, error);
    }
    return status;
}

static tslt_status open_dense(const tslt_frame *frame, tslt_tensor *tensor, tslt_error *error) {
    const tslt_arrow_tensor *header = tslt_arrow_message_header_as_tensor(frame->message);
    TSLT_TRY(describe(header, tensor, error));
    tslt_strided stored = {0};
    TSLT_TRY(tslt_frame_buffer(frame, tslt_arrow_tensor_data(header), "the values", &stored.blob,
                               error));
    size_t count = tslt_arrow_tensor_strides_count(header);
    if (count && count != tensor->rank)
        return tslt_fail_invalid(error, "bad_strides", "there are %zu strides for %u axes", count,
                                 tensor->rank);
    int64_t strides[TSLT_MAX_RANK];
    uint64_t size = tslt_dtype_width(tensor->dtype);
    for (size_t axis = tensor->rank; axis--; size *= (uint64_t)tensor->shape[axis]) {
        strides[axis] = count ? tslt_arrow_tensor_strides(header, axis) : (int64_t)size;
        if (strides[axis] != (int64_t)size)
            stored.strides = strides;
    }
    if (stored.strides && tensor->count)
        return tslt_tensor_set_strided(tensor, &stored, error);
    /* The buffer may be padded. */
    stored.blob.size = tslt_min(stored.blob.size, size);
    return tslt_tensor_set_bytes(tensor, stored.blob, error);
}

static tslt_status open_sparse(const tslt_frame *frame, tslt_tensor *tensor, tslt_error *error) {
    const tslt_arrow_sparse_tensor *header =
        tslt_arrow_message_header_as_sparse_tensor(frame->message);
    uint8_t tag = tslt_arrow_sparse_tensor_sparse_index_type(header);
    int16_t axis = tslt_arrow_sparse_matrix_index_csx_compressed_axis(
        tslt_arrow_sparse_tensor_sparse_index_as_sparse_matrix_index_csx(header));
    tensor->layout = tag == TSLT_ARROW_SPARSE_TENSOR_INDEX_SPARSE_TENSOR_INDEX_CSF   ? TSLT_CSF
                     : tag != TSLT_ARROW_SPARSE_TENSOR_INDEX_SPARSE_MATRIX_INDEX_CSX ? TSLT_COO
                     : axis == TSLT_ARROW_SPARSE_MATRIX_COMPRESSED_AXIS_ROW          ? TSLT_CSR
                                                                                     : TSLT_CSC;
    tensor->nnz = tslt_arrow_sparse_tensor_non_zero_length(header);
    TSLT_TRY(describe((const tslt_arrow_tensor *)header, tensor, error));
    if (!tslt_arrow_sparse_tensor_sparse_index(header))
        return tslt_fail_invalid(error, "unsupported", "the sparse index is of the unknown kind %u",
                                 tag);
    if (!tslt_arrow_sparse_matrix_compressed_axis_name(axis))
        return tslt_fail_invalid(error, "sparse_shape", "the compressed axis is %d, not 0 or 1",
                                 axis);
    if (tensor->nnz < 0)
        return tslt_fail_invalid(error, "sparse_count", "non_zero_length is negative");
    tensor->load = tslt_arrow_sparse_load;
    return TSLT_OK;
}

/* The file has one value for each key, and its messages may disagree. */
static tslt_status add_metadata(tslt_file *file, tslt_pair pair, tslt_string path,
                                tslt_error *error) {
    size_t known = tslt_map_get(&file->metadata_keys, pair.key);
    if (known == TSLT_ABSENT)
        return tslt_file_set_metadata(file, pair, error);
    if (tslt_string_equal(file->metadata.items[known].value, pair.value))
        return TSLT_OK;
    return tslt_file_add_extra(file, error, "the value of %s in %s", tslt_quote(pair.key).text,
                               path.data);
}

static tslt_status add_message(tslt_file *file, const tslt_frame *frame, tslt_string path,
                               tslt_error *error) {
    bool is_dense = tslt_arrow_message_header_as_tensor(frame->message);
    if (!is_dense && !tslt_arrow_message_header_as_sparse_tensor(frame->message))
        return tslt_frame_fail_header(frame, "a Tensor or a SparseTensor", error);
    tslt_string name = file->stem;
    for (size_t i = 0; i < tslt_arrow_message_custom_metadata_count(frame->message); i++) {
        tslt_pair pair = tslt_arrow_pair(tslt_arrow_message_custom_metadata(frame->message, i));
        if (tslt_string_equal(pair.key, TSLT_LITERAL(TSLT_KEY_NAME)))
            name = pair.value;
        else
            TSLT_TRY(add_metadata(file, pair, path, error));
    }
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, name, path, &tensor, error));
    tensor->offset = (int64_t)frame->offset;
    tensor->state = (void *)frame;
    tslt_error caught;
    tslt_status status = (is_dense ? open_dense : open_sparse)(frame, tensor, &caught);
    return tslt_tensor_catch(tensor, status, &caught, error);
}

static tslt_status open_messages(tslt_file *file, tslt_error *error) {
    file->message = TSLT_VIEW_TENSORS;
    for (uint64_t offset = 0;;) {
        size_t index = file->tensors.count;
        if (index && offset == file->source->size)
            return TSLT_OK;
        tslt_string path = index ? tslt_arena_printf(file->arena, "messages[%zu]", index)
                                 : TSLT_LITERAL("messages[0]");
        tslt_frame *frame = tslt_arena_allocate(file->arena, sizeof *frame);
        TSLT_NEED(path.data && frame, error);
        tslt_status status = tslt_frame_read(file, offset, frame, error);
        if (status == TSLT_OK && !frame->message && index) {
            file->state = frame;
            return tslt_frame_list_trailing(file, frame, error);
        }
        if (status == TSLT_OK)
            status = add_message(file, frame, path, error);
        if (status != TSLT_OK) {
            tslt_error_locate(error, NULL, path, (int64_t)offset);
            return status;
        }
        offset = frame->end;
        if (index % 1024 == 1023)
            TSLT_TRY(tslt_progress(offset, file->source->size, error));
    }
}

const tslt_format tslt_format_arrow_tensor = {
    .name = "arrow-tensor",
    .extensions = {".tensor"},
    .holds = {.dtypes = TSLT_ARROW_NUMBERS,
              .sparse_dtypes = TSLT_ARROW_NUMBERS,
              .layouts = TSLT_BIT(TSLT_LAYOUT_COUNT) - 1,
              .many = true,
              .metadata = true,
              .dim_names = true},
    .probe = probe,
    .open = open_messages,
    .verify = tslt_arrow_tensor_verify,
    .write = tslt_arrow_tensor_write,
    .dump = tslt_arrow_tensor_dump,
    .pack = tslt_arrow_tensor_pack,
};
