#include "base/chunks.h"
#include "wire/protobuf/json.h"
#include "wire/protobuf/layout.h"
#include "wire/protobuf/varints.h"

static void dump_number(tslt_json_writer *writer, const tslt_pb_field *field, uint64_t bits) {
    switch (field->kind) {
    case TSLT_PB_INT32:
        tslt_json_integer(writer, (int32_t)bits);
        break;
    case TSLT_PB_INT64:
        tslt_json_i64(writer, (int64_t)bits);
        break;
    case TSLT_PB_UINT64:
        tslt_json_u64(writer, bits);
        break;
    case TSLT_PB_FLOAT:
        tslt_json_f32(writer, (uint32_t)bits);
        break;
    case TSLT_PB_DOUBLE:
        tslt_json_f64(writer, bits);
        break;
    default:
        tslt_json_text(writer,
                       tslt_string_of(tslt_pb_enum_name(field->enumeration, (int32_t)bits)));
    }
}

typedef struct row {
    tslt_json_writer *writer;
    const tslt_pb_field *field;
} row;

static tslt_status dump_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    const row *r = user;
    size_t width = tslt_pb_item_size(r->field->kind);
    TSLT_TRY(tslt_chunk_load(chunk, error));
    for (const uint8_t *at = chunk->window->data, *end = at + chunk->size; at < end; at += width)
        dump_number(r->writer, r->field, width == 4 ? tslt_load_u32(at) : tslt_load_u64(at));
    return r->writer->status;
}

/* Streams packed numbers, which the getters would decode whole. */
static tslt_status dump_runs(row *r, const tslt_pb_message *message, tslt_arena *scratch,
                             tslt_error *error) {
    unsigned width = (unsigned)tslt_pb_item_size(r->field->kind);
    tslt_blob values;
    TSLT_NEED(scratch, error);
    TSLT_TRY(tslt_pb_packed(scratch, message, r->field->number, &values, error));
    if (tslt_pb_is_varint(r->field->kind)) {
        tslt_varint_target target = {width, width == 4, INT64_MIN, INT64_MAX};
        TSLT_TRY(tslt_varints_decoded(scratch, values, target, &values, error));
    }
    return tslt_chunks_in_order(&values, dump_chunk, r, error);
}

static void dump_message(tslt_json_writer *writer, const tslt_pb_message *message);

static void dump_value(tslt_json_writer *writer, const tslt_pb_message *message,
                       const tslt_pb_field *field, size_t index) {
    tslt_pb_value value = tslt_pb_get(message, field->number, index);
    if (field->kind == TSLT_PB_MESSAGE)
        dump_message(writer, value.message);
    else if (field->kind == TSLT_PB_STRING)
        tslt_json_text(writer, value.string);
    else if (field->kind == TSLT_PB_BYTES)
        tslt_json_bytes(writer, tslt_pb_blob(message, field->number, index));
    else
        dump_number(writer, field, value.u64);
}

static void dump_list(tslt_json_writer *writer, const tslt_pb_message *message,
                      const tslt_pb_field *field, const tslt_pb_slot *list) {
    tslt_json_begin_array(writer, tslt_pb_is_number(field->kind) || field->kind == TSLT_PB_STRING);
    if (list->form != TSLT_PB_RUNS) {
        for (size_t i = 0; i < list->size && writer->status == TSLT_OK; i++)
            dump_value(writer, message, field, i);
    } else if (writer->status == TSLT_OK) {
        tslt_arena *scratch = tslt_arena_new();
        writer->status = dump_runs(&(row){writer, field}, message, scratch, writer->error);
        tslt_arena_release(scratch);
    }
    tslt_json_end_array(writer);
}

static void dump_message(tslt_json_writer *writer, const tslt_pb_message *message) {
    const tslt_pb_slot *slot = message->slots;
    tslt_json_begin_object(writer);
    TSLT_PB_EACH (number, message->present) {
        const tslt_pb_field *field = message->type->fields[number];
        tslt_json_key(writer, field->name);
        if (field->repeated)
            dump_list(writer, message, field, slot);
        else
            dump_value(writer, message, field, 0);
        slot++;
    }
    tslt_json_end_object(writer);
}

tslt_status tslt_pb_dump(const tslt_pb_message *message, tslt_sink *sink, tslt_error *error) {
    tslt_json_writer writer = tslt_json_start(sink, error);
    dump_message(&writer, message);
    return tslt_json_finish(&writer);
}
