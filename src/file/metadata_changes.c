/* Applying --set-meta and --delete-meta. */
#include "base/number.h"
#include "base/text.h"
#include "file/metadata.h"
#include "tensor/cast/cast.h"
#include "tensor/string_values.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>

/* Appends the element that the text spells. False if it spells none, or one that does not fit. */
static bool append_parsed(tslt_buffer *elements, tslt_dtype dtype, tslt_string text) {
    const char *first = text.data, *last = first + text.size;
    union {
        int64_t whole;
        uint64_t natural;
        double real;
    } number = {0};
    tslt_dtype parsed = TSLT_UINT64;
    bool is_whole = text.size;
    if (dtype == TSLT_BOOL) {
        number.natural =
            tslt_string_is_in_any_case(text, "true") || tslt_string_is_in_any_case(text, "1");
        is_whole = number.natural || tslt_string_is_in_any_case(text, "false") ||
                   tslt_string_is_in_any_case(text, "0");
    } else if (!tslt_dtype_is_integer(dtype)) {
        parsed = TSLT_FLOAT64;
        is_whole = is_whole && tslt_parse_f64(first, last, &number.real) == last &&
                   (isfinite(number.real) || !isdigit((unsigned char)last[-1]));
    } else if (is_whole && *first == '-') {
        parsed = TSLT_INT64;
        is_whole = tslt_parse_i64(first, last, &number.whole) == last;
    } else {
        is_whole = is_whole && tslt_parse_u64(first, last, &number.natural) == last;
    }
    uint64_t element = number.natural;
    if (!is_whole ||
        (dtype != TSLT_BOOL && !tslt_cast_elements(parsed, &number, dtype, &element, 1, false)))
        return false;
    tslt_buffer_append(elements, &element, tslt_dtype_width(dtype));
    return true;
}

/* Numbers are not left to a JSON parser, which has neither uint64 nor nan. */
static bool append_numbers(tslt_buffer *elements, tslt_dtype dtype, tslt_string text,
                           int64_t *count) {
    if (!tslt_string_starts(text, "[") || !tslt_string_ends(text, "]"))
        return false;
    text = tslt_trimmed((tslt_string){text.data + 1, text.size - 2});
    for (const char *first = text.data, *end = first + text.size; text.size; ++*count) {
        const char *comma = memchr(first, ',', (size_t)(end - first));
        tslt_string item =
            tslt_trimmed((tslt_string){first, (size_t)((comma ? comma : end) - first)});
        if (item.size > 2 && item.data[0] == '"' && item.data[item.size - 1] == '"')
            item = (tslt_string){item.data + 1, item.size - 2};
        if (!append_parsed(elements, dtype, item))
            return false;
        text.size = comma ? text.size : 0;
        first = comma ? comma + 1 : end;
    }
    return true;
}

static bool append_strings(tslt_buffer *elements, tslt_string text, int64_t *count) {
    json_error_t why;
    json_t *array = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &why);
    elements->failed |= !array && json_error_code(&why) == json_error_out_of_memory;
    bool is_valid = json_is_array(array);
    for (; is_valid && (size_t)*count < json_array_size(array); ++*count) {
        const json_t *item = json_array_get(array, (size_t)*count);
        is_valid = json_is_string(item);
        tslt_strings_append(elements,
                            (tslt_string){json_string_value(item), json_string_length(item)});
    }
    json_decref(array);
    return is_valid;
}

tslt_status tslt_value_parse(tslt_arena *arena, tslt_pair pair, tslt_dtype dtype, bool is_array,
                             const tslt_tensor **out, tslt_error *error) {
    tslt_buffer elements = {0};
    tslt_string text = tslt_trimmed(pair.value);
    int64_t count = is_array ? 0 : -1;
    bool is_valid = !is_array              ? append_parsed(&elements, dtype, text)
                    : dtype == TSLT_STRING ? append_strings(&elements, text, &count)
                                           : append_numbers(&elements, dtype, text, &count);
    tslt_status status =
        elements.failed ? tslt_fail_memory(error)
        : is_valid
            ? tslt_value_new(arena, dtype, count, elements.data, elements.size, out, error)
            : tslt_fail_argument(error, "the key %s takes %s%s, which %s is not",
                                 tslt_quote(pair.key).text, is_array ? "a JSON array of " : "one ",
                                 tslt_dtype_name(dtype), tslt_quote(pair.value).text);
    tslt_buffer_free(&elements);
    return status;
}

