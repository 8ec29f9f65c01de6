/* Writing an IPC file again with changes. Its fields, batches, compression and metadata stay. */
#include "base/context.h"
#include "base/path.h"
#include "base/text.h"
#include "formats/arrow/column_write.h"
#include "formats/arrow/ipc_changes.h"
#include "wire/flatbuffers/build.h"

typedef struct rewriter {
    tslt_flat_builder builder;
    const tslt_ipc *ipc;
    const tslt_changes *changes;
    tslt_field_change *fields;
    bool changes_batches;
    tslt_map dictionaries; /* the ids that the kept fields use */
    tslt_sink *sink;
    tslt_arrow_footer_draft *footer; /* NULL in a stream */

    /* The batch in hand. */
    const tslt_ipc_batch *old;
    tslt_arrow_record_batch_draft *batch;
    tslt_frame_body body;
} rewriter;

/* ---- The schema */

static tslt_status remember_dictionary(rewriter *to, const tslt_column *column, tslt_error *error) {
    int64_t id = tslt_ipc_dictionary_id(column);
    tslt_string key = {tslt_arena_copy(to->builder.arena, &id, sizeof id), sizeof id};
    size_t *value = key.data ? tslt_map_at(&to->dictionaries, to->builder.arena, key) : NULL;
    TSLT_NEED(value, error);
    *value = 0;
    return TSLT_OK;
}

static tslt_status edit_field(rewriter *to, const tslt_column *column,
                              const tslt_field_change *change, tslt_arrow_field_draft **out,
                              tslt_error *error) {
    /* A dictionary and its values are one field. */
    if (column->kind == TSLT_COLUMN_DICTIONARY) {
        TSLT_TRY(remember_dictionary(to, column, error));
        TSLT_TRY(edit_field(to, column->children, change->children, out, error));
    } else {
        TSLT_TRY(tslt_arrow_field_edit(&to->builder, column->own, out, error));
        TSLT_TRY(tslt_arrow_field_set_children(*out, NULL, 0, error));
    }
    for (size_t i = 0; column->kind != TSLT_COLUMN_DICTIONARY && i < column->child_count; i++) {
        tslt_arrow_field_draft *child;
        TSLT_TRY(edit_field(to, &column->children[i], &change->children[i], &child, error));
        TSLT_TRY(tslt_arrow_field_add_children(*out, child, error));
    }
    to->changes_batches |= change->tensor != NULL;
    if (change->tensor && column->kind == TSLT_COLUMN_VALUES &&
        change->tensor->dtype != column->dtype) {
        uint8_t tag;
        void *type;
        TSLT_TRY(tslt_arrow_number_type(&to->builder, change->tensor->dtype, &tag, &type, error));
        tslt_flat_set_member(*out, TSLT_ARROW_FIELD_SLOT_TYPE, tag, type);
    }
    return change->name.data ? tslt_arrow_field_set_name(*out, change->name, error) : TSLT_OK;
}

/* The last value that the changes give a key, or NULL. */
static const tslt_pair *find_new(const tslt_changes *changes, tslt_string key) {
    for (size_t i = changes->metadata_count; i-- > 0;)
        if (tslt_string_equal(changes->metadata[i].key, key))
            return &changes->metadata[i];
    return NULL;
}

/* Gives the keys in `slot` of a table their new values, and marks those in `is_placed`. */
static tslt_status edit_metadata(rewriter *to, const void *table, size_t slot, void *draft,
                                 bool *is_placed, tslt_error *error) {
    const char *list = tslt_flat_place(table, slot);
    tslt_flat_clear(draft, slot);
    for (size_t i = 0; i < tslt_flat_count(list); i++) {
        tslt_pair pair = tslt_arrow_pair(tslt_flat_follow(tslt_flat_item(list, i, 4)));
        const tslt_pair *given = find_new(to->changes, pair.key);
        if (given)
            is_placed[given - to->changes->metadata] = true;
        if (!given || given->value.data)
            TSLT_TRY(
                tslt_arrow_add_pairs(&to->builder, draft, slot, given ? given : &pair, 1, error));
    }
    return TSLT_OK;
}

