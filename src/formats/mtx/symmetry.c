/* The whole matrix from the triangle that a file stores. */
#include "base/map.h"
#include "formats/mtx/mtx.h"

#define SIGN_BIT ((uint64_t)1 << 63)

static size_t words_in_value(const tslt_mtx_header *header) {
    return tslt_dtype_part_count(header->form.dtype);
}

/* Writes the value that lies across the diagonal from the table's entry. */
static tslt_status reflect(const tslt_mtx_header *header, const tslt_text_table *table,
                           uint64_t entry, uint64_t *out, tslt_error *error) {
    tslt_dtype dtype = header->form.dtype;
    size_t words = words_in_value(header);
    const uint64_t *value = (const uint64_t *)table->values + entry * words;
    bool skew = header->symmetry == TSLT_SKEW_SYMMETRIC;
    if (skew && tslt_dtype_is_integer(dtype)) {
        *out = -*value;
        if (dtype == TSLT_INT64 ? *value == SIGN_BIT : *value != 0)
            return tslt_text_blame(&header->form, entry, "bad_number",
                                   "the value's negative does not fit in its type", error);
        return TSLT_OK;
    }
    out[0] = value[0] ^ (skew ? SIGN_BIT : 0);
    if (words == 2)
        out[1] = value[1] ^ (header->symmetry != TSLT_SYMMETRIC ? SIGN_BIT : 0);
    return TSLT_OK;
}

TSLT_INLINE uint64_t coordinate(const tslt_text_table *table, size_t width, size_t axis,
                                uint64_t entry) {
    return tslt_load_unsigned((const char *)table->indices[axis] + entry * width, width);
}

/* The first entry whose mirror image came before it, or else `count`. */
static tslt_status find_mirrored(tslt_arena *arena, const tslt_text_table *table, size_t width,
                                 uint64_t count, uint64_t *entry, tslt_error *error) {
    tslt_map below_diagonal = {0};
    for (*entry = 0; *entry < count; ++*entry) {
        uint64_t row = coordinate(table, width, 0, *entry);
        uint64_t column = coordinate(table, width, 1, *entry);
        uint64_t place[] = {tslt_max(row, column), tslt_min(row, column)};
        const char *key = tslt_arena_copy(arena, place, sizeof place);
        size_t *below =
            key ? tslt_map_at(&below_diagonal, arena, (tslt_string){key, sizeof place}) : NULL;
        TSLT_NEED(below, error);
        if (*below == (row <= column))
            break;
        *below = row > column;
    }
    return TSLT_OK;
}

/* Entries may lie on both sides of the diagonal, as long as none is given on both. */
static tslt_status refuse_both_triangles(const tslt_text_form *form, const tslt_text_table *table,
                                         tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    uint64_t entry;
    tslt_status status = find_mirrored(arena, table, tslt_dtype_width(form->index_dtype),
                                       form->count, &entry, error);
    tslt_arena_release(arena);
    if (status != TSLT_OK || entry == form->count)
        return status;
    return tslt_text_blame(form, entry, "both_triangles",
                           "this entry mirrors an earlier one, but a symmetric file stores one "
                           "triangle; if it has both, its banner should say 'general'",
                           error);
}

static tslt_status mirror_entries(const tslt_mtx_header *header, tslt_text_table *table,
                                  tslt_error *error) {
    const tslt_text_form *form = &header->form;
    size_t width = tslt_dtype_width(form->index_dtype), words = words_in_value(header);
    uint64_t *values = table->values, count = form->count;
    bool has_upper = false, has_lower = false;
    for (uint64_t entry = 0; entry < form->count; entry++) {
        uint64_t row = coordinate(table, width, 0, entry);
        uint64_t column = coordinate(table, width, 1, entry);
        if (row != column) {
            has_upper |= row < column;
            has_lower |= row > column;
            tslt_store_unsigned((char *)table->indices[0] + count * width, width, column);
            tslt_store_unsigned((char *)table->indices[1] + count * width, width, row);
            TSLT_TRY(reflect(header, table, entry, values + count++ * words, error));
        } else if (header->symmetry == TSLT_SKEW_SYMMETRIC &&
                   tslt_any_nonzero(form->dtype, values + entry * words, 1)) {
            return tslt_text_blame(form, entry, "bad_entry",
                                   "a skew-symmetric matrix has only zeros on its diagonal", error);
        }
    }
    table->facts.count = count;
    return has_upper && has_lower ? refuse_both_triangles(form, table, error) : TSLT_OK;
}

tslt_status tslt_mtx_set_entries(tslt_tensor *tensor, const tslt_mtx_header *header,
                                 tslt_text_table *table, tslt_error *error) {
    if (header->symmetry != TSLT_GENERAL)
        TSLT_TRY(mirror_entries(header, table, error));
    return tslt_text_to_coo(table, &header->form, tensor, error);
}

/* The file has the lower triangle column by column, and so does the result. */
static tslt_status mirror_array(const tslt_mtx_header *header, const tslt_text_table *table,
                                uint64_t *whole, tslt_error *error) {
    uint64_t size = (uint64_t)header->shape[0], entry = 0;
    size_t words = words_in_value(header);
    const uint64_t *values = table->values;
    for (uint64_t column = 0; column < size; column++) {
        uint64_t *diagonal = whole + (column * size + column) * words;
        uint64_t skipped = header->symmetry == TSLT_SKEW_SYMMETRIC;
        for (uint64_t row = column + 1; row < size; row++)
            TSLT_TRY(reflect(header, table, entry + row - column - skipped,
                             whole + (row * size + column) * words, error));
        size_t stored = size - column - skipped;
        memset(diagonal, 0, words * sizeof *whole);
        memcpy(diagonal + skipped * words, values + entry * words, stored * words * sizeof *whole);
        entry += stored;
    }
    return TSLT_OK;
}

tslt_status tslt_mtx_set_array(tslt_tensor *tensor, const tslt_mtx_header *header,
                               tslt_text_table *table, tslt_error *error) {
    size_t width = tslt_dtype_width(tensor->dtype);
    void *elements = table->values;
    if (header->symmetry != TSLT_GENERAL) {
        TSLT_TRY(tslt_sparse_allocate(tensor->arena, tensor->count, width, &elements, error));
        TSLT_TRY(mirror_array(header, table, elements, error));
        tslt_text_clear(table);
    }
    int64_t strides[] = {(int64_t)width, (int64_t)width * header->shape[0]};
    tslt_strided stored = {tslt_blob_of_memory(elements, tensor->count * width), 0, strides};
    return tslt_tensor_set_strided(tensor, &stored, error);
}
