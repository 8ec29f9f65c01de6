#include "base/chunks.h"
#include "base/limits.h"
#include "wire/protobuf/json.h"
#include "wire/protobuf/layout.h"

static tslt_status read_enum(const tslt_json_node *node, const tslt_pb_enum *enumeration,
                             tslt_arena *arena, int64_t *out, tslt_error *error) {
    if (!json_is_string(node->value))
        return tslt_json_read_signed(node, 0, enumeration->count - 1, out, error);
    tslt_string name;
    int32_t value;
    TSLT_TRY(tslt_json_read_text(node, arena, &name, error));
    if (!tslt_pb_enum_parse(enumeration, name, &value))
        return tslt_json_fail(node, error, "%s is no value of %s, such as %s",
                              tslt_quote(name).text, enumeration->name,
                              enumeration->value_names[enumeration->count > 1]);
    *out = value;
    return TSLT_OK;
}

static tslt_status read_number(const tslt_json_node *node, const tslt_pb_field *field,
                               tslt_arena *arena, uint64_t *bits, tslt_error *error) {
    int64_t whole = 0;
    uint32_t single;
    switch (field->kind) {
    case TSLT_PB_UINT64:
        return tslt_json_read_unsigned(node, UINT64_MAX, bits, error);
    case TSLT_PB_DOUBLE:
        return tslt_json_read_f64(node, bits, error);
    case TSLT_PB_FLOAT:
        TSLT_TRY(tslt_json_read_f32(node, &single, error));
        whole = single;
        break;
    case TSLT_PB_INT32:
        TSLT_TRY(tslt_json_read_signed(node, INT32_MIN, INT32_MAX, &whole, error));
        whole = (uint32_t)whole;
        break;
    case TSLT_PB_INT64:
        TSLT_TRY(tslt_json_read_signed(node, INT64_MIN, INT64_MAX, &whole, error));
        break;
    default:
        TSLT_TRY(read_enum(node, field->enumeration, arena, &whole, error));
    }
    *bits = (uint64_t)whole;
    return TSLT_OK;
}

/* Only what a parser would keep as unknown may be here, or it would overrule a field in silence. */
static tslt_status check_unknown(const tslt_json_node *node, const tslt_pb_message *message,
                                 const tslt_blob *blob, tslt_error *error) {
    const uint8_t *bytes;
    tslt_pb_message *parsed;
    TSLT_TRY(tslt_blob_hold(message->home->arena, blob, &bytes, error));
    tslt_status status = tslt_pb_parse(message->type, bytes, blob->size, &parsed, error);
    bool is_unknown = parsed && parsed->present == TSLT_PB_BIT(TSLT_PB_UNKNOWN);
    tslt_pb_free(parsed);
    if (is_unknown || status == TSLT_ERROR_MEMORY)
        return status;
    return tslt_json_fail(node, error, "these bytes are not an encoded field that %s lacks",
                          message->type->name);
}

static tslt_status read_message(const tslt_json_node *node, tslt_pb_message *message,
                                unsigned depth, tslt_error *error);

static tslt_status read_value(const tslt_json_node *node, tslt_pb_message *message,
                              const tslt_pb_field *field, unsigned depth, tslt_error *error) {
    tslt_arena *arena = message->home->arena;
    tslt_pb_slot value = {0};
    if (field->kind == TSLT_PB_MESSAGE) {
        TSLT_NEED(value.data = tslt_pb_create_at(message->home, field->message), error);
        TSLT_TRY(read_message(node, value.data, depth + 1, error));
    } else if (field->kind == TSLT_PB_STRING) {
        tslt_string text;
        TSLT_TRY(tslt_json_read_text(node, arena, &text, error));
        value = (tslt_pb_slot){.data = (void *)text.data, .size = text.size};
    } else if (field->kind == TSLT_PB_BYTES) {
        tslt_pb_held *held = TSLT_NEW(arena, tslt_pb_held);
        TSLT_NEED(held, error);
        TSLT_TRY(tslt_json_read_bytes(node, arena, &held->blob, error));
        if (field->number == TSLT_PB_UNKNOWN)
            TSLT_TRY(check_unknown(node, message, &held->blob, error));
        value = (tslt_pb_slot){.data = held, .form = TSLT_PB_HELD};
    } else {
        TSLT_TRY(read_number(node, field, arena, &value.bits, error));
    }
    return tslt_pb_store(message, field, TSLT_PB_END, value, error);
}

static tslt_status read_field(const tslt_json_node *node, tslt_pb_message *message,
                              const tslt_pb_field *field, unsigned depth, tslt_error *error) {
    uint32_t rival = tslt_pb_which(message, field->number);
    if (rival)
        return tslt_json_fail(node, error, "%s is set too, and only one of them may be",
                              message->type->fields[rival]->name);
    if (!field->repeated)
        return read_value(node, message, field, depth, error);
    TSLT_TRY(tslt_json_expect(node, JSON_ARRAY, error));
    for (size_t i = 0, count = json_array_size(node->value); i < count; i++) {
        tslt_json_node element = tslt_json_element(node, i);
        TSLT_TRY(read_value(&element, message, field, depth, error));
    }
    return TSLT_OK;
}

static tslt_status fail_key(const tslt_json_node *node, const tslt_pb_type *type, tslt_string key,
                            tslt_error *error) {
    tslt_buffer names = {0};
    const tslt_pb_field *field;
    for (size_t i = 0; (field = tslt_pb_field_at(type, i)); i++)
        tslt_buffer_printf(&names, "%s%s", i ? ", " : "", field->name);
    tslt_status status = names.failed
                             ? tslt_fail_memory(error)
                             : tslt_json_fail(node, error, "%s has no field %s; its fields are %s",
                                              type->name, tslt_quote(key).text, names.data);
    tslt_buffer_free(&names);
    return status;
}

static tslt_status read_message(const tslt_json_node *node, tslt_pb_message *message,
                                unsigned depth, tslt_error *error) {
    TSLT_TRY(tslt_json_expect(node, JSON_OBJECT, error));
    if (depth > TSLT_MAX_DEPTH)
        return tslt_json_fail(node, error, "messages are nested more than %d deep", TSLT_MAX_DEPTH);
    json_t *object = (json_t *)node->value;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        tslt_string key = tslt_string_of(json_object_iter_key(at));
        const tslt_pb_field *field = tslt_pb_field_named(message->type, key);
        if (!field && !tslt_string_is(key, tslt_pb_unknown_field.name))
            return fail_key(node, message->type, key, error);
        tslt_json_node member = {json_object_iter_value(at), node, key.data};
        if (!json_is_null(member.value))
            TSLT_TRY(
                read_field(&member, message, field ? field : &tslt_pb_unknown_field, depth, error));
    }
    return TSLT_OK;
}

tslt_status tslt_pb_from_json(tslt_arena *arena, const tslt_pb_type *type, const json_t *data,
                              tslt_pb_message **out, tslt_error *error) {
    TSLT_NEED(*out = tslt_pb_create(arena, type), error);
    return read_message(&(tslt_json_node){data, NULL, "data"}, *out, 0, error);
}
