/* Looking things up in a schema's tables. */
#include "base/text.h"
#include "wire/protobuf/layout.h"

const tslt_pb_field tslt_pb_unknown_field = {"unknown_fields", TSLT_PB_UNKNOWN, TSLT_PB_BYTES,
                                             .repeated = true};

const tslt_pb_type *tslt_pb_type_of(const tslt_pb_message *message) {
    return message->type;
}

const char *tslt_pb_type_name(const tslt_pb_type *type) {
    return type->name;
}

const tslt_pb_message *tslt_pb_default(const tslt_pb_type *type) {
    return &type->empty;
}

const tslt_pb_field *tslt_pb_field_numbered(const tslt_pb_type *type, uint32_t number) {
    return number < TSLT_PB_UNKNOWN ? type->fields[number] : NULL;
}

const tslt_pb_field *tslt_pb_field_at(const tslt_pb_type *type, size_t index) {
    for (uint32_t number = 1; number < TSLT_PB_UNKNOWN; number++)
        if (type->fields[number] && index-- == 0)
            return type->fields[number];
    return NULL;
}

const tslt_pb_field *tslt_pb_field_named(const tslt_pb_type *type, tslt_string name) {
    for (uint32_t number = 1; name.size && number < TSLT_PB_UNKNOWN; number++) {
        const tslt_pb_field *field = type->fields[number];
        if (field && field->name[0] == name.data[0] && tslt_string_is(name, field->name))
            return field;
    }
    return NULL;
}

const char *tslt_pb_enum_name(const tslt_pb_enum *enumeration, int32_t value) {
    return value >= 0 && value < enumeration->count ? enumeration->value_names[value] : NULL;
}

bool tslt_pb_enum_parse(const tslt_pb_enum *enumeration, tslt_string name, int32_t *out) {
    for (int32_t value = 0; value < enumeration->count; value++) {
        if (tslt_string_is(name, enumeration->value_names[value])) {
            *out = value;
            return true;
        }
    }
    return false;
}
