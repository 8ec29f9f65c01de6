/* Canonical bytes as the buffers of a leaf. Strings become offsets and characters. */
#include "base/decoder.h"
#include "base/text.h"
#include "formats/arrow/bitmap.h"
#include "formats/arrow/column_write.h"
#include "tensor/values/walk.h"

#include <stdlib.h>

#define LONGEST_CHARACTER 4

typedef struct split {
    tslt_blob canonical;
    size_t width; /* of an offset */
} split;

typedef struct split_cursor {
    tslt_string_cursor strings;
    size_t width;
    bool has_begun;
    uint64_t characters; /* so far */
    tslt_string piece;   /* what is left of the one in hand */
} split_cursor;

static tslt_status open_split(const void *input, void **out, tslt_error *error) {
    split_cursor *at = *out = calloc(1, sizeof *at);
    TSLT_NEED(at, error);
    at->strings.blob = ((const split *)input)->canonical;
    at->width = ((const split *)input)->width;
    return TSLT_OK;
}

static void close_split(void *cursor) {
    tslt_window_close(&((split_cursor *)cursor)->strings.window);
    free(cursor);
}

static tslt_status read_offsets(void *cursor, size_t size, bool last, void *out,
                                tslt_error *error) {
    (void)last;
    split_cursor *at = cursor;
    for (size_t done = 0; done < size; done += at->width) {
        if (at->has_begun)
            TSLT_TRY(tslt_string_cursor_next(&at->strings, error));
        at->has_begun = true;
        at->characters += at->strings.left;
        memcpy((char *)out + done, &at->characters, at->width);
    }
    return TSLT_OK;
}

static tslt_status read_characters(void *cursor, size_t size, bool last, void *out,
                                   tslt_error *error) {
    (void)last;
    split_cursor *at = cursor;
    for (size_t done = 0, count; done < size; done += count) {
        while (!at->piece.size && !at->strings.left)
            TSLT_TRY(tslt_string_cursor_next(&at->strings, error));
        if (!at->piece.size)
            TSLT_TRY(tslt_string_cursor_take(&at->strings, &at->piece, error));
        count = tslt_min(size - done, at->piece.size);
        memcpy((char *)out + done, at->piece.data, count);
        at->piece = (tslt_string){at->piece.data + count, at->piece.size - count};
    }
    return TSLT_OK;
}

/* A long string comes in pieces. One that may end inside a character gives that back. */
static tslt_status check_text(tslt_string_cursor *strings, bool *is_text, tslt_error *error) {
    while (*is_text && strings->left) {
        tslt_string piece;
        TSLT_TRY(tslt_string_cursor_take(strings, &piece, error));
        size_t back = strings->left > 0;
        while (back && back < LONGEST_CHARACTER && (piece.data[piece.size - back] & 0xC0) == 0x80)
            back++;
        strings->position -= back;
        strings->left += back;
        *is_text = tslt_utf8_valid((tslt_string){piece.data, piece.size - back});
    }
    return TSLT_OK;
}

static tslt_status measure(tslt_string_cursor *strings, uint64_t count, tslt_leaf_buffers *out,
                           tslt_error *error) {
    bool is_text = true;
    while (strings->begun < count) {
        TSLT_TRY(tslt_string_cursor_next(strings, error));
        out->used += sizeof(uint64_t) + strings->left;
        TSLT_TRY(check_text(strings, &is_text, error));
    }
    out->column.kind = is_text ? TSLT_COLUMN_TEXT : TSLT_COLUMN_BINARY;
    return TSLT_OK;
}

static tslt_status split_strings(tslt_arena *arena, tslt_blob bytes, uint64_t count,
                                 tslt_dtype offsets, tslt_leaf_buffers *out, tslt_error *error) {
    static const tslt_decoder decoders[] = {
        {.open = open_split, .read = read_offsets, .close = close_split},
        {.open = open_split, .read = read_characters, .close = close_split}};
    *out = (tslt_leaf_buffers){.count = 2};
    tslt_string_cursor strings = {.blob = bytes};
    tslt_status status = measure(&strings, count, out, error);
    tslt_window_close(&strings.window);
    TSLT_TRY(status);
    uint64_t characters = out->used - count * sizeof(uint64_t);
    out->column.dtype = characters > INT32_MAX ? TSLT_INT64 : offsets;
    split *input = TSLT_NEW(arena, split);
    TSLT_NEED(input, error);
    *input = (split){.canonical = tslt_blob_slice(bytes, 0, out->used),
                     .width = tslt_dtype_width(out->column.dtype)};
    TSLT_TRY(tslt_blob_decoded(arena, &decoders[0], input, (count + 1) * input->width,
                               (unsigned)input->width, &out->blobs[0], error));
    return tslt_blob_decoded(arena, &decoders[1], input, characters, 1, &out->blobs[1], error);
}

tslt_status tslt_leaf_buffers_make(tslt_arena *arena, tslt_dtype dtype, tslt_blob bytes,
                                   uint64_t count, tslt_dtype offsets, tslt_leaf_buffers *out,
                                   tslt_error *error) {
    if (dtype == TSLT_STRING)
        return split_strings(arena, bytes, count, offsets, out, error);
    uint64_t size = count * tslt_dtype_width(dtype);
    *out = (tslt_leaf_buffers){.column = tslt_column_of_values(dtype),
                               .blobs = {tslt_blob_slice(bytes, 0, size)},
                               .count = 1,
                               .used = size};
    return dtype == TSLT_BOOL ? tslt_bitmap_pack(arena, out->blobs[0], &out->blobs[0], error)
                              : TSLT_OK;
}
