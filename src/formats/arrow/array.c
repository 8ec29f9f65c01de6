/* The buffers of arrays, checked as they are used, and views of whole batches. */
#include "formats/arrow/array.h"

#include "base/bytes.h"
#include "base/context.h"
#include "formats/arrow/bitmap.h"

/* Past this, sizes in bytes could overflow. */
#define MAX_ITEMS (INT64_MAX / 16)
#define OFFSETS_BLOCK 32768

tslt_status tslt_dictionary_add(tslt_arena *arena, tslt_dictionary *dictionary,
                                const tslt_column_data *part, tslt_error *error) {
    size_t count = dictionary->ends.count;
    uint64_t start = count ? dictionary->ends.items[count - 1] : 0;
    if (!tslt_range_fits(start, (uint64_t)part->length, MAX_ITEMS))
        return tslt_fail_invalid(error, "bad_length",
                                 "a dictionary cannot have %" PRId64 " more entries", part->length);
    TSLT_NEED(TSLT_PUSH(arena, dictionary->parts, *part) &&
                  TSLT_PUSH(arena, dictionary->ends, start + (uint64_t)part->length),
              error);
    return TSLT_OK;
}

const tslt_column_data *tslt_array_of(const tslt_table *table, const tslt_column *column,
                                      size_t batch) {
    if (!column->parent)
        return &((const tslt_arrays *)table)->columns[column - table->columns][batch];
    const tslt_column_data *parent = tslt_array_of(table, column->parent, batch);
    return parent && parent->child_count ? &parent->children[column - column->parent->children]
                                         : NULL;
}

tslt_status tslt_array_locate(const tslt_column_data *array, uint64_t *start, uint64_t count,
                              tslt_error *error) {
    if (!tslt_range_fits((uint64_t)array->offset, (uint64_t)array->length, MAX_ITEMS))
        return tslt_fail_invalid(error, "bad_length",
                                 "an array cannot have %" PRId64 " items from item %" PRId64 " on",
                                 array->length, array->offset);
    if (!tslt_range_fits(*start, count, (uint64_t)array->length))
        return tslt_fail_invalid(error, "bad_length",
                                 "%" PRIu64 " items are needed from item %" PRIu64
                                 " on, and the array has %" PRId64,
                                 count, *start, array->length);
    *start += (uint64_t)array->offset;
    return TSLT_OK;
}

static uint64_t end_of(const tslt_column_data *array) {
    return (uint64_t)(array->offset + array->length);
}

tslt_status tslt_array_stored(const tslt_column_data *array, size_t buffer, tslt_blob *out,
                              tslt_error *error) {
    *out = buffer < array->buffer_count ? array->buffers[buffer] : (tslt_blob){0};
    if (out->size && !out->data && !out->producer)
        return tslt_fail_invalid(error, "buffer_range",
                                 "a buffer lies outside the body of its batch");
    return TSLT_OK;
}

tslt_status tslt_array_buffer(tslt_unpacker *unpacker, const tslt_column_data *array, size_t buffer,
                              uint64_t wanted, tslt_blob *out, tslt_error *error) {
    TSLT_TRY(tslt_array_stored(array, buffer, out, error));
    return tslt_unpack(unpacker, array->codec, *out, wanted, out, error);
}

tslt_status tslt_array_bytes(tslt_unpacker *unpacker, const tslt_column_data *array, size_t buffer,
                             uint64_t size, tslt_blob *out, tslt_error *error) {
    TSLT_TRY(tslt_array_buffer(unpacker, array, buffer, size, out, error));
    if (out->size < size)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "%" PRId64 " items take %" PRIu64
                                 " bytes, and their buffer has %" PRIu64,
                                 array->length, size, out->size);
    return TSLT_OK;
}

tslt_status tslt_array_validity(tslt_unpacker *unpacker, const tslt_column_data *array,
                                tslt_blob *out, tslt_error *error) {
    /* A bitmap counts even where the count of nulls is zero: one of the two is then wrong. Java
     * compresses the lack of one like any other buffer. */
    TSLT_TRY(tslt_array_buffer(unpacker, array, TSLT_BUFFER_VALIDITY, 1, out, error));
    if (out->size)
        return tslt_array_bytes(unpacker, array, TSLT_BUFFER_VALIDITY,
                                tslt_divide_up(end_of(array), 8), out, error);
    if (array->null_count > 0)
        return tslt_fail_invalid(error, "null_count",
                                 "the array declares %" PRId64 " nulls, and has no bitmap of them",
                                 array->null_count);
    return TSLT_OK;
}

