/* Sharing the nodes and buffers of each batch among the fields, and listing their tensors. */
#include "base/context.h"
#include "formats/arrow/ipc.h"

/* The dictionary that an id stands for at this point of the stream. */
typedef struct dictionary_use {
    int64_t id;
    const tslt_column *values;
    tslt_dictionary *current;
} dictionary_use;

typedef struct reader {
    tslt_arena *arena;
    tslt_ipc *ipc;
    tslt_map ids;
    TSLT_LIST(dictionary_use *) uses;
    /* The batch in hand, and how much of it the fields so far have taken. They come depth first. */
    tslt_ipc_batch *batch;
    size_t nodes, buffers, variadics;
} reader;

static tslt_status fail_batch(const reader *at, const char *problem, tslt_error *error) {
    return tslt_fail_at(error, "bad_batch", at->batch->frame.offset,
                        "the batch does not match the schema: %s", problem);
}

static dictionary_use *find_use(const reader *at, int64_t id) {
    size_t index = tslt_map_get(&at->ids, (tslt_string){(const char *)&id, sizeof id});
    return index < at->uses.count ? at->uses.items[index] : NULL;
}

static tslt_status find_dictionaries(reader *at, const tslt_column *column, tslt_error *error) {
    if (column->kind == TSLT_COLUMN_DICTIONARY && !find_use(at, tslt_ipc_dictionary_id(column))) {
        dictionary_use *use = TSLT_NEW(at->arena, dictionary_use);
        TSLT_NEED(use, error);
        *use = (dictionary_use){.id = tslt_ipc_dictionary_id(column),
                                .values = column->children,
                                .current = TSLT_NEW(at->arena, tslt_dictionary)};
        size_t *index =
            tslt_map_at(&at->ids, at->arena, (tslt_string){(const char *)&use->id, sizeof use->id});
        TSLT_NEED(use->current && index && TSLT_PUSH(at->arena, at->uses, use), error);
        *index = at->uses.count - 1;
    }
    for (size_t i = 0; i < column->child_count; i++)
        TSLT_TRY(find_dictionaries(at, &column->children[i], error));
    return TSLT_OK;
}

/* With the bitmap of nulls, which some types do not store. */
static uint64_t count_buffers(reader *at, const tslt_column *column) {
    if (column->has_views && tslt_column_has_strings(column))
        return 2 + tslt_min((uint64_t)tslt_arrow_record_batch_variadic_buffer_counts(
                                at->batch->header, at->variadics++),
                            UINT32_MAX);
    switch (column->kind) {
    case TSLT_COLUMN_TEXT:
    case TSLT_COLUMN_BINARY:
        return 3;
    case TSLT_COLUMN_UNION:
        return 2 + (tslt_arrow_union_mode(tslt_arrow_field_type(column->own)) ==
                    TSLT_ARROW_UNION_MODE_DENSE);
    case TSLT_COLUMN_VALUES:
    case TSLT_COLUMN_DICTIONARY:
    case TSLT_COLUMN_LIST:
        return 2 + column->has_views;
    default:
        return 1;
    }
}

bool tslt_ipc_stores_validity(const tslt_ipc_batch *batch, const tslt_column *column) {
    if (column->kind == TSLT_COLUMN_UNION)
        return tslt_arrow_message_version(batch->frame.message) == TSLT_ARROW_METADATA_VERSION_V4;
    return column->kind != TSLT_COLUMN_NULLS && column->kind != TSLT_COLUMN_RUNS;
}

static tslt_status take_buffers(reader *at, const tslt_column *column, tslt_column_data *out,
                                tslt_error *error) {
    const tslt_ipc_batch *batch = at->batch;
    size_t first = !tslt_ipc_stores_validity(batch, column);
    out->buffer_count = count_buffers(at, column);
    if (out->buffer_count - first >
        tslt_arrow_record_batch_buffers_count(batch->header) - at->buffers)
        return fail_batch(at, "it has too few buffers", error);
    tslt_blob *buffers = TSLT_NEW_ARRAY(at->arena, tslt_blob, out->buffer_count);
    TSLT_NEED(buffers, error);
    out->buffers = buffers;
    for (size_t i = first; i < out->buffer_count; i++) {
        tslt_arrow_buffer buffer = tslt_arrow_record_batch_buffers(batch->header, at->buffers++);
        buffers[i].size = (uint64_t)buffer.length;
        if (tslt_frame_has_buffer(&batch->frame, buffer))
            buffers[i] =
                tslt_blob_slice(batch->frame.body, (uint64_t)buffer.offset, buffers[i].size);
    }
    if (batch->is_read_whole && column->kind == TSLT_COLUMN_VALUES && !column->other_type)
        batch->is_read_whole[at->buffers - 1] = out->length > 0 && !out->null_count;
    return TSLT_OK;
}

