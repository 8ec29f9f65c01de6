/* Which fields are tensors, and their names, shapes and content. */
#include "base/context.h"
#include "base/limits.h"
#include "base/text.h"
#include "file/extras.h"
#include "file/table/rows.h"
#include "tenslate/core/arrow_data.h"

#define PARKED_CURSORS 16
/* A field's name is repeated in that of each tensor under it. */
#define MAX_NAME_BYTES (64 * TSLT_MIB)
/* Up to this size, a column is not worth a thread, and to fetch it twice costs little. */
#define SMALL_COLUMN (4 * TSLT_MIB)

tslt_status tslt_table_add_group(tslt_arena *arena, tslt_table *table, int64_t rows,
                                 tslt_error *error) {
    int64_t end;
    if (rows < 0 || !tslt_add(tslt_table_rows(table), rows, &end))
        return tslt_fail_invalid(error, "bad_length", "there cannot be %" PRId64 " more rows",
                                 rows);
    TSLT_NEED(TSLT_PUSH(arena, table->ends, (uint64_t)end), error);
    return TSLT_OK;
}

bool tslt_file_is_table(const tslt_file *file) {
    return file->table;
}

const tslt_column *tslt_table_column_of(const tslt_tensor *tensor) {
    return ((const tslt_leaf *)tensor->state)->column;
}

const int64_t *tslt_table_strides_of(const tslt_tensor *tensor) {
    return ((const tslt_leaf *)tensor->state)->strides;
}

/* ---- Content */

/* A view of the group where there is one, and otherwise its part of the decoded numbers. */
static tslt_status load_group(const tslt_leaf *leaf, size_t group, tslt_unpacker *unpacker,
                              tslt_blob *out, tslt_error *error) {
    const tslt_table *table = leaf->table;
    uint64_t row_size = leaf->periods[0] * (uint64_t)leaf->column->size;
    TSLT_TRY(table->reader->view(table, leaf->column, group, leaf->lengths, unpacker, out, error));
    if (out->size)
        return TSLT_OK;
    *out = tslt_blob_slice(leaf->decoded, tslt_table_first_row(table, group) * row_size,
                           tslt_table_group_rows(table, group) * row_size);
    return tslt_leaf_check(leaf, group, false, error);
}

static tslt_status load_groups(tslt_arena *arena, const tslt_leaf *leaf, tslt_blob *out,
                               tslt_error *error) {
    tslt_unpacker unpacker = {.arena = arena};
    tslt_blob *parts = TSLT_NEW_ARRAY(arena, tslt_blob, leaf->table->ends.count);
    TSLT_NEED(parts, error);
    size_t count = 0;
    for (size_t group = 0; group < leaf->table->ends.count; group++)
        if (tslt_table_group_rows(leaf->table, group))
            TSLT_TRY(load_group(leaf, group, &unpacker, &parts[count++], error));
    return tslt_blob_join_pieces(arena, parts, count, out, error);
}

/* The first odd row may lie in a group that is not suspect itself. */
static tslt_status check_up_to_suspects(const tslt_leaf *leaf, bool all, tslt_error *error) {
    size_t end = leaf->table->ends.count;
    while (!all && end && !tslt_leaf_is_suspect(leaf, end - 1))
        end--;
    size_t threads = leaf->decoded.size > SMALL_COLUMN ? tslt_thread_limit() : 1;
    return tslt_leaf_check_groups(leaf, end, threads, error);
}

static bool has_fixed_shape(const tslt_column *column) {
    while (column && column->kind != TSLT_COLUMN_LIST)
        column = column->parent;
    return !column;
}

static tslt_status load_numbers(tslt_arena *arena, const tslt_leaf *leaf, tslt_blob *out,
                                tslt_error *error) {
    if (leaf->table->has_views)
        return load_groups(arena, leaf, out, error);
    *out = leaf->decoded;
    return check_up_to_suspects(leaf, false, error);
}

