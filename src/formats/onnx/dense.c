/* The values of a TensorProto that lie in the message: raw, or in a typed field. */
#include "base/chunks.h"
#include "formats/onnx/reader.h"
#include "tenslate/core/values.h"
#include "tensor/packed.h"
#include "tensor/string_values.h"
#include "wire/protobuf/varints.h"

#define STRING_DATA TSLT_ONNX_TENSOR_STRING_DATA_FIELD
#define RAW_DATA TSLT_ONNX_TENSOR_RAW_DATA_FIELD

static const tslt_pb_message *message_of(const tslt_tensor *tensor) {
    return TSLT_PB(tslt_onnx_stored_of(tensor)->message);
}

static uint32_t field_of(const tslt_tensor *tensor) {
    return tslt_onnx_element_of(tensor->dtype)->field;
}

const char *tslt_onnx_first_field(uint32_t fields) {
    return tslt_pb_field_numbered(tslt_onnx_tensor_descriptor(), __builtin_ctz(fields))->name;
}

static tslt_status check_entry_count(const tslt_tensor *tensor, uint64_t needed, uint64_t found,
                                     tslt_error *error) {
    if (found == needed)
        return TSLT_OK;
    return tslt_fail_invalid(
        error, "size_mismatch", "%s%s takes %" PRIu64 " entries of %s, and there are %" PRIu64,
        tslt_dtype_name(tensor->dtype), tslt_shape_text(tensor->shape, tensor->rank).text, needed,
        tslt_onnx_first_field(TSLT_BIT(field_of(tensor))), found);
}

/* ---- Strings ---- */

typedef struct framed {
    tslt_producer producer;
    const tslt_pb_message *message;
    const uint64_t *starts;
    size_t count;
} framed;

static tslt_status read_framed(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    const framed *strings = (const framed *)self;
    size_t index =
        tslt_first_above(strings->starts, sizeof *strings->starts, strings->count, offset) - 1;
    tslt_blob first = tslt_pb_blob(strings->message, STRING_DATA, index), text = first;
    TSLT_TRY(tslt_source_check_size(first.source, error));
    for (; index < strings->count && strings->starts[index] < offset + size; index++) {
        text = tslt_pb_blob(strings->message, STRING_DATA, index);
        tslt_strings_copy((tslt_string){(const char *)text.data, text.size}, strings->starts[index],
                          offset, offset + size, out);
    }
    if (first.source && text.source)
        tslt_source_evict(first.source, first.offset, text.offset + text.size - first.offset);
    return TSLT_OK;
}

static tslt_status load_strings(tslt_tensor *tensor, tslt_error *error) {
    framed *strings = TSLT_NEW(tensor->arena, framed);
    uint64_t *starts = TSLT_NEW_ARRAY(tensor->arena, uint64_t, tensor->count);
    TSLT_NEED(strings && starts, error);
    *strings = (framed){{.read = read_framed}, message_of(tensor), starts, tensor->count};
    for (size_t i = 0; i < tensor->count; i++) {
        starts[i] = strings->producer.size;
        strings->producer.size += 8 + tslt_pb_blob(strings->message, STRING_DATA, i).size;
    }
    return tslt_tensor_set_bytes(tensor, tslt_blob_of_producer(&strings->producer), error);
}

/* ---- Varints ---- */

/* An entry holds one element, or one packed byte of 2-bit or 4-bit elements. */
static tslt_varint_target entry_of(tslt_dtype dtype, bool strict) {
    unsigned bits = tslt_dtype_bits(dtype);
    tslt_varint_target entry = {tslt_max(bits / 8, 1),
                                tslt_onnx_element_of(dtype)->field ==
                                    TSLT_ONNX_TENSOR_INT32_DATA_FIELD,
                                INT64_MIN, INT64_MAX, tslt_dtype_name(dtype)};
    if (bits == 64 || dtype == TSLT_INT32)
        return entry;
    int64_t span = bits == 6 ? 64 : (int64_t)1 << 8 * entry.width;
    bool is_signed = tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED;
    /* Writers give a byte of packed signed elements either way. */
    entry.least = bits != 6 && (is_signed || !strict) ? -span / 2 : 0;
    entry.most = strict && is_signed && bits >= 8 ? span / 2 - 1 : span - 1;
    return entry;
}

static tslt_status decode_entries(tslt_arena *arena, const tslt_tensor *tensor, bool strict,
                                  tslt_blob *out, tslt_error *error) {
    tslt_blob encoded;
    TSLT_TRY(tslt_pb_packed(arena, message_of(tensor), field_of(tensor), &encoded, error));
    return tslt_varints_decoded(arena, encoded, entry_of(tensor->dtype, strict), out, error);
}

