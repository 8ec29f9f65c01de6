/* Strings: Arrow's offsets and characters to canonical bytes, and back. They are held whole. */
#include "base/chunks.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/arrow/column.h"
#include "tensor/sparse/sparse.h"
#include "tensor/string_values.h"

#include <stdlib.h>

#define LENGTH_SIZE sizeof(uint64_t)

static tslt_status allocate(tslt_arena *arena, uint64_t size, uint8_t **out, tslt_error *error) {
    TSLT_TRY(tslt_memory_admit(size, "the strings", error));
    *out = tslt_allocate(size);
    TSLT_NEED(*out && tslt_arena_own(arena, free, *out), error);
    return TSLT_OK;
}

static tslt_status hold_buffer(tslt_unpacker *unpacker, const tslt_column_data *data, size_t buffer,
                               uint64_t size, const uint8_t **out, tslt_error *error) {
    tslt_blob bytes;
    TSLT_TRY(tslt_column_bytes(unpacker, data, buffer, size, &bytes, error));
    return tslt_blob_hold(unpacker->arena, &bytes, out, error);
}

tslt_status tslt_column_read_strings(tslt_unpacker *unpacker, tslt_dtype offset_type,
                                     const tslt_column_data *data, uint64_t start, uint64_t count,
                                     tslt_blob *out, tslt_error *error) {
    uint64_t end = start + count;
    const uint8_t *stored, *characters;
    TSLT_TRY(hold_buffer(unpacker, data, TSLT_BUFFER_VALUES,
                         (end + 1) * tslt_dtype_width(offset_type), &stored, error));
    tslt_index offsets = tslt_index_of(stored, offset_type, end + 1);
    uint64_t from = tslt_index_at(&offsets, start), last = tslt_index_at(&offsets, end);
    if (from > last || last > INT64_MAX)
        return tslt_fail_invalid(error, "bad_offsets", "the strings end before they start");
    TSLT_TRY(hold_buffer(unpacker, data, TSLT_BUFFER_CHARACTERS, last, &characters, error));
    uint64_t size = count * LENGTH_SIZE + (last - from);
    uint8_t *next;
    TSLT_TRY(allocate(unpacker->arena, size, &next, error));
    *out = tslt_blob_of_memory(next, size);
    for (uint64_t i = start, to; i < end; i++, from = to) {
        to = tslt_index_at(&offsets, i + 1);
        if (to < from || to > last)
            return tslt_fail_invalid(error, "bad_offsets",
                                     "the offsets of string %" PRIu64 " are out of order", i);
        tslt_store_u64(next, to - from);
        if (to > from)
            memcpy(next + LENGTH_SIZE, characters + from, to - from);
        next += LENGTH_SIZE + (to - from);
    }
    return TSLT_OK;
}

tslt_status tslt_column_split_strings(tslt_arena *arena, const tslt_tensor *tensor,
                                      tslt_column *column, tslt_blob buffers[2],
                                      tslt_error *error) {
    uint64_t size = tensor->bytes.size - tensor->count * LENGTH_SIZE;
    column->kind = TSLT_COLUMN_TEXT;
    column->dtype = tslt_index_dtype_for(size);
    size_t width = tslt_dtype_width(column->dtype);
    const uint8_t *next;
    uint8_t *offsets, *characters;
    TSLT_TRY(tslt_blob_hold(arena, &tensor->bytes, &next, error));
    TSLT_TRY(allocate(arena, (tensor->count + 1) * width, &offsets, error));
    TSLT_TRY(allocate(arena, size, &characters, error));
    buffers[0] = tslt_blob_of_memory(offsets, (tensor->count + 1) * width);
    buffers[1] = tslt_blob_of_memory(characters, size);
    memset(offsets, 0, width);
    for (uint64_t i = 0, end = 0; i < tensor->count; i++) {
        tslt_string text = tslt_strings_next(&next);
        if (!tslt_utf8_valid(text))
            column->kind = TSLT_COLUMN_BINARY;
        tslt_copy(characters + end, text.data, text.size);
        end += text.size;
        memcpy(offsets + (i + 1) * width, &end, width);
    }
    return TSLT_OK;
}
