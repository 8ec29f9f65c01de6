/* Plain values, such as an epoch or a learning rate, as typed metadata. */
#include "base/chunks.h"
#include "base/limits.h"
#include "base/number.h"
#include "file/metadata.h"
#include "formats/torch/torch.h"
#include "tensor/string_values.h"

typedef tslt_pickle_value value;

/* What a scalar is as an element of an array; unknown if it can be none. */
static tslt_dtype dtype_of(const value *scalar) {
    switch (scalar->kind) {
    case TSLT_PICKLE_BOOL:
        return TSLT_BOOL;
    case TSLT_PICKLE_INTEGER:
        return TSLT_INT64;
    case TSLT_PICKLE_FLOAT:
        return TSLT_FLOAT64;
    case TSLT_PICKLE_BIG_INTEGER:
        return scalar->text.size == sizeof(uint64_t) + 1 && !scalar->text.data[sizeof(uint64_t)]
                   ? TSLT_UINT64
                   : TSLT_DTYPE_UNKNOWN;
    default:
        return tslt_pickle_is_text(scalar) && scalar->text.data && tslt_utf8_valid(scalar->text)
                   ? TSLT_STRING
                   : TSLT_DTYPE_UNKNOWN;
    }
}

static tslt_dtype dtype_of_items(const value *sequence) {
    return sequence->list.count ? dtype_of(sequence->list.items[0]) : TSLT_INT64;
}

bool tslt_torch_is_plain(const value *plain) {
    if (!tslt_pickle_is_sequence(plain))
        return plain->kind <= TSLT_PICKLE_BYTEARRAY || plain->kind == TSLT_PICKLE_GLOBAL ||
               tslt_pickle_is_bytes(plain) || tslt_numpy_is_scalar(plain);
    tslt_dtype dtype = dtype_of_items(plain);
    for (size_t i = 1; dtype && i < plain->list.count; i++)
        if (dtype_of(plain->list.items[i]) != dtype)
            return false;
    return dtype != TSLT_DTYPE_UNKNOWN;
}

/* In hexadecimal, which takes no arithmetic. */
static void append_big_integer(tslt_buffer *text, tslt_string stored) {
    uint8_t magnitude[TSLT_PICKLE_LONGEST_COPY] = {0};
    bool is_negative = stored.data[stored.size - 1] & 0x80;
    unsigned carry = is_negative;
    size_t size = 1;
    for (size_t i = 0; i < stored.size; i++, carry >>= 8) {
        carry += (uint8_t)(is_negative ? ~stored.data[i] : stored.data[i]);
        magnitude[i] = (uint8_t)carry;
        size = magnitude[i] ? i + 1 : size;
    }
    tslt_buffer_printf(text, "%s0x%x", is_negative ? "-" : "", magnitude[--size]);
    while (size--)
        tslt_buffer_printf(text, "%02x", magnitude[size]);
}

