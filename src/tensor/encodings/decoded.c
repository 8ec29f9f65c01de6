/* The canonical bytes of an encoded tensor. */
#include "base/bytes.h"
#include "base/text.h"
#include "tensor/encodings/encoding.h"

/* The stored bytes that are fetched at a time. They stay in the second-level cache. */
#define PIECE ((size_t)256 << 10)

typedef struct decoded {
    tslt_producer producer;
    tslt_encoded content;
    bool is_dropped; /* the tensor counts as plain float32 */
} decoded;

static tslt_status read_decoded(const tslt_producer *producer, uint64_t offset, size_t size,
                                void *out, tslt_error *error) {
    const tslt_encoded *content = &((const decoded *)producer)->content;
    size_t block_bytes = content->encoding->block_bytes, step = PIECE / block_bytes;
    uint64_t first = offset / producer->grain, count = size / producer->grain;
    tslt_window window = {0};
    tslt_status status = TSLT_OK;
    for (uint64_t done = 0; done < count && status == TSLT_OK; done += step) {
        size_t taken = tslt_min(step, count - done);
        status = tslt_window_move(&window, &content->blocks, (first + done) * block_bytes,
                                  taken * block_bytes, error);
        if (status == TSLT_OK)
            content->encoding->decode(window.data, taken, (char *)out + done * producer->grain);
    }
    tslt_window_close(&window);
    return status;
}

static tslt_status set_content(tslt_tensor *tensor, decoded content, tslt_error *error) {
    decoded *kept = tslt_arena_copy(tensor->arena, &content, sizeof content);
    TSLT_NEED(kept, error);
    kept->producer.input = &kept->content.blocks;
    return tslt_tensor_set_bytes(tensor, tslt_blob_of_producer(&kept->producer), error);
}

tslt_status tslt_tensor_set_encoded(tslt_tensor *tensor, const tslt_encoding *encoding,
                                    tslt_blob blocks, tslt_error *error) {
    uint64_t needed = tslt_encoding_size(encoding, tensor->count);
    if (!tslt_encoding_suits(encoding, tensor))
        return tslt_fail_invalid(
            error, "bad_dims", "%s needs rows that are a multiple of %u long, and the shape is %s",
            encoding->name, encoding->block_elements,
            tslt_shape_text(tensor->shape, tensor->rank).text);
    if (blocks.size != needed)
        return tslt_fail_invalid(
            error, "size_mismatch", "%s%s takes %" PRIu64 " bytes, and the data has %" PRIu64,
            encoding->name, tslt_shape_text(tensor->shape, tensor->rank).text, needed, blocks.size);
    tslt_producer producer = {.read = read_decoded,
                              .size = tensor->count * sizeof(float),
                              .grain = encoding->block_elements * sizeof(float),
                              .sequential = tslt_blob_is_sequential(&blocks)};
    return set_content(
        tensor,
        (decoded){.producer = producer, .content = {.encoding = encoding, .blocks = blocks}},
        error);
}

const tslt_encoded *tslt_tensor_encoded(const tslt_tensor *tensor) {
    const tslt_producer *producer = tensor->bytes.producer;
    if (!producer || producer->read != read_decoded || tensor->bytes.size != producer->size)
        return NULL;
    const decoded *bytes = (const decoded *)producer;
    /* Transposing an axis of length 1 keeps the bytes, but not the rows. */
    return !bytes->is_dropped && tslt_encoding_suits(bytes->content.encoding, tensor)
               ? &bytes->content
               : NULL;
}

tslt_status tslt_tensor_drop_encoding(tslt_tensor *tensor, tslt_error *error) {
    decoded plain = *(const decoded *)tensor->bytes.producer;
    plain.is_dropped = true;
    return set_content(tensor, plain, error);
}

const char *tslt_tensor_encoding(const tslt_tensor *tensor) {
    const tslt_encoded *content = tslt_tensor_encoded(tensor);
    return content ? content->encoding->name : NULL;
}

uint64_t tslt_tensor_stored_size(const tslt_tensor *tensor) {
    const tslt_encoded *content = tslt_tensor_encoded(tensor);
    if (content)
        return content->blocks.size;
    uint64_t entries = tensor->nnz < 0 ? 0 : (uint64_t)tensor->nnz;
    uint64_t count = tensor->layout == TSLT_DENSE ? tensor->count : entries;
    return tslt_dtype_bits(tensor->dtype) ? tslt_dtype_size(tensor->dtype, count) : 0;
}
