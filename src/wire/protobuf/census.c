/* Counts messages before they are built, since two bytes of input can cost fifty of memory. */
#include "wire/protobuf/census.h"

#include "base/limits.h"
#include "base/memory.h"
#include "wire/protobuf/layout.h"
#include "wire/protobuf/wire.h"

typedef struct census {
    const tslt_source *source;
    uint64_t evicted;
    uint64_t messages;
} census;

static void evict_before(census *c, const uint8_t *at) {
    uint64_t passed = (uint64_t)(at - c->source->data) / TSLT_HUGE_PAGE * TSLT_HUGE_PAGE;
    if (passed > c->evicted) {
        tslt_source_evict(c->source, c->evicted, passed - c->evicted);
        c->evicted = passed;
    }
}

static void count(census *c, const tslt_pb_type *type, const uint8_t *at, const uint8_t *end,
                  unsigned depth) {
    int64_t open_groups = 0;
    uint64_t tag, value;
    while (at && c->messages <= TSLT_MAX_MESSAGES && (at = tslt_pb_read_varint(at, end, &tag))) {
        evict_before(c, at);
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
    census c = {source};
    count(&c, type, source->data + start, source->data + source->size, 0);
    return c.messages > TSLT_MAX_MESSAGES;
}
