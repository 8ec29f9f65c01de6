#include "base/number.h"
#include "wire/json/base64.h"
#include "wire/json/spelling.h"

#include <math.h>

/* Up to here a double holds every whole number, so one written with a point or an exponent is
 * exact. */
#define LARGEST_EXACT 9007199254740991.0

static void append_path(tslt_buffer *path, const tslt_json_node *node) {
    if (node->parent)
        append_path(path, node->parent);
    if (node->key)
        tslt_buffer_printf(path, "%s%s", path->size ? "." : "", node->key);
    else if (node->parent)
        tslt_buffer_printf(path, "[%zu]", node->index);
}

void tslt_json_locate(const tslt_json_node *node, tslt_error *error) {
    tslt_buffer path = {0};
    append_path(&path, node);
    tslt_error_locate(error, NULL, tslt_buffer_string(&path), TSLT_NO_OFFSET);
    tslt_buffer_free(&path);
}

/* `data` is NULL unless the value is a string that jansson holds. */
static tslt_string short_string(const json_t *value) {
    if (tslt_json_payload_of(value, &(tslt_json_payload){0}))
        return (tslt_string){0};
    return (tslt_string){json_string_value(value), json_string_length(value)};
}

tslt_phrase tslt_json_describe(const tslt_json_node *node) {
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a long string",
        [JSON_TRUE] = "true",        [JSON_FALSE] = "false",    [JSON_NULL] = "null"};
    tslt_phrase phrase = {0};
    tslt_string text = short_string(node->value);
    if (text.data)
        return tslt_quote(text);
    if (json_is_integer(node->value))
        tslt_format_i64(phrase.text, json_integer_value(node->value));
    else if (json_is_real(node->value))
        tslt_format_f64(phrase.text, json_real_value(node->value));
    else
        strcpy(phrase.text, node->value ? kinds[json_typeof(node->value)] : "nothing");
    return phrase;
}

tslt_status tslt_json_expect(const tslt_json_node *node, json_type type, tslt_error *error) {
    if (node->value && json_typeof(node->value) == type)
        return TSLT_OK;
    return tslt_json_fail_expected(node, error, type == JSON_OBJECT ? "an object" : "an array");
}

tslt_status tslt_json_read_bool(const tslt_json_node *node, bool *out, tslt_error *error) {
    *out = json_is_true(node->value);
    return json_is_boolean(node->value) ? TSLT_OK
                                        : tslt_json_fail_expected(node, error, "true or false");
}

/* ---- Numbers ---- */

static bool as_integer(const json_t *value, int64_t *out) {
    tslt_string text = short_string(value);
    if (text.data)
        return tslt_parse_i64(text.data, text.data + text.size, out) == text.data + text.size;
    if (json_is_real(value)) {
        double real = json_real_value(value);
        *out = fabs(real) <= LARGEST_EXACT ? (int64_t)real : 0;
        return (double)*out == real;
    }
    *out = json_integer_value(value);
    return json_is_integer(value);
}

static tslt_status fail_integer(const tslt_json_node *node, int64_t least, uint64_t most,
                                tslt_error *error) {
    char wanted[96];
    snprintf(wanted, sizeof wanted, "a whole number from %" PRId64 " to %" PRIu64, least, most);
    return tslt_json_fail_expected(node, error, wanted);
}

tslt_status tslt_json_read_signed(const tslt_json_node *node, int64_t least, int64_t most,
                                  int64_t *out, tslt_error *error) {
    if (as_integer(node->value, out) && *out >= least && *out <= most)
        return TSLT_OK;
    return fail_integer(node, least, (uint64_t)most, error);
}

tslt_status tslt_json_read_unsigned(const tslt_json_node *node, uint64_t most, uint64_t *out,
                                    tslt_error *error) {
    tslt_string text = short_string(node->value);
    int64_t value = 0;
    bool is_whole = as_integer(node->value, &value) && value >= 0;
    *out = (uint64_t)value;
    if (!is_whole && text.data)
        is_whole = tslt_parse_u64(text.data, text.data + text.size, out) == text.data + text.size;
    return is_whole && *out <= most ? TSLT_OK : fail_integer(node, 0, most, error);
}

/* Any value but a NaN. An infinity must be spelled out, and not be a number that is too large. */
static bool as_real(const json_t *value, double *out) {
    tslt_string text = short_string(value);
    *out = json_number_value(value);
    if (!text.data)
        return json_is_number(value);
    *out = text.data[0] == '-' ? -INFINITY : INFINITY;
    return tslt_string_is(text, "Infinity") || tslt_string_is(text, "-Infinity") ||
           (tslt_parse_f64(text.data, text.data + text.size, out) == text.data + text.size &&
            isfinite(*out));
}

