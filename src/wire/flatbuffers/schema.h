/* The descriptors that drive the FlatBuffers engine. tools/generate_flatbuffers.py writes them. */
#ifndef TSLT_WIRE_FLATBUFFERS_SCHEMA_H
#define TSLT_WIRE_FLATBUFFERS_SCHEMA_H

#include "tenslate/flatbuffers.h"

/* Offsets are signed 32-bit numbers to most readers. */
#define TSLT_FLAT_MAX_SIZE ((uint64_t)INT32_MAX)
#define TSLT_FLAT_MAX_SLOTS 32
#define TSLT_FLAT_MAX_STRUCT 24

typedef enum tslt_flat_kind {
    TSLT_FLAT_BOOL,
    TSLT_FLAT_SIGNED,
    TSLT_FLAT_TAG, /* of the union in the next slot */
    TSLT_FLAT_DOUBLE,
    TSLT_FLAT_STRUCT,
    /* These are reached through an offset. */
    TSLT_FLAT_STRING,
    TSLT_FLAT_TABLE,
    TSLT_FLAT_UNION
} tslt_flat_kind;

typedef struct tslt_flat_field {
    const char *name;
    uint8_t kind; /* of the value, or of each item */
    uint8_t size; /* likewise, as stored in place */
    bool is_vector;
    uint16_t member; /* the offset in the type's `_init` struct, or in the struct itself */
    int64_t otherwise;
    const tslt_flat_type *type;  /* of a table or a struct */
    const tslt_flat_enum *names; /* of an enum or a union */
} tslt_flat_field;

/* A table, whose fields are in slot order, or a struct. */
struct tslt_flat_type {
    const char *name;
    const tslt_flat_field *fields;
    size_t field_count;
    uint32_t required; /* a mask of slots */
};

typedef struct tslt_flat_name {
    const char *name;
    int64_t value;
    const tslt_flat_type *type; /* of a union's member */
} tslt_flat_name;

struct tslt_flat_enum {
    const tslt_flat_name *items; /* a union's are indexed by tag */
    size_t count;
};

static inline bool tslt_flat_is_offset(const tslt_flat_field *field) {
    return field->is_vector || field->kind >= TSLT_FLAT_STRING;
}

/* The bytes that a field takes in its table. */
static inline size_t tslt_flat_field_size(const tslt_flat_field *field) {
    return field->is_vector ? sizeof(uint32_t) : field->size;
}

/* NULL for no member, or one that the schema lacks. */
static inline const tslt_flat_type *tslt_flat_member_type(const tslt_flat_field *field,
                                                          uint8_t tag) {
    return tag < field->names->count ? field->names->items[tag].type : NULL;
}

/* The value of an integer, a bool or a tag. */
int64_t tslt_flat_integer(const tslt_flat_field *field, const char *place);

/* Refuses a table that has a field or a union member that its type lacks. */
tslt_status tslt_flat_require_known(const tslt_flat_type *type, const void *table,
                                    tslt_error *error);

#endif
