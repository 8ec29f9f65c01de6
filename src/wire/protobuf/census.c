/* Counts messages before they are built, since two bytes of input can cost fifty of memory. */
#include "wire/protobuf/census.h"

#include "base/limits.h"
#include "wire/protobuf/layout.h"
#include "wire/protobuf/wire.h"

typedef struct census {
    const tslt_source *source;
    tslt_resident resident;
    uint64_t messages;
} census;

static void count(census *c, const tslt_pb_type *type, const uint8_t *at, const uint8_t *end,
                  unsigned depth) {
    int64_t open_groups = 0;
    uint64_t tag, value;
    while (at && c->messages <= TSLT_MAX_MESSAGES && (at = tslt_pb_read_varint(at, end, &tag))) {
        tslt_resident_touch(&c->resident, c->source, tslt_source_offset_of(c->source, at), 1);
        tslt_pb_wire wire = tag & 7;
        if (wire == TSLT_PB_WIRE_GROUP || wire == TSLT_PB_WIRE_GROUP_END) {
            open_groups += wire == TSLT_PB_WIRE_GROUP ? 1 : -1;
        } else if (wire != TSLT_PB_WIRE_SIZED) {
            at = tslt_pb_read_number(at, end, wire, &value);
        } else {
            if (!(at = tslt_pb_read_varint(at, end, &value)) || value > (uint64_t)(end - at))
                return;
            bool known = !open_groups && tag >> 3 < TSLT_PB_UNKNOWN;
            const tslt_pb_field *field = known ? type->fields[tag >> 3] : NULL;
            if (field && field->kind == TSLT_PB_MESSAGE && depth < TSLT_MAX_DEPTH) {
                c->messages++;
                count(c, field->message, at, at + value, depth + 1);
            }
            at += value;
        }
    }
}

bool tslt_pb_has_too_many_messages(const tslt_source *source, const tslt_pb_type *type,
                                   uint64_t start) {
    if ((source->size - start) / 2 <= TSLT_MAX_MESSAGES)
        return false;
    census c = {.source = source};
    tslt_blob bytes = tslt_blob_of_source(source, start, source->size - start);
    count(&c, type, bytes.data, bytes.data + bytes.size, 0);
    tslt_resident_close(&c.resident);
    return c.messages > TSLT_MAX_MESSAGES;
}
