/* The numbers of a leaf, as a blob that decodes any range in bounded memory. */
#include "file/table/rows.h"

#include <stdlib.h>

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

/* The hints of parked cursors may be stale, so `offset` can lie past the end. */
static uint64_t next_group(const void *input, uint64_t offset) {
    const tslt_leaf *leaf = input;
    uint64_t row_size = leaf->periods[0] * (uint64_t)leaf->column->size;
    uint64_t row = tslt_min(tslt_divide_up(offset, row_size), tslt_table_rows(leaf->table));
    return row ? leaf->table->ends.items[tslt_table_group_of(leaf->table, row - 1)] * row_size : 0;
}

tslt_status tslt_leaf_numbers(tslt_arena *arena, const tslt_leaf *leaf, tslt_blob *out,
                              tslt_error *error) {
    static const tslt_decoder local = {
        .open = open_numbers, .seek = seek_numbers, .read = read_numbers, .close = close_rows};
    static const tslt_decoder remote = {.open = open_numbers,
                                        .seek = seek_numbers,
                                        .next_piece = next_group,
                                        .read = read_numbers,
                                        .close = close_rows};
    uint64_t width = (uint64_t)leaf->column->size;
    TSLT_TRY(tslt_blob_decoded_among(arena, leaf->table->cursors,
                                     tslt_table_is_remote(leaf->table) ? &remote : &local, leaf,
                                     tslt_leaf_slots(leaf) * width, (unsigned)width, out, error));
    ((tslt_producer *)out->producer)->input = &leaf->table->origin;
    return TSLT_OK;
}
