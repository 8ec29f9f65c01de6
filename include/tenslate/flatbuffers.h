/* FlatBuffers, for any schema. arrow.h and samediff.h put types on these calls; use those.
 *
 * Reading. A table is a pointer into a verified buffer, which may lie at any address. An absent
 * table is NULL. Any field of NULL, like an absent field or an item past the end, reads as its
 * default. An absent string or vector has NULL `data`.
 *
 * Building. Drafts are filled in any order, and live as long as their builder. Values are copied.
 * A builder remembers that memory ran out, so it is enough to check the call that finishes. */
#ifndef TENSLATE_FLATBUFFERS_H
#define TENSLATE_FLATBUFFERS_H

#include "tenslate/core/base.h"

#include <string.h>

typedef struct tslt_flat_type tslt_flat_type;
typedef struct tslt_flat_enum tslt_flat_enum;
typedef struct tslt_flat_builder tslt_flat_builder;

enum {
    TSLT_FLAT_SIZE_PREFIXED = 1, /* the buffer starts with its length, as a u32 */
    TSLT_FLAT_KNOWN_ONLY = 2,    /* reading: refuse a field or union member that the schema lacks */
    TSLT_FLAT_REPLACE = 4        /* saving: replace an existing file */
};

/* Verifies all that the root leads to. The buffer is borrowed. `out` points to a table pointer. */
TSLT_API tslt_status tslt_flat_root(const tslt_flat_type *type, const void *data, size_t size,
                                    unsigned flags, void *out, tslt_error *error);

/* NULL for a value that the schema lacks. */
TSLT_API const char *tslt_flat_enum_name(const tslt_flat_enum *names, int64_t value);

/* Where a field's own bytes lie, or NULL. */
static inline const char *tslt_flat_place(const void *table, size_t slot) {
    int32_t to_vtable;
    uint16_t vtable_size, offset;
    if (!table)
        return NULL;
    memcpy(&to_vtable, table, sizeof to_vtable);
    const char *vtable = (const char *)table - to_vtable;
    memcpy(&vtable_size, vtable, sizeof vtable_size);
    if (4 + 2 * slot >= vtable_size)
        return NULL;
    memcpy(&offset, vtable + 4 + 2 * slot, sizeof offset);
    return offset ? (const char *)table + offset : NULL;
}

#define TSLT_FLAT_DEFINE_LOAD(name, type)                                                          \
    static inline type tslt_flat_##name(const char *place, type otherwise) {                       \
        if (place)                                                                                 \
            memcpy(&otherwise, place, sizeof otherwise);                                           \
        return otherwise;                                                                          \
    }

TSLT_FLAT_DEFINE_LOAD(int8, int8_t)
TSLT_FLAT_DEFINE_LOAD(uint8, uint8_t)
TSLT_FLAT_DEFINE_LOAD(int16, int16_t)
TSLT_FLAT_DEFINE_LOAD(int32, int32_t)
TSLT_FLAT_DEFINE_LOAD(uint32, uint32_t)
TSLT_FLAT_DEFINE_LOAD(int64, int64_t)
TSLT_FLAT_DEFINE_LOAD(double, double)

static inline bool tslt_flat_bool(const char *place, bool otherwise) {
    return place ? *place != 0 : otherwise;
}

/* The table, string or vector that the offset at `place` leads to. */
static inline const void *tslt_flat_follow(const char *place) {
    return place ? place + tslt_flat_uint32(place, 0) : NULL;
}

static inline size_t tslt_flat_count(const char *place) {
    return tslt_flat_uint32((const char *)tslt_flat_follow(place), 0);
}

/* The bytes of a string, or of a vector's little-endian items. */
static inline tslt_string tslt_flat_bytes(const char *place, size_t item_size) {
    tslt_string bytes = {place ? (const char *)tslt_flat_follow(place) + 4 : NULL,
                         place ? tslt_flat_count(place) * item_size : 0};
    return bytes;
}

/* Where an item of a vector lies, or NULL. */
static inline const char *tslt_flat_item(const char *place, size_t index, size_t item_size) {
    return index < tslt_flat_count(place) ? tslt_flat_bytes(place, 1).data + index * item_size
                                          : NULL;
}

/* A union's table, if its tag is from `first` to `last`. */
static inline const void *tslt_flat_member(const void *table, size_t slot, uint8_t first,
                                           uint8_t last) {
    uint8_t tag = tslt_flat_uint8(tslt_flat_place(table, slot - 1), 0);
    return tag >= first && tag <= last ? tslt_flat_follow(tslt_flat_place(table, slot)) : NULL;
}

TSLT_API tslt_status tslt_flat_builder_new(tslt_flat_builder **out, tslt_error *error);
TSLT_API void tslt_flat_builder_free(tslt_flat_builder *builder);

/* In these two `out` points to a draft pointer, which a failure sets to NULL. The first starts as
 * `original`, a verified table that must outlive the builder, or else empty. The second takes the
 * type's `_init` struct, where NULL leaves a field out. */
TSLT_API tslt_status tslt_flat_new(tslt_flat_builder *builder, const tslt_flat_type *type,
                                   const void *original, void *out, tslt_error *error);
TSLT_API tslt_status tslt_flat_create(tslt_flat_builder *builder, const tslt_flat_type *type,
                                      const void *init, void *out, tslt_error *error);

/* A value is passed by its address: a scalar, a struct, a tslt_string or a draft pointer. */
TSLT_API void tslt_flat_set(void *draft, size_t slot, const void *value); /* all but strings */
TSLT_API void tslt_flat_set_member(void *draft, size_t slot, uint8_t tag, const void *member);
TSLT_API void tslt_flat_clear(void *draft, size_t slot);
TSLT_API tslt_status tslt_flat_set_string(void *draft, size_t slot, tslt_string value,
                                          tslt_error *error);
TSLT_API tslt_status tslt_flat_set_vector(void *draft, size_t slot, const void *values,
                                          size_t count, tslt_error *error);
TSLT_API tslt_status tslt_flat_add(void *draft, size_t slot, const void *value, tslt_error *error);

/* The buffer with `draft` as its root; pass it to tslt_free. One of 2 GiB is refused. */
TSLT_API tslt_status tslt_flat_finish(const void *draft, unsigned flags, void **out_data,
                                      size_t *out_size, tslt_error *error);
/* The same as a file, which is whole or absent. Large payloads stream from where they lie. */
TSLT_API tslt_status tslt_flat_save(const void *draft, unsigned flags, const char *path,
                                    tslt_error *error);

#endif