static tslt_status edit_schema(rewriter *to, tslt_arrow_schema_draft **out, tslt_error *error) {
    const tslt_table *table = &to->ipc->arrays.table;
    const tslt_changes *changes = to->changes;
    TSLT_TRY(tslt_arrow_schema_edit(&to->builder, to->ipc->schema, out, error));
    TSLT_TRY(tslt_arrow_schema_set_fields(*out, NULL, 0, error));
    for (size_t i = 0; i < table->column_count; i++) {
        tslt_arrow_field_draft *field;
        to->changes_batches |= to->fields[i].is_left_out;
        if (to->fields[i].is_left_out)
            continue;
        TSLT_TRY(edit_field(to, &table->columns[i], &to->fields[i], &field, error));
        TSLT_TRY(tslt_arrow_schema_add_fields(*out, field, error));
    }
    bool *is_placed = TSLT_NEW_ARRAY(to->builder.arena, bool, changes->metadata_count);
    TSLT_NEED(is_placed, error);
    size_t slot = TSLT_ARROW_SCHEMA_SLOT_CUSTOM_METADATA;
    TSLT_TRY(edit_metadata(to, to->ipc->schema, slot, *out, is_placed, error));
    if (to->footer)
        TSLT_TRY(edit_metadata(to, to->ipc->footer, TSLT_ARROW_FOOTER_SLOT_CUSTOM_METADATA,
                               to->footer, is_placed, error));
    for (size_t i = 0; i < changes->metadata_count; i++) {
        const tslt_pair *pair = &changes->metadata[i];
        if (!is_placed[i] && pair->value.data && find_new(changes, pair->key) == pair)
            TSLT_TRY(tslt_arrow_add_pairs(&to->builder, *out, slot, pair, 1, error));
    }
    return TSLT_OK;
}

/* ---- The batches */

static tslt_status add_buffer(rewriter *to, tslt_blob bytes, tslt_error *error) {
    tslt_arrow_buffer place;
    TSLT_TRY(tslt_frame_body_add(&to->body, to->builder.arena, bytes, &place, error));
    return tslt_arrow_record_batch_add_buffers(to->batch, place, error);
}

static tslt_status copy_buffer(rewriter *to, const tslt_column_data *array, size_t index,
                               tslt_error *error) {
    tslt_blob stored;
    TSLT_TRY(tslt_array_stored(array, index, &stored, error));
    return add_buffer(to, stored, error);
}

static tslt_status add_values(rewriter *to, const tslt_column *column,
                              const tslt_column_data *array, tslt_field_change *change,
                              tslt_error *error) {
    const tslt_tensor *tensor = change->tensor;
    tslt_leaf_buffers leaf;
    TSLT_TRY(tslt_leaf_buffers_make(
        to->builder.arena, tensor->dtype,
        tslt_blob_slice(tensor->bytes, change->used, tensor->bytes.size - change->used),
        (uint64_t)array->length, column->dtype, &leaf, error));
    change->used += leaf.used;
    if (tslt_column_has_strings(column) &&
        (leaf.column.dtype != column->dtype ||
         (leaf.column.kind != column->kind && column->kind == TSLT_COLUMN_TEXT)))
        return tslt_fail_refused(error, "the column's type cannot hold the new strings: they are "
                                        "not UTF-8, or take over 2 GiB in a batch");
    TSLT_TRY(change->keeps_nulls ? copy_buffer(to, array, TSLT_BUFFER_VALIDITY, error)
                                 : add_buffer(to, (tslt_blob){0}, error));
    for (size_t i = 0; i < leaf.count; i++) {
        tslt_blob packed;
        TSLT_TRY(tslt_pack_buffer(to->builder.arena, array->codec, leaf.blobs[i], &packed, error));
        TSLT_TRY(add_buffer(to, packed, error));
    }
    return TSLT_OK;
}

