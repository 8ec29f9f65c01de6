/* A plain, fixed-size list or fixed_shape_tensor column as one tensor. */
#include "base/bytes.h"
#include "base/text.h"
#include "formats/arrow/bitmap.h"
#include "formats/arrow/column.h"

typedef struct content {
    const tslt_column_batches *batches;
    const int64_t *strides;
} content;

/* Rows of one batch, as the items they cover at one level of nesting. */
typedef struct span {
    uint64_t start, count;
    uint64_t first_row, items_per_row;
} span;

static tslt_status refuse_nulls(tslt_unpacker *unpacker, const tslt_column_data *data, span items,
                                tslt_error *error) {
    tslt_blob validity;
    TSLT_TRY(tslt_column_validity(unpacker, data, &validity, error));
    uint64_t end = items.start + items.count, null = end;
    if (validity.size)
        TSLT_TRY(tslt_bitmap_find_zero(&validity, items.start, end, &null, error));
    if (null < end)
        return tslt_fail_null(error, items.first_row + (null - items.start) / items.items_per_row);
    if (data->null_count > 0 && items.count == (uint64_t)data->length)
        return tslt_fail_invalid(error, "null",
                                 "the array declares %" PRId64 " nulls, and its bitmap marks none",
                                 data->null_count);
    return TSLT_OK;
}

static tslt_status gather(tslt_unpacker *unpacker, const tslt_column *column,
                          const tslt_column_data *data, span items, tslt_blob *out,
                          tslt_error *error) {
    *out = (tslt_blob){0};
    if (!items.count)
        return TSLT_OK;
    TSLT_TRY(tslt_column_locate(data, &items.start, items.count, error));
    TSLT_TRY(refuse_nulls(unpacker, data, items, error));
    if (tslt_column_has_strings(column))
        return tslt_column_read_strings(unpacker, column->dtype, data, items.start, items.count,
                                        out, error);
    if (column->kind == TSLT_COLUMN_VALUES) {
        size_t width = tslt_dtype_width(column->dtype);
        TSLT_TRY(tslt_column_values(unpacker, column->dtype, data, out, error));
        *out = tslt_blob_slice(*out, items.start * width, items.count * width);
        return TSLT_OK;
    }
    if (!tslt_multiply(items.start, column->list_size, &items.start) ||
        !tslt_multiply(items.count, column->list_size, &items.count))
        return tslt_fail_invalid(error, "bad_length", "the lists hold more than 2^64 items");
    items.items_per_row *= (uint64_t)column->list_size;
    return gather(unpacker, column->children, data->children, items, out, error);
}

static tslt_status load_column(tslt_tensor *tensor, tslt_error *error) {
    const content *found = tensor->state;
    const tslt_column_batches *batches = found->batches;
    tslt_unpacker unpacker = {tensor->arena};
    tslt_blob *parts = TSLT_NEW_ARRAY(tensor->arena, tslt_blob, batches->data.count);
    TSLT_NEED(parts, error);
    size_t count = 0;
    span rows = {.items_per_row = 1};
    for (size_t i = 0; i < batches->data.count; i++, rows.first_row += rows.count) {
        const tslt_column_data *data = &batches->data.items[i];
        rows.count = (uint64_t)data->length;
        TSLT_TRY(gather(&unpacker, batches->column, data, rows, &parts[count], error));
        count += parts[count].size > 0;
    }
    tslt_strided stored = {.strides = found->strides, .big_endian = batches->big_endian};
    TSLT_TRY(tslt_blob_join_pieces(tensor->arena, parts, count, &stored.blob, error));
    if (!stored.strides && !stored.big_endian)
        return tslt_tensor_set_bytes(tensor, stored.blob, error);
    if (tensor->dtype == TSLT_STRING)
        return tslt_fail_unsupported(error, "big-endian strings cannot be read");
    return tslt_tensor_set_strided(tensor, &stored, error);
}

static bool declares_nulls(const tslt_column *column, const tslt_column_data *data) {
    return data->null_count > 0 || (column->kind == TSLT_COLUMN_FIXED_LIST &&
                                    declares_nulls(column->children, data->children));
}