static tslt_status load(tslt_tensor *tensor, tslt_error *error) {
    const tslt_leaf *leaf = tensor->state;
    tslt_strided stored = {.strides = leaf->strides};
    if (!tensor->count)
        TSLT_TRY(has_fixed_shape(leaf->column) ? TSLT_OK : check_up_to_suspects(leaf, true, error));
    else if (tensor->dtype == TSLT_STRING)
        TSLT_TRY(tslt_leaf_strings(tensor->arena, leaf, &stored.blob, error));
    else
        TSLT_TRY(load_numbers(tensor->arena, leaf, &stored.blob, error));
    return stored.strides ? tslt_tensor_set_strided(tensor, &stored, error)
                          : tslt_tensor_set_bytes(tensor, stored.blob, error);
}

tslt_status tslt_table_probe(const tslt_tensor *tensor, tslt_error *error) {
    const tslt_leaf *leaf = tensor->state;
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    /* Resolving has looked at all the rows of views and of strings. */
    if (leaf->table->has_views || !leaf->decoded.size ||
        (!leaf->column->lists && tslt_leaf_takes_nulls(leaf)) ||
        (tslt_table_is_remote(leaf->table) && leaf->decoded.size > SMALL_COLUMN))
        return TSLT_OK;
    return tslt_in_tensor(check_up_to_suspects(leaf, true, error), tensor, error);
}

static tslt_status read_digest(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    const tslt_leaf *leaf = (const tslt_leaf *)self;
    uint64_t digest[2];
    TSLT_TRY(tslt_table_digest(leaf->table, leaf->column, digest, error));
    memcpy(out, (const char *)digest + offset, size);
    return TSLT_OK;
}

tslt_blob tslt_table_stored(const tslt_tensor *tensor) {
    return tslt_blob_of_producer(&((const tslt_leaf *)tensor->state)->digest);
}

tslt_status tslt_table_catch(tslt_tensor *tensor, tslt_status status, const tslt_error *caught,
                             tslt_error *error) {
    if (status != TSLT_ERROR_UNSUPPORTED)
        return tslt_tensor_catch(tensor, status, caught, error);
    const tslt_leaf *leaf = tensor->state;
    uint64_t rows = tslt_table_rows(leaf->table);
    tensor->shape = tslt_arena_copy(tensor->arena, &rows, sizeof rows);
    TSLT_NEED(tensor->shape, error);
    tensor->rank = 1;
    tensor->count = 0;
    tensor->dim_names = NULL;
    return tslt_tensor_set_unread(tensor, caught, tslt_table_stored(tensor), error);
}

/* ---- Shapes */

static bool is_fixed_shape_tensor(const tslt_column *column) {
    return tslt_string_is(tslt_column_value(column, TSLT_KEY_EXTENSION), TSLT_FIXED_SHAPE);
}

/* Replaces the last of the `*rank` axes, which is the field's list, by those of its type. */
static tslt_status unfold(tslt_arena *arena, const tslt_column *column, const tslt_column *leaf,
                          tslt_extension *extension, int64_t *shape, size_t *rank,
                          tslt_error *error) {
    if (column->kind != TSLT_COLUMN_FIXED_LIST)
        return tslt_fail_invalid(error, "bad_extension",
                                 "a fixed_shape_tensor must be stored as a fixed-size list");
    if (leaf->lists != column->lists + 1)
        return tslt_fail_unsupported(error, "a fixed_shape_tensor of lists is no tensor");
    TSLT_TRY(tslt_extension_parse(arena, column, TSLT_KEY_PARAMETERS, extension, error));
    uint64_t product = 1;
    --*rank;
    for (size_t axis = 0; axis < extension->rank; axis++) {
        shape[(*rank)++] = extension->shape[axis];
        if (!tslt_multiply(product, extension->shape[axis], &product))
            product = UINT64_MAX;
    }
    if (product != (uint64_t)column->size)
        return tslt_fail_invalid(
            error, "size_mismatch", "the shape %s does not fit lists of %" PRId64 " values",
            tslt_shape_text(extension->shape, extension->rank).text, column->size);
    return TSLT_OK;
}

