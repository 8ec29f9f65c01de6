#include "wire/flatbuffers/schema.h"

#include "base/bytes.h"
#include "base/error.h"

const char *tslt_flat_enum_name(const tslt_flat_enum *names, int64_t value) {
    for (size_t i = 0; i < names->count; i++)
        if (names->items[i].value == value)
            return names->items[i].name;
    return NULL;
}

int64_t tslt_flat_integer(const tslt_flat_field *field, const char *place) {
    switch (field->size) {
    case 1:
        return field->kind == TSLT_FLAT_SIGNED ? tslt_flat_int8(place, 0)
                                               : tslt_flat_uint8(place, 0);
    case 2:
        return tslt_flat_int16(place, 0);
    case 4:
        return tslt_flat_int32(place, 0);
    default:
        return tslt_flat_int64(place, 0);
    }
}

tslt_status tslt_flat_require_known(const tslt_flat_type *type, const void *table,
                                    tslt_error *error) {
    const char *vtable = (const char *)table - tslt_flat_int32(table, 0);
    for (size_t slot = 0; 4 + 2 * slot < tslt_load_u16(vtable); slot++) {
        const char *place = tslt_flat_place(table, slot);
        if (place && slot >= type->field_count)
            return tslt_fail_refused(error,
                                     "%s has a field that tenslate does not know (slot %zu), "
                                     "and FlatBuffers gives no way to carry it over",
                                     type->name, slot);
        if (place && type->fields[slot].kind == TSLT_FLAT_TAG &&
            (uint8_t)*place >= type->fields[slot].names->count)
            return tslt_fail_refused(error,
                                     "%s.%s is %u, a type that tenslate does not know, "
                                     "and FlatBuffers gives no way to carry it over",
                                     type->name, type->fields[slot].name, (uint8_t)*place);
    }
    return TSLT_OK;
}