static void append_float(tslt_buffer *text, double real) {
    char digits[TSLT_NUMBER_SIZE + 1];
    *tslt_format_f64(digits, real) = '\0';
    tslt_buffer_printf(text, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

bool tslt_torch_append_scalar(tslt_buffer *text, const value *scalar) {
    bool is_short = scalar->kind >= TSLT_PICKLE_BIG_INTEGER && scalar->text.data;
    if (scalar->kind == TSLT_PICKLE_NONE)
        tslt_buffer_text(text, "None");
    else if (scalar->kind == TSLT_PICKLE_BOOL)
        tslt_buffer_text(text, scalar->integer ? "True" : "False");
    else if (scalar->kind == TSLT_PICKLE_INTEGER)
        tslt_buffer_integer(text, scalar->integer);
    else if (scalar->kind == TSLT_PICKLE_FLOAT)
        append_float(text, scalar->real);
    else if (is_short && scalar->kind == TSLT_PICKLE_BIG_INTEGER)
        append_big_integer(text, scalar->text);
    else if (is_short && (tslt_pickle_is_text(scalar) || scalar->kind == TSLT_PICKLE_GLOBAL))
        tslt_buffer_add(text, scalar->text);
    else
        return false;
    return true;
}

static void append_element(tslt_buffer *bytes, tslt_dtype dtype, const value *scalar) {
    if (dtype == TSLT_STRING)
        tslt_strings_append(bytes, scalar->text);
    else if (dtype == TSLT_UINT64)
        tslt_buffer_append(bytes, scalar->text.data, sizeof(uint64_t));
    else /* `real` lies where `integer` does */
        tslt_buffer_append(bytes, &scalar->integer, tslt_dtype_width(dtype));
}

static tslt_status make_value(tslt_arena *arena, tslt_dtype dtype, int64_t count,
                              tslt_buffer *bytes, const tslt_tensor **out, tslt_error *error) {
    tslt_status status =
        bytes->failed ? tslt_fail_memory(error)
                      : tslt_value_new(arena, dtype, count, bytes->data, bytes->size, out, error);
    tslt_buffer_free(bytes);
    return status;
}

static tslt_status make_of_bytes(tslt_arena *arena, const value *bytes, const tslt_tensor **out,
                                 tslt_error *error) {
    tslt_blob blob;
    const uint8_t *held;
    TSLT_TRY(tslt_pickle_bytes(arena, bytes, UINT64_MAX, &blob, error));
    TSLT_TRY(tslt_blob_hold(arena, &blob, &held, error));
    return tslt_value_new(arena, TSLT_UINT8, (int64_t)blob.size, held, blob.size, out, error);
}

/* One that metadata has no type for, such as a complex number or a date, is kept as its bytes. */
static tslt_status make_of_numpy(tslt_arena *arena, const value *scalar, const tslt_tensor **out,
                                 tslt_error *error) {
    tslt_tensor *number = tslt_tensor_new(arena, NULL);
    TSLT_NEED(*out = number, error);
    tslt_status status = tslt_numpy_describe(scalar, number, error);
    if (status == TSLT_ERROR_UNSUPPORTED ||
        (status == TSLT_OK && tslt_dtype_kind(number->dtype) == TSLT_KIND_COMPLEX))
        return make_of_bytes(arena, tslt_pickle_argument(scalar, 1), out, error);
    return status;
}

tslt_status tslt_torch_plain_value(tslt_arena *arena, const value *plain, const tslt_tensor **out,
                                   tslt_error *error) {
    tslt_buffer bytes = {0};
    *out = NULL;
    if (tslt_pickle_is_sequence(plain)) {
        tslt_dtype dtype = dtype_of_items(plain);
        for (size_t i = 0; i < plain->list.count; i++)
            append_element(&bytes, dtype, plain->list.items[i]);
        return make_value(arena, dtype, (int64_t)plain->list.count, &bytes, out, error);
    }
    if (tslt_numpy_is_scalar(plain))
        return make_of_numpy(arena, plain, out, error);
    tslt_dtype dtype = dtype_of(plain);
    if (tslt_pickle_is_bytes(plain) || (plain->kind == TSLT_PICKLE_OLD_STRING && !dtype))
        return make_of_bytes(arena, plain, out, error);
    if (plain->kind == TSLT_PICKLE_NONE) {
        tslt_strings_append(&bytes, TSLT_LITERAL("null"));
        return make_value(arena, TSLT_STRING, -1, &bytes, out, error);
    }
    if (!dtype || dtype == TSLT_STRING)
        return TSLT_OK;
    append_element(&bytes, dtype, plain);
    return make_value(arena, dtype, -1, &bytes, out, error);
}

tslt_status tslt_torch_set_plain(tslt_file *file, tslt_string key, const value *plain,
                                 tslt_error *error) {
    const tslt_tensor *typed;
    TSLT_TRY(tslt_torch_plain_value(file->arena, plain, &typed, error));
    if (typed)
        return tslt_file_set_metadata_value(file, key, typed, error);
    tslt_buffer text = {0};
    tslt_status status = TSLT_OK;
    if (!tslt_torch_append_scalar(&text, plain)) {
        if (plain->kind != TSLT_PICKLE_TEXT || plain->text.size > TSLT_MAX_HEADER_SIZE)
            return tslt_fail_limit(error, "the value %s takes %s, which is past the limit",
                                   tslt_quote(key).text, tslt_size_text(plain->text.size).text);
        if (tslt_buffer_reserve(&text, plain->text.size)) {
            text.size = plain->text.size;
            status = tslt_blob_read(plain->in_input, 0, text.size, text.data, error);
        }
    }
    tslt_pair entry = {.key = key, .value = tslt_buffer_string(&text)};
    if (status == TSLT_OK)
        status =
            entry.value.data ? tslt_file_set_metadata(file, entry, error) : tslt_fail_memory(error);
    tslt_buffer_free(&text);
    return status;
}
