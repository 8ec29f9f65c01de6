/* The canonical bytes of a leaf, as blobs that decode any range in bounded memory. */
#include "base/context.h"
#include "base/limits.h"
#include "file/table/rows.h"

#include <stdlib.h>

#define LENGTH_SIZE sizeof(uint64_t)
#define MARK_SPACING (256 * TSLT_KIB)
#define STRING_CURSORS 8

/* ---- Numbers */

static tslt_status open_numbers(const void *leaf, void **out, tslt_error *error) {
    tslt_rows *rows = *out = calloc(1, sizeof *rows);
    TSLT_NEED(rows, error);
    rows->leaf = leaf;
    return TSLT_OK;
}

static tslt_status seek_numbers(void *cursor, uint64_t offset, tslt_error *error) {
    tslt_rows *rows = cursor;
    return tslt_rows_seek(rows, offset / (uint64_t)rows->leaf->column->size, error);
}

static void fill_with_nan(uint8_t *out, size_t count, size_t width) {
    uint64_t nan = width == 2 ? 0x7E00 : width == 4 ? 0x7FC00000 : UINT64_C(0x7FF8) << 48;
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, &nan, width);
}

static tslt_status read_numbers(void *cursor, size_t size, bool last, void *to, tslt_error *error) {
    (void)last;
    tslt_rows *rows = cursor;
    const tslt_table_reader *reader = rows->leaf->table->reader;
    size_t width = (size_t)rows->leaf->column->size;
    uint8_t *out = to;
    for (size_t left = size / width, count; left; left -= count, out += count * width) {
        TSLT_TRY(tslt_rows_fill(rows, error));
        count = tslt_min(left, rows->run.count);
        if (rows->run.kind == TSLT_SLOT_VALUE)
            TSLT_TRY(reader->take(rows->cursor, count, out, error));
        else
            fill_with_nan(out, count, width);
        tslt_rows_advance(rows, count);
    }
    return tslt_rows_pause(rows, error);
}

static void close_rows(void *cursor) {
    tslt_rows_close(cursor);
    free(cursor);
}

tslt_status tslt_leaf_numbers(tslt_arena *arena, const tslt_leaf *leaf, tslt_blob *out,
                              tslt_error *error) {
    static const tslt_decoder decoder = {
        .open = open_numbers, .seek = seek_numbers, .read = read_numbers, .close = close_rows};
    uint64_t width = (uint64_t)leaf->column->size;
    TSLT_TRY(tslt_blob_decoded_among(arena, leaf->table->cursors, &decoder, leaf,
                                     tslt_table_rows(leaf->table) * leaf->periods[0] * width,
                                     (unsigned)width, out, error));
    tslt_producer *producer = (tslt_producer *)out->producer;
    producer->input = &leaf->table->origin;
    producer->sequential = tslt_table_is_remote(leaf->table);
    return TSLT_OK;
}

/* ---- Strings */

/* Where a string starts in the canonical bytes. */
typedef struct mark {
    uint64_t offset, slot;
} mark;

typedef struct string_index {
    const tslt_leaf *leaf;
    TSLT_LIST(mark) marks;
    uint64_t size;
} string_index;

typedef struct string_cursor {
    tslt_rows rows;
    const string_index *index;
    uint64_t start, end; /* of the string in hand, with its length */
    uint64_t position;
    tslt_string text;
} string_cursor;

static tslt_status next_string(tslt_rows *rows, bool is_wanted, tslt_string *out,
                               tslt_error *error) {
    TSLT_TRY(tslt_rows_fill(rows, error));
    tslt_rows_advance(rows, 1);
    return rows->leaf->table->reader->take_string(rows->cursor, is_wanted, out, error);
}

static tslt_status open_strings(const void *input, void **out, tslt_error *error) {
    string_cursor *at = *out = calloc(1, sizeof *at);
    TSLT_NEED(at, error);
    at->index = input;
    at->rows.leaf = at->index->leaf;
    return TSLT_OK;
}

/* Takes strings until the one in hand covers the position. */
static tslt_status reach_position(string_cursor *at, tslt_error *error) {
    uint64_t slots = tslt_table_rows(at->rows.leaf->table) * at->rows.leaf->periods[0];
    while (at->end <= at->position) {
        if (at->rows.slot == slots)
            return tslt_fail_invalid(error, "size_mismatch",
                                     "the strings changed while they were read");
        TSLT_TRY(next_string(&at->rows, true, &at->text, error));
        at->start = at->end;
        at->end += LENGTH_SIZE + at->text.size;
    }
    return TSLT_OK;
}

static tslt_status seek_strings(void *cursor, uint64_t offset, tslt_error *error) {
    string_cursor *at = cursor;
    const mark *marks = at->index->marks.items;
    size_t low =
        tslt_first_above(&marks->offset, sizeof *marks, at->index->marks.count, offset) - 1;
    at->position = offset;
    if (at->rows.cursor && offset >= at->start && marks[low].offset <= at->end)
        return TSLT_OK;
    at->start = at->end = marks[low].offset;
    return tslt_rows_seek(&at->rows, marks[low].slot, error);
}

static tslt_status read_strings(void *cursor, size_t size, bool last, void *to, tslt_error *error) {
    (void)last;
    string_cursor *at = cursor;
    uint8_t *out = to;
    for (size_t count; size; size -= count, out += count, at->position += count) {
        TSLT_TRY(reach_position(at, error));
        uint64_t inside = at->position - at->start;
        bool in_length = inside < LENGTH_SIZE;
        count = tslt_min(size, in_length ? LENGTH_SIZE - inside : at->end - at->position);
        memcpy(out,
               in_length ? (const char *)&at->text.size + inside
                         : at->text.data + (inside - LENGTH_SIZE),
               count);
    }
    return TSLT_OK;
}

static tslt_status index_strings(tslt_arena *arena, tslt_rows *rows, string_index *index,
                                 tslt_error *error) {
    uint64_t slots = tslt_table_rows(rows->leaf->table) * rows->leaf->periods[0];
    TSLT_TRY(tslt_rows_seek(rows, 0, error));
    for (uint64_t next_mark = 0; rows->slot < slots;) {
        if (index->size >= next_mark) {
            TSLT_TRY(tslt_progress(rows->slot, slots, error));
            TSLT_NEED(TSLT_PUSH(arena, index->marks, (mark){index->size, rows->slot}), error);
            next_mark = index->size + MARK_SPACING;
        }
        tslt_string text;
        TSLT_TRY(next_string(rows, false, &text, error));
        index->size += LENGTH_SIZE + text.size;
        if (index->size > INT64_MAX / 2)
            return tslt_fail_limit(error, "the strings add up to more than 2^62 bytes");
    }
    return tslt_rows_pause(rows, error);
}

tslt_status tslt_leaf_strings(tslt_arena *arena, const tslt_leaf *leaf, tslt_blob *out,
                              tslt_error *error) {
    static const tslt_decoder decoder = {
        .open = open_strings, .seek = seek_strings, .read = read_strings, .close = close_rows};
    string_index *index = TSLT_NEW(arena, string_index);
    tslt_cursors *cursors = tslt_cursors_new(arena, STRING_CURSORS);
    TSLT_NEED(index && cursors, error);
    index->leaf = leaf;
    tslt_rows rows = {.leaf = leaf};
    tslt_status status = index_strings(arena, &rows, index, error);
    tslt_rows_close(&rows);
    TSLT_TRY(status);
    return tslt_blob_decoded_among(arena, cursors, &decoder, index, index->size, 1, out, error);
}