static tslt_status add_array(rewriter *to, const tslt_column *column, const tslt_column_data *array,
                             tslt_field_change *change, tslt_error *error) {
    tslt_arrow_field_node node = {
        .length = array->length,
        .null_count = change->tensor && !change->keeps_nulls ? 0 : array->null_count};
    TSLT_TRY(tslt_arrow_record_batch_add_nodes(to->batch, node, error));
    if (change->tensor)
        return tslt_in_tensor(add_values(to, column, array, change, error), change->tensor, error);
    for (size_t i = !tslt_ipc_stores_validity(to->old, column); i < array->buffer_count; i++)
        TSLT_TRY(copy_buffer(to, array, i, error));
    if (column->has_views && tslt_column_has_strings(column))
        TSLT_TRY(tslt_arrow_record_batch_add_variadic_buffer_counts(
            to->batch, (int64_t)array->buffer_count - TSLT_BUFFER_SECOND, error));
    for (size_t i = 0; i < array->child_count; i++)
        TSLT_TRY(
            add_array(to, &column->children[i], &array->children[i], &change->children[i], error));
    return TSLT_OK;
}

static tslt_status rebuild_batch(rewriter *to, size_t index, tslt_arrow_block *block,
                                 tslt_error *error) {
    const tslt_arrays *arrays = &to->ipc->arrays;
    tslt_arrow_message_draft *message;
    TSLT_TRY(tslt_arrow_message_edit(&to->builder, to->old->frame.message, &message, error));
    TSLT_TRY(tslt_arrow_record_batch_edit(&to->builder, to->old->header, &to->batch, error));
    tslt_arrow_message_set_header_as_record_batch(message, to->batch);
    TSLT_TRY(tslt_arrow_record_batch_set_nodes(to->batch, NULL, 0, error));
    TSLT_TRY(tslt_arrow_record_batch_set_buffers(to->batch, NULL, 0, error));
    tslt_arrow_record_batch_clear_variadic_buffer_counts(to->batch);
    to->body = (tslt_frame_body){0};
    for (size_t i = 0; i < arrays->table.column_count; i++)
        if (!to->fields[i].is_left_out)
            TSLT_TRY(add_array(to, &arrays->table.columns[i], &arrays->columns[i][index],
                               &to->fields[i], error));
    return tslt_frame_write(message, &to->body, to->sink, block, error);
}

static tslt_status copy_frame(rewriter *to, const tslt_frame *frame, tslt_arrow_block *block,
                              tslt_error *error) {
    *block = (tslt_arrow_block){.offset = (int64_t)to->sink->position,
                                .meta_data_length = (int32_t)(frame->body.offset - frame->offset),
                                .body_length = (int64_t)frame->body.size};
    return tslt_sink_write_blob(
        to->sink,
        tslt_blob_of_source(frame->body.source, frame->offset, frame->end - frame->offset), error);
}

static tslt_status write_batches(rewriter *to, tslt_error *error) {
    size_t record_batches = 0;
    for (size_t i = 0; i < to->ipc->batches.count; i++) {
        to->old = &to->ipc->batches.items[i];
        const tslt_arrow_dictionary_batch *dictionary =
            tslt_arrow_message_header_as_dictionary_batch(to->old->frame.message);
        int64_t id = tslt_arrow_dictionary_batch_id(dictionary);
        if (dictionary && tslt_map_get(&to->dictionaries,
                                       (tslt_string){(const char *)&id, sizeof id}) == TSLT_ABSENT)
            continue;
        tslt_arrow_block block;
        TSLT_TRY(tslt_progress(i, to->ipc->batches.count, error));
        TSLT_TRY(dictionary || !to->changes_batches
                     ? copy_frame(to, &to->old->frame, &block, error)
                     : rebuild_batch(to, record_batches++, &block, error));
        if (to->footer)
            TSLT_TRY(dictionary ? tslt_arrow_footer_add_dictionaries(to->footer, block, error)
                                : tslt_arrow_footer_add_record_batches(to->footer, block, error));
    }
    return tslt_frame_write_end(to->sink, error);
}

/* ---- The whole */

/* The .arrow files of Hugging Face datasets are streams, so only a changed extension counts. */
static bool wants_stream(const tslt_file *file, const char *variant, const char *path) {
    const tslt_ipc *ipc = file->state;
    bool is_named_stream = tslt_path_has_extension(path, ".arrows");
    if (variant)
        return strcmp(variant, "stream") == 0;
    if (file->path && tslt_format_of_path(path) &&
        is_named_stream != tslt_path_has_extension(file->path, ".arrows"))
        return is_named_stream;
    return !ipc->footer;
}