typedef struct value_type {
    tslt_dtype dtype;
    bool is_array;
} value_type;

/* Takes ":uint32" or ":string[]" off the end of a key. */
static bool take_type(tslt_string *key, value_type *out) {
    const char *colon = key->size ? memrchr(key->data, ':', key->size) : NULL;
    if (!colon)
        return false;
    tslt_string name = {colon + 1, (size_t)(key->data + key->size - colon - 1)};
    out->is_array = tslt_string_ends(name, "[]");
    name.size -= out->is_array ? 2 : 0;
    tslt_dtype_set allowed = TSLT_BIT(TSLT_BOOL) | TSLT_INTEGER_DTYPES | TSLT_BIT(TSLT_FLOAT32) |
                             TSLT_BIT(TSLT_FLOAT64) | TSLT_BIT(TSLT_STRING);
    for (out->dtype = TSLT_BOOL; out->dtype < TSLT_DTYPE_COUNT; out->dtype++)
        if (allowed & TSLT_BIT(out->dtype) && tslt_string_is(name, tslt_dtype_name(out->dtype))) {
            key->size = (size_t)(colon - key->data);
            return true;
        }
    return false;
}

static tslt_status set_typed(tslt_file *file, tslt_pair entry, tslt_error *error) {
    size_t index = tslt_map_get(&file->metadata_keys, entry.key);
    value_type type;
    if (index != TSLT_ABSENT || !take_type(&entry.key, &type)) {
        const tslt_tensor *old = tslt_file_metadata_value(file, index);
        type = (value_type){.dtype = old ? old->dtype : TSLT_STRING, .is_array = old && old->rank};
        if (old && old->dtype == TSLT_STRING && !old->rank)
            return tslt_fail_refused(error, "%s holds nested values, which --set-meta cannot give",
                                     tslt_quote(entry.key).text);
    }
    const tslt_tensor *value;
    if (type.dtype == TSLT_STRING && !type.is_array)
        return tslt_file_set_metadata(file, entry, error);
    TSLT_TRY(tslt_value_parse(file->arena, entry, type.dtype, type.is_array, &value, error));
    return tslt_file_set_metadata_value(file, entry.key, value, error);
}

/* Fills `out`, which has only its arena, with the keys of `file` that no change deletes. */
static tslt_status copy_undeleted(const tslt_file *file, const tslt_pairs *changes, tslt_file *out,
                                  tslt_error *error) {
    bool *is_deleted = TSLT_NEW_ARRAY(out->arena, bool, file->metadata.count);
    TSLT_NEED(is_deleted, error);
    for (size_t i = 0; i < changes->count; i++) {
        size_t index = tslt_map_get(&file->metadata_keys, changes->items[i].key);
        if (index != TSLT_ABSENT && !changes->items[i].value.data)
            is_deleted[index] = true;
    }
    for (size_t i = 0; i < file->metadata.count; i++)
        if (!is_deleted[i])
            TSLT_TRY(tslt_file_set_metadata_entry(out, file->metadata.items[i],
                                                  tslt_file_metadata_value(file, i), error));
    return TSLT_OK;
}

tslt_status tslt_metadata_changed(tslt_arena *arena, const tslt_file *file,
                                  const tslt_pairs *changes, bool keeps_types,
                                  const tslt_file **out, tslt_error *error) {
    *out = file;
    if (!changes->count)
        return TSLT_OK;
    tslt_file *changed = TSLT_NEW(arena, tslt_file);
    TSLT_NEED(changed, error);
    changed->arena = arena;
    *out = changed;
    TSLT_TRY(copy_undeleted(file, changes, changed, error));
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].value.data)
            TSLT_TRY(keeps_types ? set_typed(changed, changes->items[i], error)
                                 : tslt_file_set_metadata(changed, changes->items[i], error));
    return TSLT_OK;
}

tslt_status tslt_metadata_check_changes(const tslt_file *file, const tslt_pairs *changes,
                                        tslt_error *error) {
    for (size_t i = 0; i < changes->count; i++)
        if (!changes->items[i].value.data &&
            !tslt_file_metadata_text(file, changes->items[i].key).data)
            return tslt_fail_argument(error, "--delete-meta %s matches no key",
                                      tslt_quote(changes->items[i].key).text);
    return TSLT_OK;
}
