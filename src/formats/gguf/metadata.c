/* Between the keys of a header and typed metadata. */
#include "file/metadata.h"

#include "base/chunks.h"
#include "base/limits.h"
#include "base/text.h"
#include "file/extras.h"
#include "formats/gguf/gguf.h"
#include "tensor/cast/cast.h"
#include "tensor/string_values.h"

#include <fnmatch.h>

#define LARGEST_ALIGNMENT TSLT_MIB

/* Moves `*at` past an array whose structure is sound. */
static void append_json(tslt_buffer *json, const uint8_t **at) {
    tslt_dtype dtype = tslt_gguf_value_dtype(tslt_load_u32(*at));
    uint64_t count = tslt_load_u64(*at + 4);
    *at += 12;
    tslt_buffer_text(json, "[");
    for (uint64_t i = 0; i < count; i++) {
        tslt_buffer_text(json, i ? ", " : "");
        if (dtype)
            tslt_value_append_element(json, dtype, at);
        else
            append_json(json, at);
    }
    tslt_buffer_text(json, "]");
}

/* An array of arrays is given as JSON. Its `state` is the stored form, which keeps the types. */
static tslt_status load_nested(tslt_tensor *value, tslt_error *error) {
    const uint8_t *at = (const uint8_t *)((const tslt_string *)value->state)->data + 4;
    tslt_buffer canonical = {0};
    tslt_buffer_fill(&canonical, 0, 8);
    append_json(&canonical, &at);
    if (!canonical.failed)
        tslt_store_u64(canonical.data, canonical.size - 8);
    return tslt_tensor_set_strings(value, &canonical, error);
}

static tslt_status add_entry(tslt_file *file, const tslt_gguf_entry *entry, tslt_error *error) {
    tslt_string elements = entry->elements;
    if (entry->dtype == TSLT_STRING && !entry->is_array)
        return tslt_file_set_metadata(
            file, (tslt_pair){entry->key, {elements.data + 8, elements.size - 8}}, error);
    tslt_tensor *value = tslt_tensor_new(file->arena, file->name);
    TSLT_NEED(value, error);
    int64_t count = (int64_t)entry->count;
    if (entry->dtype) {
        TSLT_TRY(tslt_tensor_set_shape(value, entry->dtype, entry->is_array, &count, error));
        TSLT_TRY(
            tslt_tensor_set_bytes(value, tslt_blob_of_memory(elements.data, elements.size), error));
    } else {
        TSLT_TRY(tslt_tensor_set_shape(value, TSLT_STRING, 0, NULL, error));
        value->load = load_nested;
        value->state = tslt_arena_copy(file->arena, &entry->encoded, sizeof entry->encoded);
        TSLT_NEED(value->state, error);
    }
    return tslt_file_set_metadata_value(file, entry->key, value, error);
}

tslt_status tslt_gguf_read_metadata(tslt_file *file, tslt_error *error) {
    tslt_gguf_file *state = file->state;
    const tslt_gguf_header *header = &state->header;
    state->split_keys.arena = file->arena;
    for (size_t i = 0; i < header->keys.count; i++) {
        tslt_gguf_entry entry = tslt_gguf_entry_at(header, i);
        TSLT_TRY(add_entry(tslt_gguf_is_split_key(entry.key) ? &state->split_keys : file, &entry,
                           error));
    }
    if (file->metadata.count + state->split_keys.metadata.count < header->keys.count)
        TSLT_TRY(tslt_file_add_extra(file, error, "the first value of a repeated key"));
    return TSLT_OK;
}

static void append_u32(tslt_buffer *header, uint32_t value) {
    tslt_buffer_append(header, &value, sizeof value);
}

tslt_status tslt_gguf_append_entry(tslt_buffer *header, tslt_arena *arena, tslt_pair pair,
                                   const tslt_tensor *value, tslt_error *error) {
    tslt_strings_append(header, pair.key);
    if (!value) {
        append_u32(header, tslt_gguf_value_number(TSLT_STRING));
        tslt_strings_append(header, pair.value);
        return TSLT_OK;
    }
    if (value->load == load_nested) {
        tslt_buffer_add(header, *(const tslt_string *)value->state);
        return TSLT_OK;
    }
    /* float32 holds each float type that GGUF lacks. */
    if (tslt_gguf_value_number(value->dtype) == UINT32_MAX)
        TSLT_TRY(tslt_tensor_cast_in(arena, value, TSLT_FLOAT32, false, &value, error));
    tslt_blob bytes;
    const uint8_t *elements;
    TSLT_TRY(tslt_tensor_bytes(value, &bytes, error));
    TSLT_TRY(tslt_blob_hold(arena, &bytes, &elements, error));
    if (value->rank)
        append_u32(header, TSLT_GGUF_ARRAY);
    append_u32(header, tslt_gguf_value_number(value->dtype));
    tslt_buffer_append(header, &value->count, value->rank ? sizeof value->count : 0);
    tslt_buffer_append(header, elements, bytes.size);
    return TSLT_OK;
}