/* Gives the stored shape, and the extension that describes its last axes. */
static tslt_status find_shape(tslt_arena *arena, const tslt_leaf *leaf, tslt_extension *extension,
                              int64_t *shape, size_t *rank, tslt_error *error) {
    const tslt_column *column = leaf->column, *top = tslt_column_top(column);
    shape[0] = (int64_t)tslt_table_rows(leaf->table);
    memcpy(shape + 1, leaf->lengths, column->lists * sizeof *shape);
    *rank = 1 + column->lists;
    *extension = (tslt_extension){0};
    for (const tslt_column *at = column; at; at = at->parent)
        if (is_fixed_shape_tensor(at))
            return unfold(arena, at, column, extension, shape, rank, error);
    if (top->kind != TSLT_COLUMN_FIXED_LIST || !tslt_column_value(top, TSLT_KEY_AXES).data)
        return TSLT_OK;
    tslt_extension axes;
    TSLT_TRY(tslt_extension_parse(arena, top, TSLT_KEY_AXES, &axes, error));
    if (axes.rank == column->lists)
        *extension = (tslt_extension){.rank = axes.rank, .dim_names = axes.dim_names};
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

/* Where the counts hint at odd rows, the first few are looked at, so that a listing can say so. */
static tslt_status check_briefly(const tslt_leaf *leaf, tslt_error *error) {
    const tslt_table *table = leaf->table;
    if (has_fixed_shape(leaf->column) || !tslt_table_rows(table))
        return TSLT_OK;
    size_t group = tslt_table_group_of(table, 0);
    return tslt_leaf_is_suspect(leaf, group) ? tslt_leaf_check(leaf, group, true, error) : TSLT_OK;
}

tslt_status tslt_table_start_tensor(const tslt_table *table, const tslt_column *column,
                                    size_t state_size, tslt_tensor *tensor, tslt_error *error) {
    tslt_leaf *leaf = tensor->state = tslt_arena_zeroed(tensor->arena, 1, state_size);
    TSLT_NEED(leaf, error);
    *leaf = (tslt_leaf){.digest = {.read = read_digest, .size = 2 * sizeof(uint64_t)},
                        .table = table,
                        .column = column};
    return TSLT_OK;
}

tslt_status tslt_table_describe(tslt_table *table, const tslt_column *column, tslt_tensor *tensor,
                                tslt_error *error) {
    tslt_arena *arena = tensor->arena;
    TSLT_TRY(tslt_table_start_tensor(table, column, sizeof(tslt_leaf), tensor, error));
    if (column->other_type)
        return tslt_fail_unsupported(error, "a column of the type %s is no tensor",
                                     column->other_type);
    tslt_leaf *leaf = tensor->state;
    tensor->dtype = tslt_column_has_strings(column) ? TSLT_STRING : column->dtype;
    TSLT_TRY(tslt_leaf_measure(arena, leaf, error));
    TSLT_TRY(check_briefly(leaf, error));
    tslt_extension extension;
    int64_t shape[1 + 2 * TSLT_MAX_RANK];
    size_t rank;
    TSLT_TRY(find_shape(arena, leaf, &extension, shape, &rank, error));
    /* A table that another tool has given more rows, or none, is read by its rows. */
    const tslt_column *top = tslt_column_top(column);
    bool is_cell = shape[0] == 1 && tslt_string_is(tslt_column_value(top, TSLT_KEY_TENSOR), "cell");
    TSLT_TRY(tslt_extension_apply(&extension, tensor->dtype, rank - extension.rank - is_cell,
                                  shape + is_cell, tensor, &leaf->strides, error));
    tslt_string row_name = tslt_column_value(top, TSLT_KEY_ROW_NAME);
    if (row_name.size && !is_cell)
        TSLT_TRY(name_rows(tensor, row_name, error));
    tensor->load = load;
    if (!tensor->count || tensor->dtype == TSLT_STRING)
        return TSLT_OK;
    if (!table->cursors)
        table->cursors = tslt_cursors_new(arena, PARKED_CURSORS);
    TSLT_NEED(table->cursors, error);
    return tslt_leaf_numbers(arena, leaf, &leaf->decoded, error);
}

/* ---- Listing */

bool tslt_table_is_optional(const tslt_tensor *tensor) {
    const tslt_column *column = tslt_table_column_of(tensor), *top = tslt_column_top(column);
    if (column->other_type)
        return true;
    /* The rows of a variable_shape_tensor stand for a struct. */
    if (column->child_count)
        return false;
    for (const tslt_column *at = column->parent; at; at = at->parent)
        if (at->kind != TSLT_COLUMN_FIXED_LIST)
            return true;
    return tslt_column_has_strings(column) && !is_fixed_shape_tensor(top) &&
           !tslt_column_value(top, TSLT_KEY_TENSOR).data;
}

static tslt_status list_field(tslt_file *file, tslt_table *table, const tslt_column *column,
                              tslt_string name, tslt_string path, tslt_error *error);

static tslt_status list_members(tslt_file *file, tslt_table *table, const tslt_column *column,
                                tslt_string name, tslt_string path, tslt_error *error) {
    for (size_t i = 0; i < column->child_count; i++) {
        const tslt_column *member = &column->children[i];
        table->name_bytes += name.size + path.size + member->name.size;
        if (table->name_bytes > MAX_NAME_BYTES)
            return tslt_fail_limit(error, "the names of the struct fields are past the limit of %s",
                                   tslt_size_text(MAX_NAME_BYTES).text);
        tslt_buffer text = {0};
        tslt_buffer_add(&text, name);
        tslt_buffer_text(&text, ".");
        tslt_buffer_add(&text, member->name);
        tslt_string dotted = tslt_buffer_finish(&text, file->arena);
        tslt_string place = tslt_arena_printf(file->arena, "%s.fields[%zu]", path.data, i);
        TSLT_NEED(dotted.data && place.data, error);
        TSLT_TRY(list_field(file, table, member, dotted, place, error));
    }
    return TSLT_OK;
}

static tslt_status list_field(tslt_file *file, tslt_table *table, const tslt_column *column,
                              tslt_string name, tslt_string path, tslt_error *error) {
    if (!column->other_type && column->kind == TSLT_COLUMN_STRUCT)
        return list_members(file, table, column, name, path, error);
    if (!column->other_type && column->child_count)
        return list_field(file, table, column->children, name, path, error);
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, name, path, &tensor, error));
    tslt_error caught;
    return tslt_table_catch(tensor, tslt_table_describe(table, column, tensor, &caught), &caught,
                            error);
}

static bool has_other_metadata(const tslt_column *column) {
    for (size_t i = 0; i < column->metadata_count; i++)
        if (!tslt_column_key_is_read(column, column->metadata[i].key))
            return true;
    for (size_t i = 0; i < column->child_count; i++)
        if (has_other_metadata(&column->children[i]))
            return true;
    return false;
}

tslt_status tslt_table_list_metadata(tslt_file *file, const tslt_column *column,
                                     tslt_error *error) {
    return has_other_metadata(column)
               ? tslt_file_add_extra(file, error, "the metadata of the column %s",
                                     tslt_quote(column->name).text)
               : TSLT_OK;
}

tslt_status tslt_table_list_column(tslt_file *file, tslt_table *table, size_t index,
                                   tslt_error *error) {
    const tslt_column *column = &table->columns[index];
    TSLT_TRY(tslt_progress(index, table->column_count, error));
    tslt_string path = tslt_arena_printf(file->arena, "columns[%zu]", index);
    TSLT_NEED(path.data, error);
    TSLT_TRY(tslt_table_list_metadata(file, column, error));
    return list_field(file, table, column, column->name, path, error);
}
