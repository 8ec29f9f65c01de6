/* What breaks the specification is an error. What only ggml, and so llama.cpp, refuses is a
 * warning. */
#include "base/text.h"
#include "file/metadata.h"
#include "formats/gguf/gguf.h"
#include "tensor/string_values.h"

#define ERROR(...) tslt_findings_add(findings, TSLT_SEVERITY_ERROR, __VA_ARGS__)
#define WARNING(...) tslt_findings_add(findings, TSLT_SEVERITY_WARNING, __VA_ARGS__)
#define REFUSED ", which llama.cpp refuses"

static void verify_elements(const tslt_gguf_entry *entry, int64_t offset, tslt_findings *findings) {
    const uint8_t *at = (const uint8_t *)entry->elements.data;
    for (uint64_t i = 0; entry->dtype == TSLT_BOOL && i < entry->count; i++)
        if (at[i] > 1) {
            ERROR("value_range", entry->key, offset, "it holds %u, and a bool is 0 or 1", at[i]);
            return;
        }
    for (uint64_t i = 0; entry->dtype == TSLT_STRING && i < entry->count; i++)
        if (!tslt_utf8_valid(tslt_strings_next(&at))) {
            WARNING("not_utf8", entry->key, offset,
                    "string %" PRIu64 " is not UTF-8, so the gguf package cannot show it", i);
            return;
        }
}

static tslt_status verify_keys(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    const tslt_gguf_header *header = &((const tslt_gguf_file *)file->state)->header;
    tslt_map seen = {0};
    for (size_t i = 0; i < header->keys.count; i++) {
        tslt_gguf_entry entry = tslt_gguf_entry_at(header, i);
        int64_t offset = header->keys.items[i];
        size_t *first = tslt_map_at(&seen, findings->arena, entry.key);
        TSLT_NEED(first, error);
        if (*first != TSLT_ABSENT)
            ERROR("duplicate_key", entry.key, offset, "an earlier entry has this key too");
        *first = i;
        if (!entry.key.size || entry.key.size > UINT16_MAX || !tslt_utf8_valid(entry.key))
            ERROR("bad_key", entry.key, offset, "a key is text of 1 to 65535 bytes");
        if (!entry.dtype)
            WARNING("nested_array", entry.key, offset, "it is an array of arrays" REFUSED);
        tslt_dtype usual = tslt_gguf_usual_type(file, entry.key);
        bool counts = usual == TSLT_UINT32 && entry.is_array && entry.dtype == TSLT_INT32;
        if (usual && entry.dtype && entry.dtype != usual && !counts)
            WARNING("key_type", entry.key, offset, "it is %s, and llama.cpp wants %s",
                    tslt_dtype_name(entry.dtype), tslt_dtype_name(usual));
        verify_elements(&entry, offset, findings);
    }
    return TSLT_OK;
}

static void verify_record(const tslt_tensor *tensor, tslt_string name, tslt_findings *findings) {
    if (name.size > TSLT_GGUF_LONGEST_NAME)
        tslt_findings_add(
            findings,
            name.size > TSLT_GGUF_LONGEST_NAME + 1 ? TSLT_SEVERITY_ERROR : TSLT_SEVERITY_WARNING,
            "name_too_long", tensor->path, tensor->offset,
            "the name has %zu bytes, and llama.cpp takes %d", name.size, TSLT_GGUF_LONGEST_NAME);
    if (!tslt_utf8_valid(name))
        ERROR("not_utf8", tensor->path, tensor->offset, "the name is not UTF-8");
    if (tensor->rank > TSLT_GGUF_HIGHEST_RANK && !tensor->fault)
        ERROR("bad_dims", tensor->path, tensor->offset, "it has rank %u, and GGUF allows %d",
              tensor->rank, TSLT_GGUF_HIGHEST_RANK);
}

/* `place` is the location of a later split, and empty for the first. */
static tslt_status verify_one_file(const tslt_file *file, tslt_string place,
                                   tslt_findings *findings, tslt_error *error) {
    const tslt_gguf_file *state = file->state;
    TSLT_TRY(verify_keys(file, findings, error));
    bool has_broken = false;
    for (size_t i = 0; i < state->header.records.count; i++) {
        verify_record(file->tensors.items[i], tslt_gguf_record_at(&state->header, i).name,
                      findings);
        has_broken |= file->tensors.items[i]->fault != NULL;
    }
    if (state->header.is_big_endian)
        WARNING("big_endian", place, 4,
                "it is big-endian" REFUSED " on a little-endian machine; convert turns it round");
    if (state->alignment & (state->alignment - 1))
        WARNING("alignment", TSLT_LITERAL(TSLT_GGUF_ALIGNMENT), TSLT_NO_OFFSET,
                "%" PRIu32 " is not a power of two" REFUSED, state->alignment);
    if (has_broken)
        return TSLT_OK;
    if (state->first_stray != TSLT_ABSENT) {
        const tslt_tensor *stray = file->tensors.items[state->first_stray];
        WARNING("tensor_order", stray->path, stray->offset,
                "its bytes do not follow those of the tensor before" REFUSED
                "; convert mends that");
    }
    if (state->data_end &&
        state->data_start + tslt_round_up(state->data_end, state->alignment) > file->source->size)
        WARNING("padding", place, (int64_t)file->source->size,
                "the last tensor has no padding, so ggml cannot read the data in one piece");
    return TSLT_OK;
}

tslt_status tslt_gguf_verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    TSLT_TRY(verify_one_file(file, (tslt_string){0}, findings, error));
    for (size_t i = 0; i < file->companions.count; i++) {
        const tslt_companion *split = file->companions.items[i];
        if (split->part)
            TSLT_TRY(verify_one_file(split->part, split->about.location, findings, error));
    }
    tslt_gguf_verify_splits(file, findings);
    uint64_t version = tslt_gguf_integer(file, TSLT_LITERAL(TSLT_GGUF_BLOCK_VERSION), 0);
    if (version > TSLT_GGUF_NEWEST_BLOCKS)
        WARNING("version_too_new", TSLT_LITERAL(TSLT_GGUF_BLOCK_VERSION), TSLT_NO_OFFSET,
                "it is %" PRIu64 ", and tenslate, like llama.cpp, reads all blocks as version %d",
                version, TSLT_GGUF_NEWEST_BLOCKS);
    return TSLT_OK;
}