static tslt_status take_field(reader *at, const tslt_column *column, tslt_column_data *out,
                              tslt_error *error) {
    if (at->nodes == tslt_arrow_record_batch_nodes_count(at->batch->header))
        return fail_batch(at, "it has too few nodes", error);
    tslt_arrow_field_node node = tslt_arrow_record_batch_nodes(at->batch->header, at->nodes++);
    *out = (tslt_column_data){
        .length = node.length, .null_count = node.null_count, .codec = at->batch->codec};
    TSLT_TRY(take_buffers(at, column, out, error));
    if (column->kind == TSLT_COLUMN_DICTIONARY) {
        out->dictionary = find_use(at, tslt_ipc_dictionary_id(column))->current;
        return TSLT_OK;
    }
    tslt_column_data *children = TSLT_NEW_ARRAY(at->arena, tslt_column_data, column->child_count);
    TSLT_NEED(children, error);
    out->children = children;
    out->child_count = column->child_count;
    for (size_t i = 0; i < column->child_count; i++)
        TSLT_TRY(take_field(at, &column->children[i], &children[i], error));
    return TSLT_OK;
}

static tslt_status take_column(reader *at, const tslt_column *column, tslt_column_data *out,
                               tslt_error *error) {
    TSLT_TRY(take_field(at, column, out, error));
    return out->length == tslt_arrow_record_batch_length(at->batch->header)
               ? TSLT_OK
               : fail_batch(at, "a column has another number of rows than the batch", error);
}

static tslt_status take_dictionary(reader *at, const tslt_arrow_dictionary_batch *header,
                                   tslt_error *error) {
    dictionary_use *use = find_use(at, tslt_arrow_dictionary_batch_id(header));
    if (!use)
        return fail_batch(at, "no field has its dictionary", error);
    tslt_column_data part;
    TSLT_TRY(take_column(at, use->values, &part, error));
    if (use->current->parts.count && !tslt_arrow_dictionary_batch_is_delta(header)) {
        if (at->ipc->footer)
            return fail_batch(at, "only a stream can replace a dictionary", error);
        at->ipc->replaces_dictionaries = true;
        use->current = TSLT_NEW(at->arena, tslt_dictionary);
    }
    TSLT_NEED(use->current, error);
    return tslt_dictionary_add(at->arena, use->current, &part, error);
}

static tslt_status take_batch(reader *at, tslt_arrays *arrays, tslt_error *error) {
    const tslt_arrow_dictionary_batch *dictionary =
        tslt_arrow_message_header_as_dictionary_batch(at->batch->frame.message);
    tslt_table *table = &arrays->table;
    at->nodes = at->buffers = at->variadics = 0;
    if (dictionary)
        TSLT_TRY(take_dictionary(at, dictionary, error));
    for (size_t i = 0; !dictionary && i < table->column_count; i++)
        TSLT_TRY(
            take_column(at, &table->columns[i], &arrays->columns[i][table->ends.count], error));
    if (at->nodes < tslt_arrow_record_batch_nodes_count(at->batch->header))
        return fail_batch(at, "it has too many nodes", error);
    return dictionary
               ? TSLT_OK
               : tslt_table_add_group(at->arena, table,
                                      tslt_arrow_record_batch_length(at->batch->header), error);
}

static tslt_status prepare_columns(reader *at, tslt_ipc *ipc, tslt_error *error) {
    tslt_arrays *arrays = &ipc->arrays;
    size_t count = arrays->table.column_count, record_batches = 0;
    /* The nodes are counted first, so that the arrays cost no more than the file holds. */
    for (size_t i = 0; i < ipc->batches.count; i++) {
        at->batch = &ipc->batches.items[i];
        if (!tslt_arrow_message_header_as_record_batch(at->batch->frame.message))
            continue;
        if (tslt_arrow_record_batch_nodes_count(at->batch->header) < count)
            return fail_batch(at, "it has too few nodes", error);
        record_batches++;
    }
    arrays->columns = TSLT_NEW_ARRAY(at->arena, tslt_column_data *, count);
    TSLT_NEED(arrays->columns, error);
    for (size_t i = 0; i < count; i++) {
        arrays->columns[i] = TSLT_NEW_ARRAY(at->arena, tslt_column_data, record_batches);
        TSLT_NEED(arrays->columns[i], error);
        TSLT_TRY(find_dictionaries(at, &arrays->table.columns[i], error));
    }
    return TSLT_OK;
}

tslt_status tslt_ipc_add_columns(tslt_file *file, tslt_ipc *ipc, tslt_error *error) {
    tslt_arrays *arrays = &ipc->arrays;
    tslt_table *table = &arrays->table;
    *arrays = (tslt_arrays){.table = {.reader = &tslt_array_reader,
                                      .column_count = tslt_arrow_schema_fields_count(ipc->schema),
                                      .has_views = true},
                            .is_big_endian = tslt_arrow_schema_endianness(ipc->schema) ==
                                             TSLT_ARROW_ENDIANNESS_BIG};
    TSLT_TRY(tslt_arrow_read_schema(file->arena, ipc->schema, &table->columns, error));
    file->table = table;
    reader at = {.arena = file->arena, .ipc = ipc};
    TSLT_TRY(prepare_columns(&at, ipc, error));
    for (size_t i = 0; i < ipc->batches.count; i++) {
        at.batch = &ipc->batches.items[i];
        TSLT_TRY(tslt_progress(i, ipc->batches.count, error));
        TSLT_TRY(take_batch(&at, arrays, error));
    }
    /* The folder lists the columns of its parts. */
    for (size_t i = 0; !file->is_part && i < table->column_count; i++)
        TSLT_TRY(tslt_column_is_variable(&table->columns[i])
                     ? tslt_arrays_list_rows(file, arrays, i, error)
                     : tslt_table_list_column(file, table, i, error));
    return TSLT_OK;
}