static tslt_status check_request(const tslt_file *file, const char *variant, bool is_stream,
                                 tslt_error *error) {
    const tslt_ipc *ipc = file->state;
    if (variant && strcmp(variant, "stream") != 0 && strcmp(variant, "file") != 0)
        return tslt_fail_refused(
            error, "arrow:%s would change the columns' types in place; write to another file",
            variant);
    if (is_stream ? tslt_arrow_footer_custom_metadata_count(ipc->footer) > 0
                  : ipc->replaces_dictionaries)
        return tslt_fail_refused(error, "%s",
                                 is_stream ? "a stream has no place for the footer's metadata"
                                           : "only a stream can replace a dictionary");
    if (!ipc->footer && ipc->last.end < file->source->size)
        return tslt_fail_refused(error, "that would lose the bytes after the end-of-stream marker");
    return TSLT_OK;
}

static tslt_status start_footer(rewriter *to, tslt_error *error) {
    TSLT_TRY(tslt_arrow_footer_edit(&to->builder, to->ipc->footer, &to->footer, error));
    if (!to->ipc->footer)
        tslt_arrow_footer_set_version(to->footer,
                                      tslt_arrow_message_version(to->ipc->first.message));
    TSLT_TRY(tslt_arrow_footer_set_dictionaries(to->footer, NULL, 0, error));
    TSLT_TRY(tslt_arrow_footer_set_record_batches(to->footer, NULL, 0, error));
    return tslt_ipc_write_magic(to->sink, error);
}

static tslt_status write_schema(rewriter *to, tslt_error *error) {
    const tslt_ipc *ipc = to->ipc;
    tslt_arrow_schema_draft *schema;
    tslt_arrow_message_draft *message;
    TSLT_TRY(edit_schema(to, &schema, error));
    TSLT_TRY(tslt_arrow_message_edit(&to->builder, ipc->first.message, &message, error));
    tslt_arrow_message_set_header_as_schema(message, schema);
    /* Old writers left the version out of the footer. */
    if (ipc->footer)
        tslt_arrow_message_set_version(message, tslt_arrow_footer_version(ipc->footer) ==
                                                        TSLT_ARROW_METADATA_VERSION_V5
                                                    ? TSLT_ARROW_METADATA_VERSION_V5
                                                    : TSLT_ARROW_METADATA_VERSION_V4);
    if (to->footer)
        tslt_arrow_footer_set_schema(to->footer, schema);
    return tslt_frame_write(message, &(tslt_frame_body){0}, to->sink, &(tslt_arrow_block){0},
                            error);
}

tslt_status tslt_ipc_rewrite(const tslt_file *file, const tslt_changes *changes,
                             const tslt_options *options, tslt_output *output, tslt_error *error) {
    if (!file->state)
        return tslt_fail_refused(error,
                                 "a folder of parts cannot be edited as one; edit each part, "
                                 "or convert the folder to one file");
    bool is_stream = wants_stream(file, options->to.variant, output->path);
    rewriter to = {.builder = {.arena = output->arena},
                   .ipc = file->state,
                   .changes = changes,
                   .sink = output->sink};
    TSLT_TRY(check_request(file, options->to.variant, is_stream, error));
    TSLT_TRY(tslt_ipc_plan_changes(output->arena, file, changes, &to.fields, error));
    if (!is_stream)
        TSLT_TRY(start_footer(&to, error));
    TSLT_TRY(write_schema(&to, error));
    TSLT_TRY(write_batches(&to, error));
    if (to.footer)
        TSLT_TRY(tslt_ipc_write_footer(to.footer, to.sink, error));
    TSLT_TRY(tslt_output_flush(output, error));
    for (size_t i = 0; i < file->tensors.count; i++)
        if (changes->tensors[i].tensor)
            TSLT_TRY(tslt_tensor_check(changes->tensors[i].tensor, error));
    return TSLT_OK;
}
