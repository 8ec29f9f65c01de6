/* Drafts of tables, and their encoding. */
#ifndef TSLT_WIRE_FLATBUFFERS_BUILD_H
#define TSLT_WIRE_FLATBUFFERS_BUILD_H

#include "base/sink.h"
#include "wire/flatbuffers/schema.h"

/* `(tslt_flat_builder){.arena = arena}` builds in an arena of yours, and is not freed. */
struct tslt_flat_builder {
    tslt_arena *arena;
    const tslt_source *source; /* where the originals of drafts lie, if known */
    bool failed;
};

typedef enum tslt_flat_state {
    TSLT_FLAT_UNSET, /* as in the original, if there is one */
    TSLT_FLAT_CLEARED,
    TSLT_FLAT_SET,
    TSLT_FLAT_STREAMED
} tslt_flat_state;

typedef struct tslt_flat_value {
    tslt_flat_state state;
    union {
        char bytes[TSLT_FLAT_MAX_STRUCT]; /* a scalar or a struct */
        tslt_string string;
        const struct tslt_flat_draft *table;
        const tslt_blob *blob;
        TSLT_LIST(char) vector; /* counted in items, each laid out as one of the above */
    };
} tslt_flat_value;

typedef struct tslt_flat_draft {
    tslt_flat_builder *builder;
    const tslt_flat_type *type;
    const void *original;
    tslt_flat_value *values; /* by slot; NULL until a field is set */
} tslt_flat_draft;

/* The size of one of the field's values, as the caller passes it and as a draft keeps it. */
static inline size_t tslt_flat_value_size(const tslt_flat_field *field) {
    if (field->kind == TSLT_FLAT_STRING)
        return sizeof(tslt_string);
    return field->kind > TSLT_FLAT_STRING ? sizeof(tslt_flat_draft *) : field->size;
}

/* Replaces an item of a vector of strings or tables. The caller has checked the index. */
tslt_status tslt_flat_set_item(void *draft, size_t slot, size_t index, const void *item,
                               tslt_error *error);

/* Gives a vector of scalars the blob's bytes, which are read only when the buffer is written. */
tslt_status tslt_flat_set_blob(void *draft, size_t slot, tslt_blob blob, tslt_error *error);

/* All tables first, as one part in memory, then the payloads. It lives in the builder's arena. */
typedef struct tslt_flat_encoding {
    TSLT_LIST(tslt_blob) parts;
    uint64_t size;
} tslt_flat_encoding;

/* Reads no payload, and refuses a size of 2 GiB. */
tslt_status tslt_flat_encode(const void *draft, unsigned flags, tslt_flat_encoding *out,
                             tslt_error *error);

/* Encodes and writes. The sink may read the payloads as late as its next flush. */
tslt_status tslt_flat_write(const void *draft, unsigned flags, tslt_sink *sink, tslt_error *error);

#endif
