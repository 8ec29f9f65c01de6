/* A variable_shape_tensor column as one tensor for each row. */
#include "base/context.h"
#include "base/text.h"
#include "file/extras.h"
#include "file/table/rows.h"
#include "file/tensor_limit.h"
#include "formats/arrow/array.h"
#include "formats/arrow/bitmap.h"

/* Compressed shapes could declare millions of tensors in a few bytes. */
#define FREE_ROWS 65536
#define BYTES_PER_ROW 4

/* The arrays of one batch. An IPC array has no offset, so a row's number indexes them directly. */
typedef struct batch_arrays {
    tslt_blob offsets, shapes, values;
    tslt_blob row_validity[3], length_validity, value_validity;
} batch_arrays;

typedef struct row_content {
    tslt_leaf leaf;
    const batch_arrays *arrays;
    uint64_t row, start;
} row_content;

typedef struct reader {
    const tslt_table *table;
    const tslt_column *column;
    tslt_extension extension;
    tslt_unpacker unpacker;
    const batch_arrays *arrays;
    uint64_t first_row;
    int32_t lengths[TSLT_MAX_RANK]; /* of the row in hand */
} reader;

static bool is_number(const tslt_column *column) {
    return column->kind == TSLT_COLUMN_VALUES && !column->other_type;
}

bool tslt_column_is_variable(const tslt_column *column) {
    if (column->kind != TSLT_COLUMN_STRUCT || column->child_count != 2 ||
        !tslt_string_is(tslt_column_value(column, TSLT_KEY_EXTENSION), TSLT_VARIABLE_SHAPE))
        return false;
    const tslt_column *data = &column->children[0], *shape = &column->children[1];
    return data->kind == TSLT_COLUMN_LIST && !data->has_views && is_number(data->children) &&
           shape->kind == TSLT_COLUMN_FIXED_LIST && is_number(shape->children) &&
           shape->children->dtype == TSLT_INT32;
}

static tslt_status refuse_nulls(const tslt_blob *validity, uint64_t start, uint64_t count,
                                uint64_t row, tslt_error *error) {
    uint64_t null = start + count;
    if (validity->size)
        TSLT_TRY(tslt_bitmap_find_zero(validity, start, start + count, &null, error));
    return null < start + count ? tslt_fail_null(error, row) : TSLT_OK;
}

static tslt_status load_row(tslt_tensor *tensor, tslt_error *error) {
    const row_content *found = tensor->state;
    size_t width = tslt_dtype_width(tensor->dtype);
    TSLT_TRY(refuse_nulls(&found->arrays->value_validity, found->start, tensor->count, found->row,
                          error));
    tslt_blob bytes =
        tslt_blob_slice(found->arrays->values, found->start * width, tensor->count * width);
    return tslt_tensor_set_strided(tensor, &(tslt_strided){bytes, .strides = found->leaf.strides},
                                   error);
}

/* Checks that an array has `count` items, and gives its bitmap. */
static tslt_status open_array(reader *from, const tslt_column_data *data, uint64_t count,
                              tslt_blob *validity, tslt_error *error) {
    TSLT_TRY(tslt_array_locate(data, &(uint64_t){0}, count, error));
    return tslt_array_validity(&from->unpacker, data, validity, error);
}

static tslt_status open_batch(reader *from, const tslt_column_data *data, tslt_error *error) {
    const tslt_column_data *lists = &data->children[0], *shapes = &data->children[1];
    const tslt_column_data *by_row[] = {data, lists, shapes};
    const tslt_column *list = from->column->children;
    uint64_t rows = (uint64_t)data->length;
    batch_arrays *arrays = TSLT_NEW(from->unpacker.arena, batch_arrays);
    TSLT_NEED(arrays, error);
    from->arrays = arrays;
    for (size_t i = 0; i < TSLT_COUNT(by_row); i++)
        TSLT_TRY(open_array(from, by_row[i], rows, &arrays->row_validity[i], error));
    TSLT_TRY(open_array(from, shapes->children, rows * from->extension.rank,
                        &arrays->length_validity, error));
    TSLT_TRY(open_array(from, lists->children, 0, &arrays->value_validity, error));
    TSLT_TRY(tslt_array_bytes(&from->unpacker, lists, TSLT_BUFFER_VALUES,
                              (rows + 1) * tslt_dtype_width(list->dtype), &arrays->offsets, error));
    TSLT_TRY(
        tslt_array_values(&from->unpacker, TSLT_INT32, shapes->children, &arrays->shapes, error));
    return tslt_array_values(&from->unpacker, list->children->dtype, lists->children,
                             &arrays->values, error);
}