tslt_status tslt_array_values(tslt_unpacker *unpacker, tslt_dtype dtype,
                              const tslt_column_data *array, tslt_blob *out, tslt_error *error) {
    uint64_t end = end_of(array);
    uint64_t size = dtype == TSLT_BOOL ? tslt_divide_up(end, 8) : end * tslt_dtype_width(dtype);
    TSLT_TRY(tslt_array_bytes(unpacker, array, TSLT_BUFFER_VALUES, size, out, error));
    return dtype == TSLT_BOOL ? tslt_bitmap_expand(unpacker->arena, *out, end, out, error)
                              : TSLT_OK;
}

bool tslt_array_is_suspect(const tslt_table *table, const tslt_column *leaf, size_t batch,
                           uint64_t slots, bool takes_nulls) {
    const tslt_column_data *array = tslt_array_of(table, leaf, batch);
    return !array || (uint64_t)array->length != slots || (array->null_count && !takes_nulls);
}

/* ---- Views */

/* The items of one field that a batch's rows cover. `count` is 0 once there can be no view. */
typedef struct span {
    const tslt_column_data *array;
    uint64_t start, count;
} span;

static tslt_status require_no_nulls(tslt_unpacker *unpacker, span *items, tslt_error *error) {
    tslt_blob validity;
    TSLT_TRY(tslt_array_validity(unpacker, items->array, &validity, error));
    uint64_t end = items->start + items->count, null = end;
    if (validity.size)
        TSLT_TRY(tslt_bitmap_find_zero(&validity, items->start, end, &null, error));
    if (null < end)
        items->count = 0;
    return TSLT_OK;
}

static bool are_evenly_spaced(const uint8_t *offsets, size_t count, size_t width, uint64_t first,
                              uint64_t step) {
    uint64_t odd = 0;
    for (size_t i = 0; width == 4 && i < count; i++)
        odd |= tslt_load_u32(offsets + 4 * i) ^ (first + i * step);
    for (size_t i = 0; width == 8 && i < count; i++)
        odd |= tslt_load_u64(offsets + 8 * i) ^ (first + i * step);
    return !odd;
}

/* Makes `start` that of the lists' items. */
static tslt_status follow_offsets(tslt_unpacker *unpacker, size_t width, uint64_t length,
                                  span *items, tslt_error *error) {
    tslt_blob offsets;
    uint64_t total = items->count + 1, first = 0;
    TSLT_TRY(tslt_array_bytes(unpacker, items->array, TSLT_BUFFER_VALUES,
                              (items->start + total) * width, &offsets, error));
    uint8_t block[OFFSETS_BLOCK];
    for (uint64_t done = 0, count; done < total && items->count; done += count) {
        count = tslt_min(total - done, sizeof block / width);
        TSLT_TRY(tslt_progress(done, total, error));
        TSLT_TRY(
            tslt_blob_read(&offsets, (items->start + done) * width, count * width, block, error));
        if (!done)
            memcpy(&first, block, width);
        if (!are_evenly_spaced(block, count, width, first + done * length, length))
            items->count = 0;
    }
    items->start = first;
    return TSLT_OK;
}

static tslt_status find_span(const tslt_table *table, const tslt_column *column, size_t batch,
                             const int64_t *lengths, tslt_unpacker *unpacker, span *items,
                             tslt_error *error) {
    const tslt_column *parent = column->parent;
    *items = (span){.count = tslt_table_group_rows(table, batch)};
    if (parent)
        TSLT_TRY(find_span(table, parent, batch, lengths, unpacker, items, error));
    if (column->has_views || column->kind == TSLT_COLUMN_DICTIONARY)
        items->count = 0;
    if (items->count && parent && tslt_column_is_list(parent)) {
        uint64_t length = (uint64_t)lengths[parent->lists];
        if (parent->kind == TSLT_COLUMN_LIST)
            TSLT_TRY(
                follow_offsets(unpacker, tslt_dtype_width(parent->dtype), length, items, error));
        else if (!tslt_multiply(items->start, length, &items->start))
            items->start = UINT64_MAX;
        items->count *= length;
    }
    if (!items->count)
        return TSLT_OK;
    items->array = tslt_array_of(table, column, batch);
    TSLT_TRY(tslt_array_locate(items->array, &items->start, items->count, error));
    return require_no_nulls(unpacker, items, error);
}

tslt_status tslt_array_view(const tslt_table *table, const tslt_column *leaf, size_t batch,
                            const int64_t *lengths, tslt_unpacker *unpacker, tslt_blob *out,
                            tslt_error *error) {
    *out = (tslt_blob){0};
    span items = {0};
    if (!((const tslt_arrays *)table)->is_big_endian)
        TSLT_TRY(find_span(table, leaf, batch, lengths, unpacker, &items, error));
    if (!items.count)
        return TSLT_OK;
    TSLT_INVARIANT(items.array);
    uint64_t width = (uint64_t)leaf->size;
    TSLT_TRY(tslt_array_values(unpacker, leaf->dtype, items.array, out, error));
    *out = tslt_blob_slice(*out, items.start * width, items.count * width);
    return TSLT_OK;
}
