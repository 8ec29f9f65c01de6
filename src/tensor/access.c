/* The public ways to a tensor's description and values. */
#include "base/chunks.h"
#include "base/float_mode.h"
#include "base/sink.h"
#include "os/os.h"
#include "tensor/sparse/sparse.h"

#include <stdlib.h>

tslt_string tslt_tensor_name(const tslt_tensor *tensor) {
    return tensor->name;
}

tslt_string tslt_tensor_path(const tslt_tensor *tensor) {
    return tensor->path;
}

tslt_dtype tslt_tensor_dtype(const tslt_tensor *tensor) {
    return tensor->dtype;
}

size_t tslt_tensor_rank(const tslt_tensor *tensor) {
    return tensor->rank;
}

const int64_t *tslt_tensor_shape(const tslt_tensor *tensor) {
    return tensor->shape;
}

const tslt_string *tslt_tensor_dim_names(const tslt_tensor *tensor) {
    return tensor->dim_names;
}

tslt_layout tslt_tensor_layout(const tslt_tensor *tensor) {
    return tensor->layout;
}

tslt_role tslt_tensor_role(const tslt_tensor *tensor) {
    return tensor->role;
}

uint64_t tslt_tensor_count(const tslt_tensor *tensor) {
    return tensor->count;
}

int64_t tslt_tensor_nnz(const tslt_tensor *tensor) {
    return tensor->nnz;
}

bool tslt_tensor_is_unsupported(const tslt_tensor *tensor) {
    return tensor->fault && tensor->fault->status == TSLT_ERROR_UNSUPPORTED;
}

const char *tslt_tensor_fault(const tslt_tensor *tensor) {
    return tensor->fault ? tensor->fault->cause : NULL;
}

tslt_status tslt_tensor_byte_size(const tslt_tensor *tensor, uint64_t *out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(tensor, &bytes, error));
    *out = bytes.size;
    return TSLT_OK;
}

tslt_status tslt_tensor_read(const tslt_tensor *tensor, uint64_t offset, size_t size, void *out,
                             tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(tensor, &bytes, error));
    if (!tslt_range_fits(offset, size, bytes.size))
        return tslt_in_tensor(tslt_fail_argument(error,
                                                 "cannot read %zu bytes at %" PRIu64 " of %" PRIu64,
                                                 size, offset, bytes.size),
                              tensor, error);
    tslt_blob range = tslt_blob_slice(bytes, offset, size);
    TSLT_TRY(tslt_in_tensor(tslt_blobs_copy(&range, &out, 1, error), tensor, error));
    return size == bytes.size ? tslt_tensor_check(tensor, error) : TSLT_OK;
}

typedef struct destinations {
    const tslt_tensor *const *tensors;
    void *const *buffers;
} destinations;

static tslt_status read_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    const destinations *to = user;
    return tslt_in_tensor(tslt_chunk_copy(chunk, to->buffers[chunk->index], error),
                          to->tensors[chunk->index], error);
}

static tslt_status bytes_to_copy(const tslt_tensor *tensor, tslt_blob *out, tslt_error *error) {
    TSLT_TRY(tslt_tensor_bytes(tensor, out, error));
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    *out = tslt_tensor_bytes_to_copy(tensor);
    return TSLT_OK;
}

tslt_status tslt_tensor_read_many(const tslt_tensor *const *tensors, void *const *buffers,
                                  size_t count, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    uint64_t size;
    if (count == 1) {
        TSLT_TRY(tslt_tensor_byte_size(tensors[0], &size, error));
        return tslt_tensor_read(tensors[0], 0, size, buffers[0], error);
    }
    tslt_blob *blobs = calloc(count + 1, sizeof *blobs);
    TSLT_NEED(blobs, error);
    tslt_status status = TSLT_OK;
    for (size_t i = 0; i < count && status == TSLT_OK; i++)
        status = bytes_to_copy(tensors[i], &blobs[i], error);
    if (status == TSLT_OK)
        status = tslt_chunks_for_each(blobs, count, read_chunk, &(destinations){tensors, buffers},
                                      error);
    free(blobs);
    return status == TSLT_OK ? tslt_tensors_check(tensors, count, error) : status;
}

tslt_status tslt_tensor_write_fd(const tslt_tensor *tensor, int fd, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(tensor, &bytes, error));
    /* What has gone down a pipe cannot be taken back, so the check comes first. */
    TSLT_TRY(tslt_tensor_check(tensor, error));
    tslt_sink sink =
        tslt_sink_of_fd(fd, false, fd == TSLT_OS_STANDARD_OUTPUT ? "standard output" : NULL);
    tslt_status status = tslt_sink_write_blob(&sink, bytes, error);
    if (status == TSLT_OK)
        status = tslt_sink_flush(&sink, error);
    tslt_sink_free(&sink);
    return tslt_in_tensor(status, tensor, error);
}

tslt_status tslt_tensor_view(const tslt_tensor *tensor, tslt_view *out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = (tslt_view){0};
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    const tslt_strided *stored = tensor->stored;
    if (tensor->layout != TSLT_DENSE)
        return TSLT_OK;
    if (tensor->bytes.data || !tensor->bytes.size)
        out->data = tensor->bytes.size ? (const void *)tensor->bytes.data : tensor;
    else if (stored && stored->blob.data && !stored->big_endian)
        *out = (tslt_view){stored->blob.data + stored->first, stored->strides};
    return TSLT_OK;
}
