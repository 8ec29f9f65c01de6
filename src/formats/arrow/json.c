#include "formats/arrow/json.h"

#include "base/context.h"
#include "formats/arrow/ipc.h"
#include "wire/flatbuffers/json.h"

/* Opening lets unknown fields pass, and the view would lose them. */
static tslt_status require_known(const tslt_flat_type *type, tslt_blob bytes, tslt_error *error) {
    tslt_arena *scratch = tslt_arena_new();
    TSLT_NEED(scratch, error);
    tslt_status status = tslt_frame_read_table(scratch, type, bytes, TSLT_FLAT_KNOWN_ONLY,
                                               &(const void *){NULL}, error);
    tslt_arena_release(scratch);
    return status;
}

static void dump_frame(tslt_json_writer *json, const tslt_frame *frame) {
    const tslt_flat_type *type = &tslt_arrow_message_descriptor;
    if (json->status == TSLT_OK)
        json->status = require_known(type, frame->metadata, json->error);
    if (json->status != TSLT_OK)
        return;
    tslt_json_begin_object(json);
    tslt_json_key(json, "message");
    tslt_flat_to_json(json, type, frame->message, NULL);
    tslt_json_key(json, "body");
    tslt_json_bytes(json, frame->body);
    tslt_json_end_object(json);
}

static void dump_footer(tslt_json_writer *json, const tslt_arrow_footer *footer) {
    tslt_json_begin_object(json);
    tslt_json_key(json, "version");
    tslt_json_integer(json, tslt_arrow_footer_version(footer));
    tslt_json_key(json, "schema");
    tslt_flat_to_json(json, &tslt_arrow_schema_descriptor, tslt_arrow_footer_schema(footer), NULL);
    if (tslt_arrow_footer_has_custom_metadata(footer)) {
        tslt_json_key(json, "custom_metadata");
        tslt_json_begin_array(json, false);
        for (size_t i = 0; i < tslt_arrow_footer_custom_metadata_count(footer); i++)
            tslt_flat_to_json(json, &tslt_arrow_key_value_descriptor,
                              tslt_arrow_footer_custom_metadata(footer, i), NULL);
        tslt_json_end_array(json);
    }
    tslt_json_end_object(json);
}

static void begin_messages(tslt_json_writer *json) {
    tslt_json_key(json, "messages");
    tslt_json_begin_array(json, false);
}

/* `last` is the end-of-stream marker, or NULL. */
static tslt_status finish_dump(tslt_json_writer *json, const tslt_file *file,
                               const tslt_frame *last) {
    tslt_json_end_array(json);
    tslt_json_end_object(json);
    if (last && last->end < file->source->size)
        tslt_note("not in the JSON: the bytes after the end-of-stream marker");
    return tslt_json_finish(json);
}

tslt_status tslt_arrow_tensor_dump(const tslt_file *file, tslt_sink *sink, tslt_error *error) {
    tslt_json_writer json = tslt_json_start(sink, error);
    tslt_json_begin_object(&json);
    begin_messages(&json);
    for (size_t i = 0; i < file->tensors.count; i++)
        dump_frame(&json, file->tensors.items[i]->state);
    return finish_dump(&json, file, file->state);
}

tslt_status tslt_ipc_dump(const tslt_file *file, tslt_sink *sink, tslt_error *error) {
    const tslt_ipc *ipc = file->state;
    if (!ipc)
        return tslt_fail_refused(error, "a folder of parts is no one message; dump each part");
    if (ipc->footer)
        TSLT_TRY(require_known(&tslt_arrow_footer_descriptor, ipc->footer_bytes, error));
    tslt_json_writer json = tslt_json_start(sink, error);
    tslt_json_begin_object(&json);
    if (ipc->footer) {
        tslt_json_key(&json, "footer");
        dump_footer(&json, ipc->footer);
    }
    begin_messages(&json);
    if (!ipc->footer)
        dump_frame(&json, &ipc->first);
    for (size_t i = 0; i < ipc->batches.count; i++)
        dump_frame(&json, &ipc->batches.items[i].frame);
    return finish_dump(&json, file, ipc->footer ? NULL : &ipc->last);
}

/* The object has two keys, or one if `second` is NULL. */
static tslt_status expect_keys(const tslt_json_node *node, const char *first, const char *second,
                               tslt_error *error) {
    if (json_object_size(node->value) == 1u + (second != NULL) &&
        json_object_get(node->value, first) && (!second || json_object_get(node->value, second)))
        return TSLT_OK;
    return tslt_json_fail(node, error, "expected an object with only \"%s%s%s\"", first,
                          second ? "\" and \"" : "", second ? second : "");
}

