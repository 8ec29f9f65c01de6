#include "wire/flatbuffers/json.h"

#include "base/limits.h"
#include "base/resident.h"

static bool is_bytes(const tslt_flat_field *field) {
    return field->is_vector && field->kind == TSLT_FLAT_SIGNED && field->size == 1 && !field->names;
}

typedef struct printer {
    tslt_json_writer *writer;
    const tslt_source *source;
    tslt_resident resident;
} printer;

static void print_table(printer *p, const tslt_flat_type *type, const void *table);

static void print_integer(tslt_json_writer *writer, const tslt_flat_field *field, int64_t value) {
    const char *name = field->names ? tslt_flat_enum_name(field->names, value) : NULL;
    if (name)
        tslt_json_text(writer, tslt_string_of(name));
    else if (field->size == 8)
        tslt_json_i64(writer, value);
    else
        tslt_json_integer(writer, value);
}

/* `type` is the field's, or that of a union's member. */
static void print_value(printer *p, const tslt_flat_field *field, const tslt_flat_type *type,
                        const char *place) {
    switch (field->kind) {
    case TSLT_FLAT_BOOL:
        tslt_json_bool(p->writer, *place != 0);
        break;
    case TSLT_FLAT_DOUBLE:
        tslt_json_f64(p->writer, tslt_load_u64(place));
        break;
    case TSLT_FLAT_STRING:
        tslt_json_text(p->writer, tslt_flat_bytes(place, 1));
        break;
    case TSLT_FLAT_STRUCT:
        tslt_json_begin_object(p->writer);
        for (const tslt_flat_field *part = type->fields; part < type->fields + type->field_count;
             part++) {
            tslt_json_key(p->writer, part->name);
            print_value(p, part, part->type, place + part->member);
        }
        tslt_json_end_object(p->writer);
        break;
    case TSLT_FLAT_TABLE:
    case TSLT_FLAT_UNION:
        print_table(p, type, tslt_flat_follow(place));
        break;
    default:
        print_integer(p->writer, field, tslt_flat_integer(field, place));
    }
}

static void print_vector(printer *p, const tslt_flat_field *field, const char *place) {
    tslt_string items = tslt_flat_bytes(place, field->size);
    tslt_resident_touch_place(&p->resident, items.data);
    if (is_bytes(field)) {
        tslt_json_bytes(p->writer, tslt_blob_of_pointer(p->source, items.data, items.size));
        return;
    }
    tslt_json_begin_array(p->writer, field->kind < TSLT_FLAT_STRUCT);
    for (size_t at = 0; at < items.size && p->writer->status == TSLT_OK; at += field->size)
        print_value(p, field, field->type, items.data + at);
    tslt_json_end_array(p->writer);
}

static void print_table(printer *p, const tslt_flat_type *type, const void *table) {
    tslt_resident_touch_place(&p->resident, table);
    tslt_json_begin_object(p->writer);
    for (size_t slot = 0; slot < type->field_count; slot++) {
        const tslt_flat_field *field = &type->fields[slot];
        const char *place = tslt_flat_place(table, slot);
        const tslt_flat_type *target = field->type;
        if (field->kind == TSLT_FLAT_UNION)
            target =
                tslt_flat_member_type(field, tslt_flat_uint8(tslt_flat_place(table, slot - 1), 0));
        if (!place || (field->kind == TSLT_FLAT_UNION && !target))
            continue;
        tslt_json_key(p->writer, field->name);
        if (field->is_vector)
            print_vector(p, field, place);
        else
            print_value(p, field, target, place);
    }
    tslt_json_end_object(p->writer);
}

void tslt_flat_to_json(tslt_json_writer *writer, const tslt_flat_type *type, const void *table,
                       const tslt_source *source) {
    printer p = {writer, source};
    tslt_resident_start_scattered(&p.resident, source);
    print_table(&p, type, table);
    tslt_resident_close(&p.resident);
}

typedef struct parser {
    tslt_flat_builder *builder;
    size_t depth;
    tslt_error *error;
} parser;

static tslt_status parse_table(parser *p, const tslt_flat_type *type, const tslt_json_node *node,
                               tslt_flat_draft **out);

/* An object with no member that the type lacks. */
static tslt_status expect_fields(const tslt_flat_type *type, const tslt_json_node *node,
                                 tslt_error *error) {
    TSLT_TRY(tslt_json_expect(node, JSON_OBJECT, error));
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)node->value, key, value) {
        size_t slot = 0;
        while (slot < type->field_count && strcmp(type->fields[slot].name, key) != 0)
            slot++;
        if (slot == type->field_count)
            return tslt_json_fail(node, error, "%s has no field %s", type->name,
                                  tslt_quote(tslt_string_of(key)).text);
    }
    return TSLT_OK;
}