static tslt_status describe_row(const reader *from, uint64_t row, const uint64_t bounds[2],
                                tslt_tensor *tensor, tslt_error *error) {
    const batch_arrays *arrays = from->arrays;
    const tslt_extension *extension = &from->extension;
    size_t rank = extension->rank;
    row_content *found = tensor->state;
    found->arrays = arrays;
    found->row = from->first_row + row;
    found->start = bounds[0];
    for (size_t i = 0; i < TSLT_COUNT(arrays->row_validity); i++)
        TSLT_TRY(refuse_nulls(&arrays->row_validity[i], row, 1, found->row, error));
    TSLT_TRY(refuse_nulls(&arrays->length_validity, row * rank, rank, found->row, error));
    int64_t shape[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++)
        shape[axis] = from->lengths[axis];
    TSLT_TRY(tslt_extension_apply(extension, tensor->dtype, 0, shape, tensor, &found->leaf.strides,
                                  error));
    for (size_t axis = 0; extension->shape && axis < rank; axis++)
        if (extension->shape[axis] >= 0 && extension->shape[axis] != shape[axis])
            return tslt_fail_invalid(
                error, "bad_dims", "the shape is %s, and uniform_shape gives axis %zu %" PRId64,
                tslt_shape_text(shape, rank).text, axis, extension->shape[axis]);
    if (bounds[0] > bounds[1] || bounds[1] > arrays->values.size / tslt_dtype_width(tensor->dtype))
        return tslt_fail_invalid(error, "bad_offsets", "the row lies outside the column's values");
    if (bounds[1] - bounds[0] != tensor->count)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "the shape is %s, and the row has %" PRIu64 " values",
                                 tslt_shape_text(shape, rank).text, bounds[1] - bounds[0]);
    tensor->load = load_row;
    return TSLT_OK;
}

static tslt_status add_batch(reader *from, uint64_t rows, tslt_string path, tslt_file *file,
                             tslt_error *error) {
    const tslt_column *list = from->column->children;
    size_t width = tslt_dtype_width(list->dtype), shape_size = from->extension.rank * 4;
    uint64_t bounds[2] = {0};
    TSLT_TRY(tslt_blob_read(&from->arrays->offsets, 0, width, &bounds[1], error));
    for (uint64_t row = 0; row < rows; row++) {
        TSLT_TRY(tslt_progress(row, rows, error));
        bounds[0] = bounds[1];
        TSLT_TRY(
            tslt_blob_read(&from->arrays->offsets, (row + 1) * width, width, &bounds[1], error));
        TSLT_TRY(tslt_blob_read(&from->arrays->shapes, row * shape_size, shape_size, from->lengths,
                                error));
        tslt_buffer text = {0};
        tslt_buffer_append(&text, from->column->name.data, from->column->name.size);
        tslt_buffer_printf(&text, "[%" PRIu64 "]", from->first_row + row);
        tslt_string name = tslt_buffer_finish(&text, file->arena);
        tslt_string place =
            tslt_arena_printf(file->arena, "%s.row[%" PRIu64 "]", path.data, from->first_row + row);
        TSLT_NEED(name.data && place.data, error);
        tslt_tensor *tensor;
        TSLT_TRY(tslt_file_add_tensor(file, name, place, &tensor, error));
        tensor->dtype = list->children->dtype;
        TSLT_TRY(
            tslt_table_start_tensor(from->table, from->column, sizeof(row_content), tensor, error));
        tslt_error caught;
        TSLT_TRY(tslt_table_catch(tensor, describe_row(from, row, bounds, tensor, &caught), &caught,
                                  error));
    }
    return TSLT_OK;
}

static tslt_status add_rows(tslt_file *file, const tslt_arrays *arrays, size_t index,
                            tslt_string path, tslt_error *error) {
    reader from = {.table = &arrays->table,
                   .column = &arrays->table.columns[index],
                   .unpacker = {.arena = file->arena}};
    if (arrays->is_big_endian)
        return tslt_fail_unsupported(error, "a big-endian variable_shape_tensor cannot be read");
    TSLT_TRY(tslt_extension_parse(file->arena, from.column, TSLT_KEY_PARAMETERS, &from.extension,
                                  error));
    uint64_t count = file->tensors.count;
    for (size_t i = 0; i < arrays->table.ends.count; i++)
        TSLT_TRY(tslt_admit_tensors(count += (uint64_t)arrays->columns[index][i].length, error));
    /* Each row repeats the column's name. */
    uint64_t most =
        (FREE_ROWS + file->source->size / BYTES_PER_ROW) / (1 + from.column->name.size / 256);
    for (size_t i = 0; i < arrays->table.ends.count; i++) {
        const tslt_column_data *data = &arrays->columns[index][i];
        uint64_t rows = (uint64_t)data->length;
        if (!rows)
            continue;
        if (!tslt_range_fits(file->tensors.count, rows, most))
            return tslt_fail_limit(error,
                                   "%" PRId64 " more rows are past the limit of %" PRIu64
                                   " tensors for a file of this size",
                                   data->length, most);
        TSLT_TRY(open_batch(&from, data, error));
        TSLT_TRY(add_batch(&from, rows, path, file, error));
        from.first_row += rows;
    }
    return TSLT_OK;
}

tslt_status tslt_arrays_list_rows(tslt_file *file, const tslt_arrays *arrays, size_t index,
                                  tslt_error *error) {
    const tslt_column *column = &arrays->table.columns[index];
    tslt_string path = tslt_arena_printf(file->arena, "columns[%zu]", index);
    TSLT_NEED(path.data, error);
    TSLT_TRY(tslt_file_add_extra(file, error, "the variable_shape_tensor type of the column %s",
                                 tslt_quote(column->name).text));
    TSLT_TRY(tslt_table_list_metadata(file, column, error));
    tslt_error caught;
    tslt_status status = add_rows(file, arrays, index, path, &caught);
    if (status == TSLT_OK)
        return TSLT_OK;
    /* Rows that cannot be listed leave one tensor in their place. */
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, column->name, path, &tensor, error));
    TSLT_TRY(tslt_table_start_tensor(&arrays->table, column, sizeof(tslt_leaf), tensor, error));
    return tslt_table_catch(tensor, status, &caught, error);
}
