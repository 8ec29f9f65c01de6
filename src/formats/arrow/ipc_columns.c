/* Sharing the nodes and buffers of each batch among the columns, and listing their tensors. */
#include "base/context.h"
#include "base/text.h"
#include "formats/arrow/ipc.h"

#define MOST_SKIPPED_NAMED 100

/* How much of a batch the fields so far have taken. They come depth first. */
typedef struct walk {
    tslt_arena *arena;
    const tslt_ipc_batch *batch;
    size_t nodes, buffers, variadics;
} walk;

typedef struct listing {
    tslt_file *file;
    const tslt_arrow_schema *schema;
    walk *walks; /* one for each record batch */
    size_t count;
    TSLT_LIST(tslt_string) skipped;
} listing;

static tslt_status fail_batch(const walk *at, const char *problem, tslt_error *error) {
    return tslt_fail_at(error, "bad_batch", at->batch->frame.offset,
                        "the batch does not match the schema: %s", problem);
}

static uint64_t count_buffers(walk *at, const tslt_arrow_field *field) {
    if (tslt_arrow_field_dictionary(field))
        return 2;
    switch (tslt_arrow_field_type_type(field)) {
    case TSLT_ARROW_TYPE_NULL:
    case TSLT_ARROW_TYPE_RUN_END_ENCODED:
        return 0;
    case TSLT_ARROW_TYPE_STRUCT:
    case TSLT_ARROW_TYPE_FIXED_SIZE_LIST:
        return 1;
    case TSLT_ARROW_TYPE_UNION:
        return 1 +
               (tslt_arrow_union_mode(tslt_arrow_field_type(field)) ==
                TSLT_ARROW_UNION_MODE_DENSE) +
               (tslt_arrow_message_version(at->batch->frame.message) ==
                TSLT_ARROW_METADATA_VERSION_V4);
    case TSLT_ARROW_TYPE_BINARY:
    case TSLT_ARROW_TYPE_UTF8:
    case TSLT_ARROW_TYPE_LARGE_BINARY:
    case TSLT_ARROW_TYPE_LARGE_UTF8:
    case TSLT_ARROW_TYPE_LIST_VIEW:
    case TSLT_ARROW_TYPE_LARGE_LIST_VIEW:
        return 3;
    case TSLT_ARROW_TYPE_BINARY_VIEW:
    case TSLT_ARROW_TYPE_UTF8_VIEW:
        return 2 + tslt_min((uint64_t)tslt_arrow_record_batch_variadic_buffer_counts(
                                at->batch->header, at->variadics++),
                            UINT32_MAX);
    default:
        return 2;
    }
}

static void fill_data(const walk *at, size_t buffer_count, tslt_column_data *out) {
    const tslt_ipc_batch *batch = at->batch;
    tslt_arrow_field_node node = tslt_arrow_record_batch_nodes(batch->header, at->nodes);
    *out = (tslt_column_data){.length = node.length,
                              .null_count = node.null_count,
                              .source = batch->frame.body.source,
                              .codec = batch->codec};
    for (size_t i = 0; i < buffer_count; i++) {
        tslt_arrow_buffer buffer = tslt_arrow_record_batch_buffers(batch->header, at->buffers + i);
        out->buffers[i].size = (uint64_t)buffer.length;
        if (tslt_frame_has_buffer(&batch->frame, buffer))
            out->buffers[i].data = batch->frame.body.data + buffer.offset;
        batch->in_tensor[at->buffers + i] = node.length > 0;
    }
}

/* `out` is NULL for a column that is skipped. */
static tslt_status take_field(walk *at, const tslt_arrow_field *field, tslt_column_data *out,
                              tslt_error *error) {
    uint64_t buffer_count = count_buffers(at, field);
    if (at->nodes == tslt_arrow_record_batch_nodes_count(at->batch->header))
        return fail_batch(at, "it has too few nodes", error);
    if (buffer_count > tslt_arrow_record_batch_buffers_count(at->batch->header) - at->buffers)
        return fail_batch(at, "it has too few buffers", error);
    size_t count = tslt_arrow_field_dictionary(field) ? 0 : tslt_arrow_field_children_count(field);
    tslt_column_data *children = NULL;
    if (out) {
        fill_data(at, buffer_count, out);
        out->children = children = TSLT_NEW_ARRAY(at->arena, tslt_column_data, count);
        TSLT_NEED(children, error);
    }
    at->nodes++;
    at->buffers += buffer_count;
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(
            take_field(at, tslt_arrow_field_children(field, i), out ? &children[i] : NULL, error));
    return TSLT_OK;
}

/* Takes the field's part of each record batch. `out` is NULL for a column that is skipped. */
static tslt_status take_column(const listing *all, const tslt_arrow_field *field,
                               tslt_column_data *out, tslt_error *error) {
    for (size_t i = 0; i < all->count; i++) {
        walk *at = &all->walks[i];
        size_t node = at->nodes;
        TSLT_TRY(take_field(at, field, out ? &out[i] : NULL, error));
        if (tslt_arrow_record_batch_nodes(at->batch->header, node).length !=
            tslt_arrow_record_batch_length(at->batch->header))
            return fail_batch(at, "a column has another number of rows than the batch", error);
    }
    return TSLT_OK;
}