/* `footer` is NULL outside an IPC file. */
static tslt_status pack_frame(tslt_flat_builder *builder, const tslt_json_node *node,
                              tslt_arrow_footer_draft *footer, tslt_sink *sink, tslt_error *error) {
    TSLT_TRY(expect_keys(node, "message", "body", error));
    tslt_json_node fields = tslt_json_member(node, "message"),
                   body = tslt_json_member(node, "body");
    tslt_arrow_message_draft *message;
    tslt_blob bytes;
    tslt_arrow_block block;
    TSLT_TRY(
        tslt_flat_from_json(builder, &tslt_arrow_message_descriptor, &fields, &message, error));
    TSLT_TRY(tslt_json_read_bytes(&body, builder->arena, &bytes, error));
    TSLT_TRY(tslt_frame_write(message, &(tslt_frame_body){{&bytes, 1, 1}, (int64_t)bytes.size},
                              sink, &block, error));
    if (!footer)
        return TSLT_OK;
    bool is_dictionary = json_object_get(json_object_get(fields.value, "header"), "data");
    return is_dictionary ? tslt_arrow_footer_add_dictionaries(footer, block, error)
                         : tslt_arrow_footer_add_record_batches(footer, block, error);
}

static tslt_status pack_frames(const tslt_json_node *data, tslt_arrow_footer_draft *footer,
                               tslt_flat_builder *builder, tslt_sink *sink, tslt_error *error) {
    tslt_json_node messages = tslt_json_member(data, "messages");
    TSLT_TRY(tslt_json_expect(&messages, JSON_ARRAY, error));
    if (!footer && !json_array_size(messages.value))
        return tslt_json_fail(&messages, error, "there must be at least one message");
    for (size_t i = 0; i < json_array_size(messages.value); i++) {
        tslt_json_node item = tslt_json_element(&messages, i);
        TSLT_TRY(pack_frame(builder, &item, footer, sink, error));
    }
    return TSLT_OK;
}

static tslt_status pack_stream(const json_t *value, tslt_output *output, tslt_error *error) {
    tslt_json_node data = {value, NULL, "data"};
    TSLT_TRY(expect_keys(&data, "messages", NULL, error));
    return pack_frames(&data, NULL, &(tslt_flat_builder){output->arena}, output->sink, error);
}

static tslt_status pack_file(const json_t *value, tslt_output *output, tslt_error *error) {
    tslt_flat_builder builder = {output->arena};
    tslt_json_node data = {value, NULL, "data"};
    TSLT_TRY(expect_keys(&data, "footer", "messages", error));
    tslt_json_node fields = tslt_json_member(&data, "footer");
    tslt_json_node schema_fields = tslt_json_member(&fields, "schema");
    tslt_arrow_footer_draft *footer;
    tslt_arrow_schema_draft *schema;
    TSLT_TRY(tslt_flat_from_json(&builder, &tslt_arrow_footer_descriptor, &fields, &footer, error));
    TSLT_TRY(tslt_flat_from_json(&builder, &tslt_arrow_schema_descriptor, &schema_fields, &schema,
                                 error));
    TSLT_TRY(tslt_arrow_footer_set_dictionaries(footer, NULL, 0, error));
    TSLT_TRY(tslt_arrow_footer_set_record_batches(footer, NULL, 0, error));
    TSLT_TRY(tslt_ipc_write_magic(output->sink, error));
    TSLT_TRY(tslt_ipc_write_schema(&builder, schema, output->sink, error));
    TSLT_TRY(pack_frames(&data, footer, &builder, output->sink, error));
    TSLT_TRY(tslt_frame_write_end(output->sink, error));
    return tslt_ipc_write_footer(footer, output->sink, error);
}

static tslt_status fail_message(const char *message, const char *wanted, tslt_error *error) {
    return tslt_json_fail((&(tslt_json_node){.key = "message"}), error, "expected %s, not %s",
                          wanted, tslt_quote(tslt_string_of(message)).text);
}

tslt_status tslt_arrow_tensor_pack(const char *message, const json_t *data, tslt_output *output,
                                   tslt_error *error) {
    return strcmp(message, TSLT_VIEW_TENSORS) == 0
               ? pack_stream(data, output, error)
               : fail_message(message, TSLT_VIEW_TENSORS, error);
}

tslt_status tslt_ipc_pack(const char *message, const json_t *data, tslt_output *output,
                          tslt_error *error) {
    if (strcmp(message, TSLT_VIEW_FILE) == 0)
        return pack_file(data, output, error);
    if (strcmp(message, TSLT_VIEW_STREAM) != 0)
        return fail_message(message, TSLT_VIEW_FILE " or " TSLT_VIEW_STREAM, error);
    TSLT_TRY(pack_stream(data, output, error));
    return tslt_frame_write_end(output->sink, error);
}
