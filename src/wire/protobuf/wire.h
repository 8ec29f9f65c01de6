/* The pieces of the wire format. */
#ifndef TSLT_WIRE_PROTOBUF_WIRE_H
#define TSLT_WIRE_PROTOBUF_WIRE_H

#include "base/bytes.h"
#include "base/cpu.h"
#include "tenslate/protobuf.h"

#define TSLT_PB_MAX_VARINT 10
#define TSLT_PB_MAX_TAG 5

typedef enum tslt_pb_wire {
    TSLT_PB_WIRE_VARINT,
    TSLT_PB_WIRE_FIXED64,
    TSLT_PB_WIRE_SIZED,
    TSLT_PB_WIRE_GROUP,
    TSLT_PB_WIRE_GROUP_END,
    TSLT_PB_WIRE_FIXED32
} tslt_pb_wire;

/* Of a value that is not packed. */
TSLT_INLINE tslt_pb_wire tslt_pb_wire_of(tslt_pb_kind kind) {
    return kind >= TSLT_PB_STRING   ? TSLT_PB_WIRE_SIZED
           : kind == TSLT_PB_FLOAT  ? TSLT_PB_WIRE_FIXED32
           : kind == TSLT_PB_DOUBLE ? TSLT_PB_WIRE_FIXED64
                                    : TSLT_PB_WIRE_VARINT;
}

/* Returns the varint's end, or NULL if it has none before `end` or within ten bytes. */
TSLT_INLINE const uint8_t *tslt_pb_read_varint(const uint8_t *at, const uint8_t *end,
                                               uint64_t *out) {
    if (__builtin_expect(at < end && *at < 0x80, 1)) {
        *out = *at;
        return at + 1;
    }
    *out = 0;
    for (unsigned shift = 0; at < end && shift < 64; shift += 7) {
        *out |= (uint64_t)(*at & 0x7F) << shift;
        if (*at++ < 0x80)
            return at;
    }
    return NULL;
}

/* A number in any of its three wire types. Returns as above. */
TSLT_INLINE const uint8_t *tslt_pb_read_number(const uint8_t *at, const uint8_t *end,
                                               tslt_pb_wire wire, uint64_t *out) {
    if (wire == TSLT_PB_WIRE_VARINT)
        return tslt_pb_read_varint(at, end, out);
    size_t size = wire == TSLT_PB_WIRE_FIXED32 ? 4 : 8;
    *out = 0;
    if ((size_t)(end - at) < size)
        return NULL;
    *out = size == 4 ? tslt_load_u32(at) : tslt_load_u64(at);
    return at + size;
}

TSLT_INLINE size_t tslt_pb_varint_size(uint64_t value) {
    return ((size_t)(63 - __builtin_clzll(value | 1)) * 9 + 73) / 64;
}

TSLT_INLINE uint8_t *tslt_pb_write_varint(uint8_t *at, uint64_t value) {
    for (; __builtin_expect(value >= 0x80, 0); value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

/* memcpy, without the call for the short names that graphs are made of. */
TSLT_INLINE void tslt_pb_copy_text(uint8_t *to, const uint8_t *from, size_t size) {
    if (size > 32) {
        memcpy(to, from, size);
    } else if (size >= 16) {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

#endif