/* The caller checks that the bits are those of a NaN. */
static bool as_nan(const json_t *value, uint64_t usual_bits, size_t digit_count, uint64_t *bits) {
    tslt_string text = short_string(value);
    size_t prefix = strlen(TSLT_JSON_NAN_PREFIX);
    *bits = usual_bits;
    if (text.size != prefix + digit_count || !tslt_string_starts(text, TSLT_JSON_NAN_PREFIX) ||
        strspn(text.data + prefix, "0123456789abcdefABCDEF") != digit_count)
        return tslt_string_is(text, "NaN");
    *bits = strtoull(text.data + prefix, NULL, 16);
    return true;
}

tslt_status tslt_json_read_f32(const tslt_json_node *node, uint32_t *bits, tslt_error *error) {
    double real;
    uint64_t nan;
    if (as_real(node->value, &real) && !isinf((float)real) == !isinf(real)) {
        tslt_store_f32(bits, (float)real);
        return TSLT_OK;
    }
    bool is_nan = as_nan(node->value, TSLT_JSON_NAN32, 8, &nan);
    *bits = (uint32_t)nan;
    return is_nan && isnan(tslt_load_f32(bits))
               ? TSLT_OK
               : tslt_json_fail_expected(node, error, "a float32, \"Infinity\" or \"NaN\"");
}

tslt_status tslt_json_read_f64(const tslt_json_node *node, uint64_t *bits, tslt_error *error) {
    double real;
    if (as_real(node->value, &real)) {
        tslt_store_f64(bits, real);
        return TSLT_OK;
    }
    return as_nan(node->value, TSLT_JSON_NAN64, 16, bits) && isnan(tslt_load_f64(bits))
               ? TSLT_OK
               : tslt_json_fail_expected(node, error, "a float64, \"Infinity\" or \"NaN\"");
}

/* ---- Text and bytes ---- */

static bool is_well_padded(uint64_t digit_count, size_t padding) {
    return digit_count % 4 != 1 && (!padding || padding == (4 - digit_count % 4) % 4);
}

tslt_status tslt_json_read_bytes(const tslt_json_node *node, tslt_arena *arena, tslt_blob *out,
                                 tslt_error *error) {
    tslt_json_payload payload;
    if (tslt_json_payload_of(node->value, &payload) &&
        is_well_padded(payload.text.size - payload.padding, payload.padding)) {
        tslt_base64_stream *stream = TSLT_NEW(arena, tslt_base64_stream);
        TSLT_NEED(stream, error);
        *out = tslt_base64_decoding(
            stream, tslt_blob_slice(payload.text, 0, payload.text.size - payload.padding));
        return TSLT_OK;
    }
    tslt_string text = short_string(node->value);
    size_t count = tslt_base64_span((const uint8_t *)text.data, text.size);
    if (!text.data || strspn(text.data + count, "=") != text.size - count ||
        !is_well_padded(count, text.size - count))
        return tslt_json_fail_expected(node, error, "bytes in base64");
    uint8_t *bytes = tslt_arena_allocate(arena, tslt_base64_decoded_size(count));
    TSLT_NEED(bytes, error);
    tslt_base64_decode((const uint8_t *)text.data, count, bytes);
    *out = tslt_blob_of_memory(bytes, tslt_base64_decoded_size(count));
    return TSLT_OK;
}

tslt_status tslt_json_read_text(const tslt_json_node *node, tslt_arena *arena, tslt_string *out,
                                tslt_error *error) {
    if ((*out = short_string(node->value)).data)
        return TSLT_OK;
    tslt_json_payload payload;
    if (!tslt_json_payload_of(node->value, &payload)) {
        tslt_json_node raw = tslt_json_member(node, TSLT_JSON_RAW_TEXT);
        if (!raw.value || json_object_size(node->value) != 1)
            return tslt_json_fail_expected(node, error, "a string");
        TSLT_TRY(tslt_json_read_bytes(&raw, arena, &payload.text, error));
    }
    char *text = tslt_arena_zeroed(arena, payload.text.size + 1, 1);
    TSLT_NEED(text, error);
    *out = (tslt_string){text, payload.text.size};
    return tslt_blob_read(&payload.text, 0, payload.text.size, text, error);
}