/* Strings are labels more often than tensors, so they count only in a column that says so. */
static bool is_fixed(const tslt_column *column) {
    const tslt_column *leaf = tslt_column_leaf(column);
    if (!tslt_column_has_strings(leaf))
        return leaf->kind == TSLT_COLUMN_VALUES;
    return tslt_column_value(column, TSLT_KEY_TENSOR).data ||
           tslt_string_is(tslt_column_value(column, TSLT_KEY_EXTENSION), TSLT_FIXED_SHAPE);
}

static bool has_other_metadata(const tslt_column *column) {
    tslt_string extension = tslt_column_value(column, TSLT_KEY_EXTENSION);
    bool is_tensor = tslt_string_is(extension, TSLT_FIXED_SHAPE) ||
                     tslt_string_is(extension, TSLT_VARIABLE_SHAPE);
    for (size_t i = 0; i < column->metadata_count; i++) {
        tslt_string key = column->metadata[i].key;
        if (!tslt_string_starts(key, "tenslate:") &&
            !(is_tensor && tslt_string_starts(key, "ARROW:extension:")))
            return true;
    }
    return false;
}

static tslt_status add_extra(tslt_file *file, const char *what, const tslt_column *column,
                             tslt_error *error) {
    const char *phrase =
        tslt_arena_printf(file->arena, "%s %s", what, tslt_quote(column->name).text).data;
    TSLT_NEED(phrase && TSLT_PUSH(file->arena, file->extras, phrase), error);
    return TSLT_OK;
}

static tslt_status add_tensors(tslt_file *file, const tslt_column_batches *batches,
                               tslt_string path, tslt_error *error) {
    const tslt_column *column = batches->column;
    bool fixed = is_fixed(column);
    tslt_error caught;
    tslt_status status = fixed ? TSLT_OK : tslt_column_add_rows(batches, path, file, &caught);
    if (has_other_metadata(column))
        TSLT_TRY(add_extra(file, "the metadata of the column", column, error));
    if (!fixed && status == TSLT_OK)
        return add_extra(file, "the variable_shape_tensor type of the column", column, error);
    /* Rows that cannot be listed leave one broken tensor in their place. */
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, column->name, path, &tensor, error));
    if (fixed)
        status = tslt_column_to_tensor(batches, tensor, &caught);
    return tslt_tensor_catch(tensor, status, &caught, error);
}

static tslt_status add_column(listing *all, size_t index, tslt_error *error) {
    tslt_file *file = all->file;
    const tslt_arrow_field *field = tslt_arrow_schema_fields(all->schema, index);
    tslt_column *column = TSLT_NEW(file->arena, tslt_column);
    TSLT_NEED(column, error);
    TSLT_TRY(tslt_ipc_read_field(file->arena, field, column, error));
    if (!is_fixed(column) && !tslt_column_is_variable(column)) {
        TSLT_TRY(take_column(all, field, NULL, error));
        TSLT_NEED(TSLT_PUSH(file->arena, all->skipped, column->name), error);
        return add_extra(file, "the column", column, error);
    }
    tslt_column_batches *batches = TSLT_NEW(file->arena, tslt_column_batches);
    tslt_column_data *data = TSLT_NEW_ARRAY(file->arena, tslt_column_data, all->count);
    tslt_string path = tslt_arena_printf(file->arena, "columns[%zu]", index);
    TSLT_NEED(batches && data && path.data, error);
    *batches = (tslt_column_batches){column,
                                     {data, all->count, all->count},
                                     tslt_arrow_schema_endianness(all->schema) ==
                                         TSLT_ARROW_ENDIANNESS_BIG};
    TSLT_TRY(take_column(all, field, data, error));
    return add_tensors(file, batches, path, error);
}

static tslt_status note_skipped(const listing *all, tslt_error *error) {
    size_t named = tslt_min(all->skipped.count, MOST_SKIPPED_NAMED);
    tslt_buffer list = {0};
    for (size_t i = 0; i < named; i++)
        tslt_buffer_printf(&list, "%s%s", i ? ", " : "", tslt_quote(all->skipped.items[i]).text);
    if (named < all->skipped.count)
        tslt_buffer_printf(&list, " and %zu more", all->skipped.count - named);
    const char *names = tslt_buffer_finish(&list, all->file->arena).data;
    TSLT_NEED(names, error);
    tslt_note("columns of %s that are not tensors are skipped: %s",
              tslt_quote(tslt_string_of(all->file->name)).text, names);
    return TSLT_OK;
}

tslt_status tslt_ipc_add_columns(tslt_file *file, const tslt_ipc *ipc, tslt_error *error) {
    listing all = {file, ipc->schema, TSLT_NEW_ARRAY(file->arena, walk, ipc->batches.count)};
    TSLT_NEED(all.walks, error);
    for (size_t i = 0; i < ipc->batches.count; i++)
        if (ipc->batches.items[i].in_tensor)
            all.walks[all.count++] = (walk){file->arena, &ipc->batches.items[i]};
    for (size_t i = 0, count = tslt_arrow_schema_fields_count(ipc->schema); i < count; i++) {
        TSLT_TRY(tslt_progress(i, count, error));
        TSLT_TRY(add_column(&all, i, error));
    }
    for (const walk *at = all.walks; at < all.walks + all.count; at++)
        if (at->nodes < tslt_arrow_record_batch_nodes_count(at->batch->header))
            return fail_batch(at, "it has too many nodes", error);
    return all.skipped.count && !file->notes_losses ? note_skipped(&all, error) : TSLT_OK;
}
