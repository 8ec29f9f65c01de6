/* Between a FlatArray and a tensor. */
#include "base/chunks.h"
#include "base/context.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "formats/samediff/parts.h"
#include "tensor/string_values.h"
#include "wire/flatbuffers/build.h"
#include "wire/flatbuffers/schema.h"

tslt_dtype tslt_samediff_dtype(int64_t code) {
    const tslt_nd4j_type *type = tslt_nd4j_type_coded(code);
    return type ? type->dtype : TSLT_DTYPE_UNKNOWN;
}

static uint64_t string_offset(const uint8_t *table, uint64_t index, bool big_endian) {
    uint64_t offset = tslt_load_u64(table + 8 * index);
    return big_endian ? __builtin_bswap64(offset) : offset;
}

/* Strings are count + 1 offsets, then the text. The offsets are little-endian whatever the array
 * says, except that early 2019 put the count first and wrote both big-endian. */
static tslt_status load_strings(tslt_tensor *tensor, tslt_error *error) {
    const tslt_blob *stored = tensor->state;
    const uint8_t *table;
    TSLT_TRY(tslt_blob_hold(tensor->arena, stored, &table, error));
    uint64_t count = tensor->count;
    bool is_old = string_offset(table, 0, true) == count && stored->size >= 8 * (count + 2);
    table += is_old ? 8 : 0;
    uint64_t text_size = stored->size - 8 * (count + 1 + is_old), size = 8 * count + text_size;
    uint8_t *bytes = tslt_arena_allocate(tensor->arena, size), *next = bytes;
    TSLT_NEED(bytes, error);
    for (uint64_t i = 0, start = 0; i < count; i++) {
        uint64_t end = string_offset(table, i + 1, is_old);
        if (string_offset(table, i, is_old) != start || end < start || end > text_size)
            return tslt_fail_invalid(error, "bad_string",
                                     "the offsets of string %" PRIu64 " are out of order, or lie "
                                     "outside the %" PRIu64 " bytes of text",
                                     i, text_size);
        tslt_store_u64(next, end - start);
        memcpy(next + 8, table + 8 * (count + 1) + start, end - start);
        next += 8 + end - start;
        start = end;
    }
    if (stored->source)
        tslt_source_evict(stored->source, stored->offset, stored->size);
    return tslt_tensor_set_bytes(tensor, tslt_blob_of_memory(bytes, (size_t)(next - bytes)), error);
}

static tslt_status set_strings(tslt_tensor *tensor, const tslt_shape_info *info, tslt_blob stored,
                               tslt_error *error) {
    if (tensor->count >= stored.size / 8)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "%" PRIu64 " bytes are too few for %" PRIu64 " strings",
                                 stored.size, tensor->count);
    if (!tslt_nd4j_is_row_major(tensor, info))
        return tslt_fail_unsupported(error, "strings are read only in row-major order");
    tensor->state = tslt_arena_copy(tensor->arena, &stored, sizeof stored);
    TSLT_NEED(tensor->state, error);
    tensor->load = load_strings;
    return TSLT_OK;
}

static tslt_status fail_dtype(int8_t code, tslt_error *error) {
    const char *name = code ? tslt_samediff_dtype_name(code) : NULL;
    return name ? tslt_fail_invalid(error, "bad_dtype",
                                    "the type %s is read neither here nor by ND4J", name)
                : tslt_fail_invalid(error, "bad_dtype", "%d is not an array's type", code);
}

static tslt_status read_shape_info(const tslt_samediff_array *array, tslt_shape_info *out,
                                   tslt_error *error) {
    out->count = tslt_samediff_array_shape_count(array);
    TSLT_TRY(tslt_shape_info_admit(out->count, error));
    for (size_t i = 0; i < out->count; i++)
        out->values[i] = tslt_samediff_array_shape(array, i);
    return TSLT_OK;
}

