/* Looking into unknown fields, which the parser has checked. */
#include "wire/protobuf/layout.h"
#include "wire/protobuf/wire.h"

static tslt_string between(const uint8_t *start, const uint8_t *end) {
    return (tslt_string){(const char *)start, (size_t)(end - start)};
}

/* Returns the field's end. */
static const uint8_t *read_field(const uint8_t *start, const uint8_t *end, tslt_pb_unknown *out) {
    uint64_t tag, size;
    const uint8_t *at = tslt_pb_read_varint(start, end, &tag);
    *out = (tslt_pb_unknown){(uint32_t)(tag >> 3), tag & 7};
    if (at && out->wire_type == TSLT_PB_WIRE_SIZED) {
        at = tslt_pb_read_varint(at, end, &size);
        at = at && size <= (uint64_t)(end - at) ? at + size : NULL;
        if (at)
            out->payload = between(at - size, at);
    } else if (at && out->wire_type == TSLT_PB_WIRE_GROUP) {
        const uint8_t *first = at;
        for (tslt_pb_unknown inner = {0}; at && inner.wire_type != TSLT_PB_WIRE_GROUP_END;) {
            out->payload = between(first, at);
            at = read_field(at, end, &inner);
        }
    } else if (at && out->wire_type != TSLT_PB_WIRE_GROUP_END) {
        at = tslt_pb_read_number(at, end, out->wire_type, &out->value);
    }
    out->encoded = between(start, at ? at : end);
    return at;
}

tslt_pb_unknown tslt_pb_unknown_first(tslt_string fields) {
    tslt_pb_unknown field;
    const uint8_t *start = (const uint8_t *)fields.data;
    read_field(start, start + fields.size, &field);
    return field;
}

size_t tslt_pb_count_unknown(const tslt_pb_message *message) {
    return tslt_pb_count(message, TSLT_PB_UNKNOWN);
}

tslt_pb_unknown tslt_pb_unknown_at(const tslt_pb_message *message, size_t index) {
    return tslt_pb_unknown_first(tslt_pb_get(message, TSLT_PB_UNKNOWN, index).string);
}

void tslt_pb_clear_unknown(tslt_pb_message *message) {
    tslt_pb_clear_field(message, TSLT_PB_UNKNOWN);
}
