/* Lazy tensors inside messages that a pass has made. Their raw_data is a producer that leads back
 * to the tensor, so the tensor and its check survive any copy of the message. */
#include "formats/onnx/store.h"

typedef struct given {
    tslt_producer producer;
    const tslt_tensor *tensor; /* resolved */
} given;

static tslt_status read_given(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                              tslt_error *error) {
    return tslt_blob_read(&((const given *)self)->tensor->bytes, offset, size, out, error);
}

const tslt_tensor *tslt_onnx_given_tensor(const tslt_onnx_tensor *message) {
    const tslt_producer *producer =
        tslt_pb_blob(TSLT_PB(message), TSLT_ONNX_TENSOR_RAW_DATA_FIELD, 0).producer;
    return producer && producer->read == read_given ? ((const given *)producer)->tensor : NULL;
}

tslt_status tslt_onnx_give_tensor(tslt_arena *arena, tslt_onnx_tensor *message,
                                  const tslt_tensor *tensor, tslt_error *error) {
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    uint64_t size = tensor->bytes.size;
    tslt_blob bytes;
    if (size < TSLT_ONNX_SMALL_TENSOR || tensor->dtype == TSLT_STRING) {
        void *copy = tslt_arena_allocate(arena, size + 1);
        TSLT_NEED(copy, error);
        TSLT_TRY(tslt_tensor_read(tensor, 0, size, copy, error));
        bytes = tslt_blob_of_memory(copy, size);
    } else {
        given *lazy = TSLT_NEW(arena, given);
        TSLT_NEED(lazy, error);
        *lazy = (given){.producer = {.read = read_given, .size = size, .input = &tensor->bytes},
                        .tensor = tensor};
        bytes = tslt_blob_of_producer(&lazy->producer);
    }
    return tslt_onnx_store_inline(arena, message, tensor, bytes, error);
}