/* Puts the shape of one row in `shape`. */
static tslt_status describe_row(tslt_arena *arena, const tslt_column *column,
                                tslt_extension *extension, int64_t *shape, tslt_error *error) {
    *extension = (tslt_extension){0};
    if (!tslt_string_is(tslt_column_value(column, TSLT_KEY_EXTENSION), TSLT_FIXED_SHAPE)) {
        for (; column->kind == TSLT_COLUMN_FIXED_LIST; column = column->children) {
            if (extension->rank == TSLT_MAX_RANK)
                return tslt_fail_limit(error, "the rank is past the limit of %d", TSLT_MAX_RANK);
            shape[extension->rank++] = column->list_size;
        }
        return TSLT_OK;
    }
    if (column->kind != TSLT_COLUMN_FIXED_LIST || column->children->kind == TSLT_COLUMN_FIXED_LIST)
        return tslt_fail_invalid(error, "bad_extension",
                                 "a fixed_shape_tensor must be stored as one fixed-size list");
    TSLT_TRY(tslt_extension_parse(arena, column, extension, error));
    uint64_t product = 1;
    for (size_t axis = 0; axis < extension->rank; axis++) {
        shape[axis] = extension->shape[axis];
        if (!tslt_multiply(product, shape[axis], &product))
            product = UINT64_MAX;
    }
    if (product != (uint64_t)column->list_size)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "the shape %s does not fit lists of %" PRId64 " values",
                                 tslt_shape_text(shape, extension->rank).text, column->list_size);
    return TSLT_OK;
}

static tslt_status name_rows(tslt_tensor *tensor, tslt_string name, tslt_error *error) {
    tslt_string *names = TSLT_NEW_ARRAY(tensor->arena, tslt_string, tensor->rank);
    TSLT_NEED(names, error);
    for (size_t axis = 1; axis < tensor->rank; axis++)
        names[axis] = tensor->dim_names ? tensor->dim_names[axis] : TSLT_LITERAL("");
    names[0] = name;
    tensor->dim_names = names;
    return TSLT_OK;
}

tslt_status tslt_column_to_tensor(const tslt_column_batches *batches, tslt_tensor *tensor,
                                  tslt_error *error) {
    const tslt_column *column = batches->column, *leaf = tslt_column_leaf(column);
    tensor->dtype = tslt_column_has_strings(leaf) ? TSLT_STRING : leaf->dtype;
    int64_t shape[1 + TSLT_MAX_RANK] = {0};
    bool has_nulls = false;
    for (size_t i = 0; i < batches->data.count; i++) {
        const tslt_column_data *data = &batches->data.items[i];
        if (data->length < 0 || !tslt_add(shape[0], data->length, &shape[0]))
            return tslt_fail_invalid(error, "bad_length", "a batch cannot have %" PRId64 " rows",
                                     data->length);
        has_nulls |= declares_nulls(column, data);
    }
    tslt_extension extension;
    TSLT_TRY(describe_row(tensor->arena, column, &extension, shape + 1, error));
    content *found = TSLT_NEW(tensor->arena, content);
    TSLT_NEED(found, error);
    found->batches = batches;
    /* A table that another tool has given more rows, or none, is read by its rows. */
    bool is_cell =
        shape[0] == 1 && tslt_string_is(tslt_column_value(column, TSLT_KEY_TENSOR), "cell");
    TSLT_TRY(tslt_extension_apply(&extension, tensor->dtype, !is_cell, shape + is_cell, tensor,
                                  &found->strides, error));
    tslt_string row_name = tslt_column_value(column, TSLT_KEY_ROW_NAME);
    if (row_name.size && !is_cell)
        TSLT_TRY(name_rows(tensor, row_name, error));
    tensor->state = found;
    /* Nulls are looked for at once, so that a listing shows the fault. */
    if (has_nulls)
        return load_column(tensor, error);
    tensor->load = load_column;
    return TSLT_OK;
}
