/* Writing tensors as the columns of one batch, so that each can be read back as a view. */
#include "base/path.h"
#include "base/text.h"
#include "formats/arrow/column_write.h"
#include "formats/arrow/ipc.h"
#include "wire/flatbuffers/build.h"

typedef struct writer {
    tslt_flat_builder builder;
    tslt_arrow_schema_draft *schema;
    tslt_arrow_record_batch_draft *batch;
    tslt_frame_body body;
    tslt_column_form form;
} writer;

tslt_status tslt_ipc_write_magic(tslt_sink *sink, tslt_error *error) {
    TSLT_TRY(tslt_sink_write(sink, TSLT_IPC_MAGIC, TSLT_IPC_MAGIC_SIZE, error));
    return tslt_sink_align(sink, 8, error);
}

tslt_status tslt_ipc_write_schema(tslt_flat_builder *builder, tslt_arrow_schema_draft *schema,
                                  tslt_sink *sink, tslt_error *error) {
    tslt_arrow_message_draft *message;
    TSLT_TRY(
        tslt_arrow_new_message(builder, TSLT_ARROW_MESSAGE_HEADER_SCHEMA, schema, &message, error));
    return tslt_frame_write(message, &(tslt_frame_body){0}, sink, &(tslt_arrow_block){0}, error);
}

tslt_status tslt_ipc_write_footer(const tslt_arrow_footer_draft *footer, tslt_sink *sink,
                                  tslt_error *error) {
    uint64_t start = sink->position;
    TSLT_TRY(tslt_flat_write(footer, 0, sink, error));
    int32_t length = (int32_t)(sink->position - start);
    TSLT_TRY(tslt_sink_write(sink, &length, sizeof length, error));
    return tslt_sink_write(sink, TSLT_IPC_MAGIC, TSLT_IPC_MAGIC_SIZE, error);
}

static bool share_first_axis(const tslt_contents *contents) {
    for (size_t i = 0; i < contents->tensor_count; i++)
        if (!contents->tensors[i]->rank ||
            contents->tensors[i]->shape[0] != contents->tensors[0]->shape[0])
            return false;
    return true;
}

/* An array without nulls: its node, an empty bitmap, and its other buffers. */
static tslt_status add_array(writer *to, int64_t length, const tslt_blob *buffers, size_t count,
                             tslt_error *error) {
    tslt_arrow_buffer place = {to->body.size, 0};
    TSLT_TRY(
        tslt_arrow_record_batch_add_nodes(to->batch, (tslt_arrow_field_node){length, 0}, error));
    TSLT_TRY(tslt_arrow_record_batch_add_buffers(to->batch, place, error));
    for (size_t i = 0; i < count; i++) {
        TSLT_TRY(tslt_frame_body_add(&to->body, to->builder.arena, buffers[i], &place, error));
        TSLT_TRY(tslt_arrow_record_batch_add_buffers(to->batch, place, error));
    }
    return TSLT_OK;
}

static tslt_status add_column(writer *to, const tslt_tensor *tensor, bool as_cell,
                              tslt_error *error) {
    tslt_column_plan plan;
    TSLT_TRY(tslt_column_from_tensor(to->builder.arena, tensor, as_cell, to->form, &plan, error));
    tslt_arrow_field_draft *field;
    TSLT_TRY(tslt_arrow_make_field(&to->builder, &plan.column, &field, error));
    TSLT_TRY(tslt_arrow_schema_add_fields(to->schema, field, error));
    tslt_arrow_record_batch_set_length(to->batch, plan.rows);
    int64_t length = plan.rows;
    for (const tslt_column *list = &plan.column; list->child_count; list = list->children) {
        TSLT_TRY(add_array(to, length, NULL, 0, error));
        length *= list->size;
    }
    return add_array(to, length, plan.leaf.blobs, plan.leaf.count, error);
}

static tslt_status plan_table(writer *to, const tslt_contents *contents, tslt_error *error) {
    TSLT_TRY(tslt_arrow_schema_new(&to->builder, &to->schema, error));
    TSLT_TRY(tslt_arrow_record_batch_new(&to->builder, &to->batch, error));
    /* Readers want these vectors even where they are empty. */
    TSLT_TRY(tslt_arrow_schema_set_fields(to->schema, NULL, 0, error));
    TSLT_TRY(tslt_arrow_record_batch_set_nodes(to->batch, NULL, 0, error));
    TSLT_TRY(tslt_arrow_record_batch_set_buffers(to->batch, NULL, 0, error));
    bool as_cells = !share_first_axis(contents);
    for (size_t i = 0; i < contents->tensor_count; i++)
        TSLT_TRY(tslt_in_tensor(add_column(to, contents->tensors[i], as_cells, error),
                                contents->tensors[i], error));
    return tslt_arrow_add_pairs(&to->builder, to->schema, TSLT_ARROW_SCHEMA_SLOT_CUSTOM_METADATA,
                                contents->metadata, contents->metadata_count, error);
}

static tslt_status write_stream(writer *to, tslt_sink *sink, tslt_arrow_block *block,
                                tslt_error *error) {
    tslt_arrow_message_draft *message;
    TSLT_TRY(tslt_ipc_write_schema(&to->builder, to->schema, sink, error));
    TSLT_TRY(tslt_arrow_new_message(&to->builder, TSLT_ARROW_MESSAGE_HEADER_RECORD_BATCH, to->batch,
                                    &message, error));
    TSLT_TRY(tslt_frame_write(message, &to->body, sink, block, error));
    return tslt_frame_write_end(sink, error);
}

tslt_status tslt_ipc_write(const tslt_contents *contents, const tslt_options *options,
                           tslt_output *output, tslt_error *error) {
    tslt_string variant = tslt_string_of(options->to.variant);
    bool is_stream =
        tslt_string_is(variant, "stream") ||
        (!tslt_string_is(variant, "file") && tslt_path_has_extension(output->path, ".arrows"));
    writer to = {.builder = {.arena = output->arena},
                 .form = tslt_string_is(variant, "lists")     ? TSLT_FORM_LISTS
                         : tslt_string_is(variant, "tensors") ? TSLT_FORM_EXTENSION
                                                              : TSLT_FORM_FITTING};
    tslt_arrow_block block;
    TSLT_TRY(plan_table(&to, contents, error));
    if (is_stream)
        return write_stream(&to, output->sink, &block, error);
    TSLT_TRY(tslt_ipc_write_magic(output->sink, error));
    TSLT_TRY(write_stream(&to, output->sink, &block, error));
    tslt_arrow_footer_init init = {.version = TSLT_ARROW_METADATA_VERSION_V5,
                                   .schema = to.schema,
                                   .dictionaries = &block,
                                   .dictionaries_count = 0,
                                   .record_batches = &block,
                                   .record_batches_count = 1};
    tslt_arrow_footer_draft *footer;
    TSLT_TRY(tslt_arrow_footer_create(&to.builder, &init, &footer, error));
    return tslt_ipc_write_footer(footer, output->sink, error);
}