static tslt_status load_varints(tslt_tensor *tensor, tslt_error *error) {
    tslt_blob entries;
    TSLT_TRY(decode_entries(tensor->arena, tensor, false, &entries, error));
    unsigned bits = tslt_dtype_bits(tensor->dtype);
    uint64_t size = tslt_dtype_size(tensor->dtype, tensor->count);
    TSLT_TRY(check_entry_count(tensor, bits < 6 ? size : tensor->count,
                               entries.size / tslt_max(bits / 8, 1), error));
    if (bits == 6)
        TSLT_TRY(tslt_blob_pack(tensor->arena, bits, &entries, error));
    return tslt_tensor_set_bytes(tensor, entries, error);
}

static tslt_status load_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    (void)user;
    return tslt_chunk_load(chunk, error);
}

static tslt_status scan_entries(tslt_arena *arena, const tslt_tensor *dense, bool strict,
                                tslt_error *error) {
    tslt_blob entries;
    TSLT_TRY(decode_entries(arena, dense, strict, &entries, error));
    return tslt_chunks_for_each(&entries, 1, load_chunk, NULL, error);
}

tslt_status tslt_onnx_check_entries(tslt_arena *arena, const tslt_tensor *dense,
                                    tslt_error *error) {
    if (dense->load != load_varints || dense->dtype == TSLT_BOOL)
        return TSLT_OK;
    tslt_varint_target strict = entry_of(dense->dtype, true), lax = entry_of(dense->dtype, false);
    if (strict.least == lax.least && strict.most == lax.most)
        return TSLT_OK;
    tslt_status status = scan_entries(arena, dense, true, error);
    /* What does not even read is a fault of the tensor, and is reported as that. */
    return status == TSLT_ERROR_INVALID && scan_entries(arena, dense, false, NULL) == status
               ? TSLT_OK
               : status;
}

/* ---- Choosing the field ---- */

static tslt_status read_typed(tslt_tensor *tensor, tslt_error *error) {
    const tslt_pb_message *message = message_of(tensor);
    uint32_t field = field_of(tensor), filled = tslt_pb_present(message) & TSLT_ONNX_DATA_FIELDS;
    if (!tensor->count && !filled)
        return tslt_tensor_set_bytes(tensor, tslt_blob_of_memory("", 0), error);
    if (!filled)
        return tslt_fail_invalid(error, "size_mismatch", "%s%s has no data",
                                 tslt_dtype_name(tensor->dtype),
                                 tslt_shape_text(tensor->shape, tensor->rank).text);
    if (!(filled & TSLT_BIT(field)))
        return tslt_fail_invalid(
            error, "wrong_field", "%s values belong in %s, and these are in %s",
            tslt_dtype_name(tensor->dtype), tslt_onnx_first_field(TSLT_BIT(field)),
            tslt_onnx_first_field(filled));
    if (field == STRING_DATA) {
        tensor->load = load_strings;
        return check_entry_count(tensor, tensor->count, tslt_pb_count(message, field), error);
    }
    if (field != TSLT_ONNX_TENSOR_FLOAT_DATA_FIELD && field != TSLT_ONNX_TENSOR_DOUBLE_DATA_FIELD) {
        tensor->load = load_varints;
        return TSLT_OK;
    }
    tslt_blob floats;
    TSLT_TRY(tslt_pb_packed(tensor->arena, message, field, &floats, error));
    return tslt_tensor_set_bytes(tensor, floats, error);
}

tslt_status tslt_onnx_read_dense(tslt_onnx_reader *reader, tslt_tensor *tensor, tslt_error *error) {
    const tslt_onnx_tensor *message = tslt_onnx_stored_of(tensor)->message;
    size_t rank = tslt_onnx_tensor_count_dims(message);
    const int64_t *dims = tslt_onnx_tensor_view_dims(message);
    TSLT_NEED(dims || !rank, error);
    int32_t code = tslt_onnx_tensor_data_type(message);
    tslt_status status = tslt_tensor_set_shape(tensor, tslt_onnx_dtype_of(code), rank, dims, error);
    if (tensor->dtype == TSLT_DTYPE_UNKNOWN && status != TSLT_ERROR_MEMORY)
        return tslt_fail_invalid(error, "bad_dtype", "data_type %d is not an ONNX element type",
                                 code);
    TSLT_TRY(status);
    if (tslt_onnx_tensor_has_segment(message))
        return tslt_fail_unsupported(error, "this is a segment of a larger tensor, which tenslate, "
                                            "like the onnx package, does not read");
    if (tslt_onnx_is_external(message))
        return tslt_onnx_read_external(reader, tensor, error);
    if (tensor->dtype == TSLT_STRING || !tslt_onnx_tensor_has_raw_data(message))
        return read_typed(tensor, error);
    tslt_blob raw = tslt_pb_blob(TSLT_PB(message), RAW_DATA, 0);
    const tslt_tensor *given = raw.producer ? tslt_onnx_given_tensor(message) : NULL;
    tensor->check = given ? given->check : NULL;
    return tslt_tensor_set_bytes(tensor, given ? given->bytes : raw, error);
}