tslt_dtype tslt_gguf_usual_type(const tslt_file *metadata, tslt_string key) {
    static const struct {
        const char *pattern; /* one that starts with a dot follows the architecture's name */
        tslt_dtype dtype;
    } rules[] = {
        {TSLT_GGUF_ALIGNMENT, TSLT_UINT32},     {"general.file_type", TSLT_UINT32},
        {TSLT_GGUF_BLOCK_VERSION, TSLT_UINT32}, {"tokenizer.ggml.*_token_id", TSLT_UINT32},
        {"tokenizer.ggml.add_*", TSLT_BOOL},    {".*_count", TSLT_UINT32},
        {".*_count_kv", TSLT_UINT32},           {".*_length", TSLT_UINT32},
        {".vocab_size", TSLT_UINT32},           {".*.sliding_window", TSLT_UINT32},
        {".pooling_type", TSLT_UINT32},         {".*_epsilon", TSLT_FLOAT32},
        {".rope.freq_base*", TSLT_FLOAT32},     {".rope.scaling.*factor", TSLT_FLOAT32},
        {".attention.causal", TSLT_BOOL},
    };
    tslt_string architecture =
        tslt_file_metadata_text(metadata, TSLT_LITERAL(TSLT_GGUF_ARCHITECTURE));
    tslt_phrase name = {0};
    tslt_copy(name.text, key.data, key.size < sizeof name.text ? key.size : 0);
    bool is_own = architecture.size && architecture.size < strlen(name.text) &&
                  memcmp(name.text, architecture.data, architecture.size) == 0;
    for (size_t i = 0; i < TSLT_COUNT(rules); i++) {
        size_t skipped = is_own && rules[i].pattern[0] == '.' ? architecture.size : 0;
        if (fnmatch(rules[i].pattern, name.text + skipped, 0) == 0)
            return rules[i].dtype;
    }
    return TSLT_DTYPE_UNKNOWN;
}

/* Text that is not of the type is refused if the user has just given it, and otherwise stays. */
static tslt_status give_usual_type(tslt_file *metadata, size_t index, bool is_new,
                                   tslt_error *error) {
    tslt_pair pair = metadata->metadata.items[index];
    tslt_dtype dtype = tslt_gguf_usual_type(metadata, pair.key);
    if (!dtype)
        return TSLT_OK;
    const tslt_tensor *value;
    tslt_error caught;
    tslt_status status = tslt_value_parse(metadata->arena, pair, dtype,
                                          tslt_string_starts(pair.value, "["), &value, &caught);
    if (status == TSLT_OK)
        return tslt_file_set_metadata_value(metadata, pair.key, value, error);
    return status == TSLT_ERROR_ARGUMENT && !is_new ? TSLT_OK : tslt_pass(status, &caught, error);
}

static tslt_status check_new_entry(tslt_pair entry, tslt_error *error) {
    if (tslt_gguf_is_split_key(entry.key))
        return tslt_fail_refused(error, "%s follows from the files; --shard-size splits a model",
                                 tslt_quote(entry.key).text);
    if (!entry.key.size || !tslt_utf8_valid(entry.key) || !tslt_utf8_valid(entry.value))
        return tslt_fail_refused(error, "gguf needs a key and text in UTF-8, which %s lacks",
                                 tslt_quote(entry.key).text);
    return TSLT_OK;
}

tslt_status tslt_gguf_collect_metadata(tslt_arena *arena, const tslt_contents *contents,
                                       tslt_file *out, tslt_error *error) {
    out->arena = arena;
    for (size_t i = 0; i < contents->metadata_count; i++) {
        if (!contents->input)
            TSLT_TRY(check_new_entry(contents->metadata[i], error));
        TSLT_TRY(tslt_file_set_metadata_entry(
            out, contents->metadata[i],
            contents->metadata_values ? contents->metadata_values[i] : NULL, error));
    }
    for (size_t i = 0; i < contents->new_metadata.count; i++) {
        tslt_pair entry = contents->new_metadata.items[i];
        TSLT_TRY(check_new_entry(entry, error));
        size_t index = tslt_map_get(&out->metadata_keys, entry.key);
        bool is_old = contents->input && tslt_file_metadata_text(contents->input, entry.key).data;
        if (index != TSLT_ABSENT && !is_old && !tslt_file_metadata_value(out, index))
            TSLT_TRY(give_usual_type(out, index, true, error));
    }
    for (size_t i = 0; !contents->input && i < out->metadata.count; i++)
        if (!tslt_file_metadata_value(out, i))
            TSLT_TRY(give_usual_type(out, i, false, error));
    return TSLT_OK;
}

uint64_t tslt_gguf_integer(const tslt_file *file, tslt_string key, uint64_t fallback) {
    const tslt_tensor *value =
        tslt_file_metadata_value(file, tslt_map_get(&file->metadata_keys, key));
    uint64_t element, number;
    bool is_integer =
        value && !value->rank && tslt_dtype_is_integer(value->dtype) &&
        tslt_tensor_read(value, 0, tslt_dtype_width(value->dtype), &element, NULL) == TSLT_OK;
    return is_integer && tslt_cast_elements(value->dtype, &element, TSLT_UINT64, &number, 1, false)
               ? number
               : fallback;
}

tslt_status tslt_gguf_alignment(const tslt_file *file, uint32_t *out, tslt_error *error) {
    tslt_string key = TSLT_LITERAL(TSLT_GGUF_ALIGNMENT);
    size_t index = tslt_map_get(&file->metadata_keys, key);
    const tslt_tensor *value = tslt_file_metadata_value(file, index);
    uint64_t alignment = index == TSLT_ABSENT                   ? TSLT_GGUF_DEFAULT_ALIGNMENT
                         : value && value->dtype == TSLT_UINT32 ? tslt_gguf_integer(file, key, 0)
                                                                : 0;
    *out = (uint32_t)alignment;
    if (!alignment)
        return tslt_fail_invalid(error, "alignment",
                                 TSLT_GGUF_ALIGNMENT " is not a uint32 above 0");
    if (alignment > LARGEST_ALIGNMENT)
        return tslt_fail_limit(error, TSLT_GGUF_ALIGNMENT " is past the limit of 1 MiB");
    return TSLT_OK;
}
