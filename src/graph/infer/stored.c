/* The types of stored tensors, with the elements of small ones. */
#include "graph/infer/marks.h"
#include "tensor/cast/cast.h"
#include "wire/protobuf/message.h"

#define F(name) TSLT_ONNX_##name##_FIELD

/* The stored tensors whose elements are kept. Shapes need few floats: scales and steps. */
#define MOST_INTEGERS 512
#define MOST_FLOATS 8

const tslt_value_type *tslt_type_of_dims(tslt_arena *arena, tslt_dtype dtype,
                                         const tslt_pb_message *message, uint32_t field) {
    size_t rank = tslt_pb_count(message, field);
    tslt_value_type type = {.kind = TSLT_VALUE_TENSOR, .dtype = dtype, .rank = TSLT_UNKNOWN_RANK};
    if (rank <= TSLT_MAX_RANK) {
        type.rank = (int)rank;
        type.shape = tslt_pb_view(message, field);
        if (rank && !type.shape)
            return NULL;
    }
    for (int i = 0; i < type.rank; i++)
        if (type.shape[i] < 0)
            type.rank = TSLT_UNKNOWN_RANK;
    return tslt_arena_copy(arena, &type, sizeof type);
}

/* Gives the canonical bytes of a small tensor, unless the message lacks them or has too many. */
static tslt_status read_bytes(const tslt_pb_message *tensor, tslt_dtype dtype, size_t count,
                              char *out, bool *found, tslt_error *error) {
    size_t width = tslt_dtype_width(dtype);
    uint32_t field = tslt_onnx_element_of(dtype)->field;
    tslt_blob raw = tslt_pb_blob(tensor, F(TENSOR_RAW_DATA), 0);
    if (raw.size || !count) {
        *found = raw.size == count * width;
        return *found && count ? tslt_blob_read(&raw, 0, raw.size, out, error) : TSLT_OK;
    }
    *found = tslt_pb_count(tensor, field) == count;
    if (!*found)
        return TSLT_OK;
    const char *entries = tslt_pb_view(tensor, field);
    TSLT_NEED(entries, error);
    size_t entry = field == F(TENSOR_INT32_DATA) || field == F(TENSOR_FLOAT_DATA) ? 4 : 8;
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, entries + i * entry, width);
    return TSLT_OK;
}

static tslt_length element_at(tslt_lengths *lengths, tslt_dtype dtype, const char *bytes) {
    size_t width = tslt_dtype_width(dtype);
    tslt_kind kind = tslt_dtype_kind(dtype);
    if (kind == TSLT_KIND_FLOAT) {
        double real;
        tslt_cast_elements(dtype, bytes, TSLT_FLOAT64, &real, 1, false);
        return tslt_length_of_real(lengths, real);
    }
    uint64_t bits = 0;
    memcpy((char *)&bits + 8 - width, bytes, width);
    if (kind == TSLT_KIND_SIGNED)
        return tslt_length_of((int64_t)bits >> (64 - 8 * width));
    bits >>= 64 - 8 * width;
    return kind == TSLT_KIND_BOOL ? bits != 0
           : bits > INT64_MAX     ? TSLT_UNKNOWN_LENGTH
                                  : (int64_t)bits;
}

static size_t most_elements(const tslt_value_type *type) {
    tslt_kind kind = tslt_dtype_kind(type->dtype);
    if (type->rank < 0 || !tslt_dtype_width(type->dtype) || kind == TSLT_KIND_COMPLEX)
        return 0;
    if (kind == TSLT_KIND_FLOAT)
        return type->rank <= 1 && tslt_dtype_width(type->dtype) > 1 ? MOST_FLOATS : 0;
    return tslt_dtype_width(type->dtype) >= 4 ? MOST_INTEGERS : MOST_FLOATS;
}

tslt_status tslt_type_of_tensor(tslt_arena *arena, tslt_lengths *lengths,
                                const tslt_onnx_tensor *tensor, const tslt_value_type **out,
                                tslt_error *error) {
    tslt_dtype dtype = tslt_onnx_dtype_of(tslt_onnx_tensor_data_type(tensor));
    tslt_value_type *type =
        (tslt_value_type *)tslt_type_of_dims(arena, dtype, TSLT_PB(tensor), F(TENSOR_DIMS));
    TSLT_NEED(*out = type, error);
    if (tslt_onnx_tensor_data_location(tensor) == TSLT_ONNX_TENSOR_EXTERNAL) {
        type->marks = TSLT_MARK_EXTERNAL;
        return TSLT_OK;
    }
    size_t most = most_elements(type);
    tslt_length count = most ? tslt_length_product(lengths, type->shape, type->rank) : -1;
    if (count < 0 || (size_t)count > most)
        return TSLT_OK;
    _Alignas(8) char bytes[MOST_INTEGERS * 8];
    bool found;
    TSLT_TRY(read_bytes(TSLT_PB(tensor), dtype, count, bytes, &found, error));
    if (!found)
        return TSLT_OK;
    tslt_length *elements = tslt_arena_allocate(arena, count * sizeof *elements);
    TSLT_NEED(elements, error);
    for (tslt_length i = 0; i < count; i++)
        elements[i] = element_at(lengths, dtype, bytes + i * tslt_dtype_width(dtype));
    type->elements = elements;
    type->count = (uint16_t)count;
    return TSLT_OK;
}
