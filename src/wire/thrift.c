#include "wire/thrift.h"

#include "base/limits.h"

enum {
    STOP,
    TRUE_VALUE,
    FALSE_VALUE,
    BYTE,
    I16,
    I32,
    I64,
    DOUBLE,
    BINARY,
    LIST,
    SET,
    MAP,
    STRUCT,
    UUID
};

#define LONG_LIST 15

static void fail(tslt_thrift *in, const char *problem) {
    if (!in->problem)
        in->problem = problem;
    in->at = in->end;
}

static bool has_bytes(tslt_thrift *in, uint64_t size) {
    if (size <= (uint64_t)(in->end - in->at))
        return !in->problem;
    in->is_cut_short |= !in->problem;
    fail(in, "it ends too early");
    return false;
}

static uint8_t take_byte(tslt_thrift *in) {
    return has_bytes(in, 1) ? *in->at++ : 0;
}

static uint64_t take_varint(tslt_thrift *in) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = take_byte(in);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return value;
    }
    fail(in, "a number is too long");
    return 0;
}

static int64_t take_signed(tslt_thrift *in) {
    uint64_t value = take_varint(in);
    return (int64_t)(value >> 1 ^ -(value & 1));
}

static bool expect(tslt_thrift *in, uint8_t first, uint8_t last) {
    if (in->type < first || in->type > last)
        fail(in, "a field has the wrong type");
    return !in->problem;
}

tslt_thrift tslt_thrift_start(const uint8_t *data, size_t size) {
    return (tslt_thrift){.at = data, .end = data + size, .type = STRUCT};
}

bool tslt_thrift_field(tslt_thrift *in, int *id) {
    if (!*id && !expect(in, STRUCT, STRUCT))
        return false;
    uint8_t header = take_byte(in);
    in->type = header & 15;
    if (in->type == STOP)
        return false;
    int64_t next = header >> 4 ? *id + (header >> 4) : take_signed(in);
    if (!next || next != (int16_t)next)
        fail(in, "a field has an impossible number");
    *id = (int)next;
    return !in->problem;
}

int64_t tslt_thrift_integer(tslt_thrift *in) {
    if (!expect(in, BYTE, I64))
        return 0;
    return in->type == BYTE ? (int8_t)take_byte(in) : take_signed(in);
}

bool tslt_thrift_bool(tslt_thrift *in) {
    return expect(in, TRUE_VALUE, FALSE_VALUE) && in->type == TRUE_VALUE;
}

static tslt_string take_bytes(tslt_thrift *in, uint64_t size) {
    if (!has_bytes(in, size))
        return (tslt_string){"", 0};
    in->at += size;
    return (tslt_string){(const char *)in->at - size, size};
}

tslt_string tslt_thrift_bytes(tslt_thrift *in) {
    return take_bytes(in, expect(in, BINARY, BINARY) ? take_varint(in) : 0);
}

/* Sets `type` to that of the items. */
static size_t take_list(tslt_thrift *in) {
    uint8_t header = take_byte(in);
    uint64_t count = header >> 4 == LONG_LIST ? take_varint(in) : header >> 4;
    in->type = header & 15;
    return has_bytes(in, count) ? count : 0;
}

size_t tslt_thrift_structs(tslt_thrift *in) {
    size_t count = expect(in, LIST, LIST) ? take_list(in) : 0;
    return count && expect(in, STRUCT, STRUCT) ? count : 0;
}

void tslt_thrift_item(tslt_thrift *in) {
    in->type = STRUCT;
}

static void skip(tslt_thrift *in, unsigned depth);

/* In a container a boolean takes a byte. `types` has that of the even items in its high half. */
static void skip_items(tslt_thrift *in, uint64_t count, uint8_t types, unsigned depth) {
    for (uint64_t i = 0; i < count && !in->problem; i++) {
        uint8_t type = i % 2 ? types & 15 : types >> 4;
        in->type = type == TRUE_VALUE || type == FALSE_VALUE ? BYTE : type;
        skip(in, depth + 1);
    }
}

static void skip(tslt_thrift *in, unsigned depth) {
    uint8_t type = in->type;
    if (depth > TSLT_MAX_DEPTH || type == STOP || type > UUID) {
        fail(in, depth > TSLT_MAX_DEPTH ? "it nests too deeply" : "a field has an unknown type");
    } else if (type >= BYTE && type <= I64) {
        tslt_thrift_integer(in);
    } else if (type == DOUBLE || type == UUID || type == BINARY) {
        take_bytes(in, type == DOUBLE ? 8 : type == UUID ? 16 : take_varint(in));
    } else if (type == LIST || type == SET) {
        size_t count = take_list(in);
        skip_items(in, count, in->type << 4 | in->type, depth);
    } else if (type == MAP) {
        uint64_t count = take_varint(in);
        if (count && has_bytes(in, count))
            skip_items(in, 2 * count, take_byte(in), depth);
    } else if (type == STRUCT) {
        for (int id = 0; tslt_thrift_field(in, &id);)
            skip(in, depth + 1);
    }
}

void tslt_thrift_skip(tslt_thrift *in) {
    skip(in, 0);
}