static tslt_status parse_integer(parser *p, const tslt_flat_field *field,
                                 const tslt_json_node *node, int64_t *out) {
    int64_t most = INT64_MAX >> (64 - 8 * field->size), least = -most - 1;
    if (field->kind == TSLT_FLAT_TAG) {
        least = 0;
        most = (int64_t)field->names->count - 1;
    }
    tslt_status status = tslt_json_read_signed(node, least, most, out, p->error);
    if (status == TSLT_OK || !field->names || !json_is_string(node->value))
        return status;
    tslt_string name;
    TSLT_TRY(tslt_json_read_text(node, p->builder->arena, &name, p->error));
    for (size_t i = 0; i < field->names->count; i++)
        if (tslt_string_is(name, field->names->items[i].name)) {
            *out = field->names->items[i].value;
            return TSLT_OK;
        }
    return tslt_json_fail(node, p->error, "%s is not one of the field's values, such as '%s'",
                          tslt_quote(name).text, field->names->items[field->names->count - 1].name);
}

/* A value as tslt_flat_set takes it; a narrow integer is the start of a wide one. */
typedef union parsed {
    bool truth;
    int64_t integer;
    uint64_t bits;
    tslt_string text;
    tslt_flat_draft *table;
    char bytes[TSLT_FLAT_MAX_STRUCT];
} parsed;

static tslt_status parse_value(parser *p, const tslt_flat_field *field, const tslt_flat_type *type,
                               const tslt_json_node *node, parsed *out) {
    switch (field->kind) {
    case TSLT_FLAT_BOOL:
        return tslt_json_read_bool(node, &out->truth, p->error);
    case TSLT_FLAT_DOUBLE:
        return tslt_json_read_f64(node, &out->bits, p->error);
    case TSLT_FLAT_STRING:
        return tslt_json_read_text(node, p->builder->arena, &out->text, p->error);
    case TSLT_FLAT_STRUCT:
        TSLT_TRY(expect_fields(type, node, p->error));
        for (const tslt_flat_field *part = type->fields; part < type->fields + type->field_count;
             part++) {
            tslt_json_node member = tslt_json_member(node, part->name);
            parsed value;
            TSLT_TRY(parse_value(p, part, part->type, &member, &value));
            memcpy(out->bytes + part->member, value.bytes, part->size);
        }
        return TSLT_OK;
    case TSLT_FLAT_TABLE:
    case TSLT_FLAT_UNION:
        return parse_table(p, type, node, &out->table);
    default:
        return parse_integer(p, field, node, &out->integer);
    }
}

static tslt_status parse_vector(parser *p, tslt_flat_draft *draft, size_t slot,
                                const tslt_json_node *node) {
    const tslt_flat_field *field = &draft->type->fields[slot];
    if (is_bytes(field)) {
        tslt_blob blob;
        TSLT_TRY(tslt_json_read_bytes(node, p->builder->arena, &blob, p->error));
        return tslt_flat_set_blob(draft, slot, blob, p->error);
    }
    TSLT_TRY(tslt_json_expect(node, JSON_ARRAY, p->error));
    TSLT_TRY(tslt_flat_set_vector(draft, slot, NULL, 0, p->error));
    for (size_t i = 0; i < json_array_size(node->value); i++) {
        tslt_json_node element = tslt_json_element(node, i);
        parsed value;
        TSLT_TRY(parse_value(p, field, field->type, &element, &value));
        TSLT_TRY(tslt_flat_add(draft, slot, &value, p->error));
    }
    return TSLT_OK;
}

static tslt_status parse_field(parser *p, tslt_flat_draft *draft, size_t slot,
                               const tslt_json_node *node) {
    const tslt_flat_field *field = &draft->type->fields[slot];
    if (field->is_vector)
        return parse_vector(p, draft, slot, node);
    const tslt_flat_type *type = field->type;
    if (field->kind == TSLT_FLAT_UNION) {
        type = tslt_flat_member_type(field, draft->values ? draft->values[slot - 1].bytes[0] : 0);
        if (!type)
            return tslt_json_fail(node, p->error, "%s_type must say what this is", field->name);
    }
    parsed value;
    TSLT_TRY(parse_value(p, field, type, node, &value));
    tslt_flat_set(draft, slot, &value);
    TSLT_NEED(!p->builder->failed, p->error);
    return TSLT_OK;
}

static tslt_status parse_table(parser *p, const tslt_flat_type *type, const tslt_json_node *node,
                               tslt_flat_draft **out) {
    if (++p->depth > TSLT_MAX_DEPTH)
        return tslt_fail_limit(p->error, "tables are nested more than %d deep", TSLT_MAX_DEPTH);
    TSLT_TRY(expect_fields(type, node, p->error));
    TSLT_TRY(tslt_flat_new(p->builder, type, NULL, out, p->error));
    for (size_t slot = 0; slot < type->field_count; slot++) {
        tslt_json_node member = tslt_json_member(node, type->fields[slot].name);
        if (member.value && !json_is_null(member.value))
            TSLT_TRY(parse_field(p, *out, slot, &member));
        else if (type->required >> slot & 1)
            return tslt_json_fail(node, p->error, "%s lacks its required field %s", type->name,
                                  member.key);
    }
    p->depth--;
    return TSLT_OK;
}

tslt_status tslt_flat_from_json(tslt_flat_builder *builder, const tslt_flat_type *type,
                                const tslt_json_node *node, void *out, tslt_error *error) {
    tslt_flat_draft *draft = NULL;
    tslt_status status = parse_table(&(parser){builder, 0, error}, type, node, &draft);
    memcpy(out, &draft, sizeof draft);
    return status;
}
