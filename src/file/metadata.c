#include "file/metadata.h"

#include "base/chunks.h"
#include "tensor/element.h"
#include "tensor/string_values.h"

/* The elements of an array that its pair shows. */
#define SHOWN 8

void tslt_value_append_element(tslt_buffer *text, tslt_dtype dtype, const uint8_t **element) {
    if (dtype == TSLT_STRING) {
        tslt_buffer_json_string(text, tslt_strings_next(element));
        return;
    }
    tslt_phrase number = tslt_element_text(dtype, *element, 0);
    if (dtype == TSLT_BOOL)
        tslt_buffer_text(text, **element ? "true" : "false");
    else if (strchr(number.text, 'n')) /* JSON has no nan or inf */
        tslt_buffer_json_string(text, tslt_string_of(number.text));
    else
        tslt_buffer_text(text, number.text);
    *element += tslt_dtype_width(dtype);
}

static void append_scalar(tslt_buffer *text, tslt_dtype dtype, const uint8_t *element) {
    if (dtype == TSLT_STRING)
        tslt_buffer_add(text, tslt_strings_next(&element));
    else if (dtype == TSLT_BOOL)
        tslt_value_append_element(text, dtype, &element);
    else
        tslt_buffer_text(text, tslt_element_text(dtype, element, 0).text);
}

tslt_status tslt_value_append(tslt_buffer *text, tslt_arena *scratch, const tslt_tensor *value,
                              uint64_t most, tslt_error *error) {
    tslt_blob bytes;
    const uint8_t *element;
    TSLT_TRY(tslt_tensor_bytes(value, &bytes, error));
    TSLT_TRY(tslt_blob_hold(scratch, &bytes, &element, error));
    if (!value->rank) {
        append_scalar(text, value->dtype, element);
        return TSLT_OK;
    }
    tslt_buffer_text(text, "[");
    for (uint64_t i = 0; i < tslt_min(value->count, most); i++) {
        tslt_buffer_text(text, i ? ", " : "");
        tslt_value_append_element(text, value->dtype, &element);
    }
    if (value->count > most)
        tslt_buffer_printf(text, ", ... %" PRIu64 " in all", value->count);
    tslt_buffer_text(text, "]");
    return TSLT_OK;
}

static tslt_status text_of(tslt_arena *arena, const tslt_tensor *value, uint64_t most,
                           tslt_string *out, tslt_error *error) {
    tslt_buffer text = {0};
    tslt_status status = tslt_value_append(&text, arena, value, most, error);
    *out = tslt_buffer_finish(&text, arena);
    TSLT_TRY(status);
    TSLT_NEED(out->data, error);
    return TSLT_OK;
}

/* The list of values is empty until one has a type, and from then on as long as the pairs. */
tslt_status tslt_file_set_metadata_entry(tslt_file *file, tslt_pair entry, const tslt_tensor *value,
                                         tslt_error *error) {
    TSLT_TRY(tslt_file_add_pair(file, &file->metadata, entry, error));
    size_t added = file->metadata.count - 1;
    size_t *index = tslt_map_at(&file->metadata_keys, file->arena, file->metadata.items[added].key);
    TSLT_NEED(index, error);
    if (*index == TSLT_ABSENT)
        *index = added;
    else
        file->metadata.items[*index] = file->metadata.items[--file->metadata.count];
    if (!value && !file->metadata_values.count)
        return TSLT_OK;
    while (file->metadata_values.count < file->metadata.count)
        TSLT_NEED(TSLT_PUSH(file->arena, file->metadata_values, NULL), error);
    file->metadata_values.items[*index] = value;
    return TSLT_OK;
}

tslt_status tslt_file_set_metadata(tslt_file *file, tslt_pair entry, tslt_error *error) {
    return tslt_file_set_metadata_entry(file, entry, NULL, error);
}

tslt_status tslt_file_set_metadata_value(tslt_file *file, tslt_string key, const tslt_tensor *value,
                                         tslt_error *error) {
    tslt_pair entry = {.key = key};
    TSLT_TRY(text_of(file->arena, value, SHOWN, &entry.value, error));
    return tslt_file_set_metadata_entry(file, entry, value, error);
}

tslt_status tslt_value_new(tslt_arena *arena, tslt_dtype dtype, int64_t count, const void *bytes,
                           size_t size, const tslt_tensor **out, tslt_error *error) {
    tslt_tensor *value = tslt_tensor_new(arena, NULL);
    const void *copy = tslt_arena_copy(arena, bytes, size);
    TSLT_NEED(value && copy, error);
    *out = value;
    TSLT_TRY(tslt_tensor_set_shape(value, dtype, count >= 0, &count, error));
    return tslt_tensor_set_bytes(value, tslt_blob_of_memory(copy, size), error);
}

tslt_status tslt_file_set_metadata_scalar(tslt_file *file, tslt_string key, tslt_dtype dtype,
                                          const void *element, tslt_error *error) {
    const tslt_tensor *value;
    TSLT_TRY(
        tslt_value_new(file->arena, dtype, -1, element, tslt_dtype_width(dtype), &value, error));
    return tslt_file_set_metadata_value(file, key, value, error);
}

tslt_status tslt_file_copy_metadata(tslt_file *to, const tslt_file *from, tslt_error *error) {
    if (from->metadata_values.count && from->arena != to->arena)
        TSLT_NEED(tslt_arena_hold(to->arena, from->arena), error);
    for (size_t i = 0; i < from->metadata.count; i++)
        TSLT_TRY(tslt_file_set_metadata_entry(to, from->metadata.items[i],
                                              tslt_file_metadata_value(from, i), error));
    return TSLT_OK;
}

tslt_status tslt_metadata_as_text(tslt_arena *arena, const tslt_pair *pairs,
                                  const tslt_tensor *const *values, size_t count,
                                  const tslt_pair **out, tslt_error *error) {
    *out = pairs;
    if (!values)
        return TSLT_OK;
    tslt_pair *full = tslt_arena_copy(arena, pairs, count * sizeof *pairs);
    TSLT_NEED(full, error);
    for (size_t i = 0; i < count; i++)
        if (values[i] && values[i]->count > SHOWN)
            TSLT_TRY(text_of(arena, values[i], UINT64_MAX, &full[i].value, error));
    *out = full;
    return TSLT_OK;
}

tslt_string tslt_file_metadata_text(const tslt_file *file, tslt_string key) {
    size_t index = tslt_map_get(&file->metadata_keys, key);
    return index == TSLT_ABSENT ? (tslt_string){0} : file->metadata.items[index].value;
}

const tslt_pair *tslt_file_metadata(const tslt_file *file, size_t *count) {
    *count = file->metadata.count;
    return file->metadata.items;
}

const tslt_tensor *tslt_file_metadata_value(const tslt_file *file, size_t index) {
    return index < file->metadata_values.count ? file->metadata_values.items[index] : NULL;
}