tslt_status tslt_samediff_array_read(tslt_tensor *tensor, const tslt_source *source,
                                     const tslt_samediff_array *array,
                                     const tslt_samediff_variable *owner, tslt_error *error) {
    tslt_shape_info info = {0};
    TSLT_TRY(read_shape_info(array, &info, error));
    int8_t code = tslt_samediff_array_dtype(array), order = tslt_samediff_array_byte_order(array);
    /* ND4J has saved empty arrays under the wrong type. */
    if (tslt_shape_info_is_empty(&info) && tslt_samediff_variable_dtype(owner))
        code = tslt_samediff_variable_dtype(owner);
    if (!tslt_samediff_dtype(code))
        return fail_dtype(code, error);
    TSLT_TRY(tslt_nd4j_set_shape(tensor, tslt_samediff_dtype(code), &info, error));
    /* Later releases of ND4J add fields that put the values elsewhere. */
    if (tslt_flat_require_known(&tslt_samediff_array_descriptor, array, NULL) != TSLT_OK)
        return tslt_fail_unsupported(error, "the array has a field from a release after ND4J "
                                            "1.0.0-M2.1, so tenslate does not read it");
    if (!tslt_samediff_byte_order_name(order))
        return tslt_fail_invalid(error, "bad_enum", "%d is not a byte order", order);
    tslt_string buffer = tslt_samediff_array_buffer_bytes(array);
    tslt_blob stored = tslt_blob_of_pointer(source, buffer.data, buffer.size);
    if (tensor->dtype == TSLT_STRING)
        return tensor->count ? set_strings(tensor, &info, stored, error)
                             : tslt_tensor_set_bytes(tensor, (tslt_blob){0}, error);
    return tslt_nd4j_set_numbers(tensor, &info, stored, order == TSLT_SAMEDIFF_BYTE_ORDER_BE,
                                 error);
}

static bool is_ascii(const uint8_t *text, size_t size) {
    uint8_t bits = 0;
    for (size_t i = 0; i < size; i++)
        bits |= text[i];
    return bits < 0x80;
}

static tslt_status store_strings(tslt_arena *arena, const tslt_tensor *tensor, tslt_blob *out,
                                 tslt_error *error) {
    const uint8_t *next;
    TSLT_TRY(tslt_blob_hold(arena, &tensor->bytes, &next, error));
    uint8_t *table = tslt_arena_allocate(arena, tensor->bytes.size + 8);
    TSLT_NEED(table, error);
    uint8_t *text = table + 8 * (tensor->count + 1);
    uint64_t end = 0;
    tslt_store_u64(table, end);
    for (uint64_t i = 1; i <= tensor->count; i++) {
        tslt_string string = tslt_strings_next(&next);
        memcpy(text + end, string.data, string.size);
        end += string.size;
        tslt_store_u64(table + 8 * i, end);
    }
    if (!is_ascii(text, end))
        tslt_note("tensor %s has text that is not ASCII: it is stored as it is, but ND4J "
                  "1.0.0-M2.1 garbles it after loading",
                  tslt_quote(tensor->name).text);
    *out = tslt_blob_of_memory(table, tensor->bytes.size + 8);
    return TSLT_OK;
}

/* Little-endian, which needs no swap, and is the only order in which ND4J loads every type. */
tslt_status tslt_samediff_array_draft_of(tslt_flat_builder *builder, const tslt_tensor *tensor,
                                         const tslt_samediff_array *replaced,
                                         tslt_samediff_array_draft **out, tslt_error *error) {
    if (!(TSLT_SAMEDIFF_DTYPES & TSLT_BIT(tensor->dtype)))
        return tslt_fail_refused(error, "tensor %s has the type %s, which ND4J cannot load",
                                 tslt_quote(tensor->name).text, tslt_dtype_name(tensor->dtype));
    tslt_shape_info info, before = {0};
    tslt_blob buffer;
    /* A damaged array has no order to keep. */
    bool keeps_order = replaced && !(TSLT_ND4J_COPIED_RAW & TSLT_BIT(tensor->dtype)) &&
                       read_shape_info(replaced, &before, NULL) == TSLT_OK;
    TSLT_TRY(tslt_nd4j_arrange(builder->arena, tensor, keeps_order ? &before : NULL, &info, &buffer,
                               error));
    tslt_samediff_array_init array = {.shape = info.values,
                                      .shape_count = info.count,
                                      .dtype = tslt_nd4j_type_of(tensor->dtype)->code};
    TSLT_TRY(tslt_samediff_array_create(builder, &array, out, error));
    if (!tensor->count)
        return TSLT_OK;
    if (tensor->dtype == TSLT_STRING)
        TSLT_TRY(store_strings(builder->arena, tensor, &buffer, error));
    return tslt_flat_set_blob(*out, TSLT_SAMEDIFF_ARRAY_SLOT_BUFFER, buffer, error);
}

tslt_status tslt_samediff_array_of_tensor(tslt_flat_builder *builder, const tslt_tensor *tensor,
                                          tslt_samediff_array_draft **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    TSLT_NEED(builder, error);
    tslt_status status = tslt_tensor_keep(builder->arena, tslt_tensor_retain(tensor), error);
    if (status == TSLT_OK)
        status = tslt_tensor_check(tensor, error);
    if (status == TSLT_OK)
        status = tslt_tensor_resolve(tensor, &tensor, error);
    if (status == TSLT_OK)
        status = tslt_samediff_array_draft_of(builder, tensor, NULL, out, error);
    builder->failed |= status == TSLT_ERROR_MEMORY;
    return status;
}
