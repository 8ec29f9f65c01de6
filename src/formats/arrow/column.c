/* The fields and buffers of columns, checked as they are used. */
#include "formats/arrow/column.h"

#include "base/bytes.h"
#include "base/text.h"
#include "formats/arrow/bitmap.h"

/* Past this, sizes in bytes could overflow. */
#define MAX_ITEMS (INT64_MAX / 16)

tslt_string tslt_column_value(const tslt_column *column, const char *key) {
    for (size_t i = 0; i < column->metadata_count; i++)
        if (tslt_string_is(column->metadata[i].key, key))
            return column->metadata[i].value;
    return (tslt_string){0};
}

const tslt_column *tslt_column_leaf(const tslt_column *column) {
    while (column->kind == TSLT_COLUMN_FIXED_LIST)
        column = column->children;
    return column;
}

tslt_status tslt_column_locate(const tslt_column_data *data, uint64_t *start, uint64_t count,
                               tslt_error *error) {
    if (!tslt_range_fits((uint64_t)data->offset, (uint64_t)data->length, MAX_ITEMS))
        return tslt_fail_invalid(error, "bad_length",
                                 "an array cannot have %" PRId64 " items from item %" PRId64 " on",
                                 data->length, data->offset);
    if (!tslt_range_fits(*start, count, (uint64_t)data->length))
        return tslt_fail_invalid(error, "bad_length",
                                 "%" PRIu64 " items are needed from item %" PRIu64
                                 " on, and the array has %" PRId64,
                                 count, *start, data->length);
    *start += (uint64_t)data->offset;
    return TSLT_OK;
}

static uint64_t end_of(const tslt_column_data *data) {
    return (uint64_t)(data->offset + data->length);
}

tslt_status tslt_column_bytes(tslt_unpacker *unpacker, const tslt_column_data *data, size_t buffer,
                              uint64_t size, tslt_blob *out, tslt_error *error) {
    tslt_column_buffer given = data->buffers[buffer];
    if (!given.data && given.size)
        return tslt_fail_invalid(error, "buffer_range",
                                 "a buffer lies outside the body of its batch");
    TSLT_TRY(tslt_unpack(unpacker, data->codec,
                         tslt_blob_of_pointer(data->source, given.data, given.size), size, out,
                         error));
    if (out->size < size)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "%" PRId64 " items take %" PRIu64
                                 " bytes, and their buffer has %" PRIu64,
                                 data->length, size, out->size);
    return TSLT_OK;
}

tslt_status tslt_column_validity(tslt_unpacker *unpacker, const tslt_column_data *data,
                                 tslt_blob *out, tslt_error *error) {
    tslt_column_buffer given = data->buffers[TSLT_BUFFER_VALIDITY];
    *out = (tslt_blob){0};
    /* A bitmap counts even where the count of nulls is zero: one of the two is then wrong. Java
     * compresses the lack of one like any other buffer. */
    if (given.data)
        TSLT_TRY(tslt_unpack(unpacker, data->codec,
                             tslt_blob_of_pointer(data->source, given.data, given.size), 1, out,
                             error));
    if (out->size || (!given.data && given.size))
        return tslt_column_bytes(unpacker, data, TSLT_BUFFER_VALIDITY,
                                 tslt_divide_up(end_of(data), 8), out, error);
    if (data->null_count > 0)
        return tslt_fail_invalid(error, "null",
                                 "the array declares %" PRId64 " nulls, and has no bitmap of them",
                                 data->null_count);
    return TSLT_OK;
}

tslt_status tslt_column_values(tslt_unpacker *unpacker, tslt_dtype dtype,
                               const tslt_column_data *data, tslt_blob *out, tslt_error *error) {
    uint64_t end = end_of(data);
    uint64_t size = dtype == TSLT_BOOL ? tslt_divide_up(end, 8) : end * tslt_dtype_width(dtype);
    TSLT_TRY(tslt_column_bytes(unpacker, data, TSLT_BUFFER_VALUES, size, out, error));
    return dtype == TSLT_BOOL ? tslt_bitmap_expand(unpacker->arena, *out, end, out, error)
                              : TSLT_OK;
}
