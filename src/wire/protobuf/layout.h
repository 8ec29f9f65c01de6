/* How the engine holds a message. Only the fields that are present take room: their slots lie in
 * the order of their numbers, and a bit mask says which they are. */
#ifndef TSLT_WIRE_PROTOBUF_LAYOUT_H
#define TSLT_WIRE_PROTOBUF_LAYOUT_H

#include "base/cpu.h"
#include "wire/protobuf/message.h"

/* Unknown fields are held as one more field: repeated bytes, each a whole field with its tag. */
#define TSLT_PB_UNKNOWN 31
#define TSLT_PB_NUMBERS 32
#define TSLT_PB_BIT(number) ((uint32_t)1 << (number))

extern const tslt_pb_field tslt_pb_unknown_field;

typedef enum tslt_pb_form {
    TSLT_PB_PLAIN,
    TSLT_PB_SHARED, /* a list whose items belong to another message: copy it to change it */
    TSLT_PB_HELD,   /* bytes: `data` is a tslt_pb_held */
    TSLT_PB_RUNS    /* packed numbers as parsed: `data` is a tslt_pb_runs */
} tslt_pb_form;

/* One value, or a list. A list is never empty, and its items are numbers at their own width,
 * pointers to messages, or slots for text and bytes. */
typedef struct tslt_pb_slot {
    union {
        uint64_t bits; /* a 32-bit number fills the low half */
        void *data;
    };
    uint64_t size : 56; /* of bytes, or the count of a list */
    uint64_t form : 8;
} tslt_pb_slot;

typedef struct tslt_pb_held {
    tslt_blob blob;
    tslt_arena *keeper; /* owns these bytes and nothing else; NULL if they are borrowed */
} tslt_pb_held;

typedef struct tslt_pb_runs {
    tslt_pb_slot list; /* of bytes, each a whole number of values */
    tslt_arena *arena;
    size_t spare; /* room after the last run, if the parser gathered it from unpacked values */
    /* Found on first use, by any reader. */
    atomic_size_t count;
    _Atomic(void *) decoded;
} tslt_pb_runs;

/* What the messages of one tree have in common. A child with another home is never changed. */
typedef struct tslt_pb_home {
    tslt_arena *arena;
    const tslt_source *source; /* what bytes may alias, or NULL */
    tslt_arena *keeper;        /* owns the source and nothing else; NULL if it is borrowed */
} tslt_pb_home;

struct tslt_pb_message {
    const tslt_pb_type *type;
    const tslt_pb_home *home; /* NULL for a default instance */
    tslt_pb_slot *slots;
    int64_t offset;
    uint32_t present;
    uint8_t capacity;
    bool is_root;
};

struct tslt_pb_type {
    const char *name;
    const tslt_pb_field *fields[TSLT_PB_NUMBERS]; /* by number */
    tslt_pb_message empty;
};

/* Runs over the numbers in a mask, lowest first. */
#define TSLT_PB_EACH(number, mask)                                                                 \
    for (uint32_t rest_ = (mask), number; rest_ && (number = __builtin_ctz(rest_), true);          \
         rest_ &= rest_ - 1)

/* Without the instruction, the builtin is a library call. */
TSLT_INLINE unsigned tslt_pb_bit_count(uint32_t mask) {
    mask -= mask >> 1 & 0x55555555;
    mask = (mask & 0x33333333) + (mask >> 2 & 0x33333333);
    return ((mask + (mask >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24;
}

/* NULL if the field is absent. */
TSLT_INLINE tslt_pb_slot *tslt_pb_slot_of(const tslt_pb_message *message, uint32_t number) {
    if (number >= TSLT_PB_NUMBERS || !(message->present & TSLT_PB_BIT(number)))
        return NULL;
    return message->slots + tslt_pb_bit_count(message->present & (TSLT_PB_BIT(number) - 1));
}

TSLT_INLINE bool tslt_pb_is_number(tslt_pb_kind kind) {
    return kind < TSLT_PB_STRING;
}

TSLT_INLINE bool tslt_pb_is_varint(tslt_pb_kind kind) {
    return kind < TSLT_PB_FLOAT;
}

TSLT_INLINE bool tslt_pb_is_bytes(tslt_pb_kind kind) {
    return kind == TSLT_PB_STRING || kind == TSLT_PB_BYTES;
}

TSLT_INLINE size_t tslt_pb_item_size(tslt_pb_kind kind) {
    if (tslt_pb_is_bytes(kind))
        return sizeof(tslt_pb_slot);
    return kind == TSLT_PB_INT32 || kind == TSLT_PB_ENUM || kind == TSLT_PB_FLOAT ? 4 : 8;
}

TSLT_INLINE tslt_pb_slot tslt_pb_item(const tslt_pb_slot *list, tslt_pb_kind kind, size_t index) {
    switch (tslt_pb_item_size(kind)) {
    case 4:
        return (tslt_pb_slot){.bits = tslt_load_u32((const uint32_t *)list->data + index)};
    case 8:
        return (tslt_pb_slot){.bits = tslt_load_u64((const uint64_t *)list->data + index)};
    default:
        return ((const tslt_pb_slot *)list->data)[index];
    }
}

/* A list has room for the next power of two bytes, so it need not store its capacity. */
#define TSLT_PB_LEAST_LIST 32

/* Makes a plain or shared list plain, with room for `more` items. False if memory runs out. */
bool tslt_pb_list_reserve(tslt_arena *arena, tslt_pb_slot *list, size_t item_size, size_t more);

/* Appends to a plain list, which may be zeroed. */
TSLT_INLINE bool tslt_pb_list_push(tslt_arena *arena, tslt_pb_slot *list, const void *item,
                                   size_t item_size) {
    size_t used = list->size * item_size;
    if (!used) {
        if (!(list->data = tslt_arena_allocate(arena, TSLT_PB_LEAST_LIST)))
            return false;
    } else if (used >= TSLT_PB_LEAST_LIST && !(used & (used - 1)) &&
               !tslt_pb_list_reserve(arena, list, item_size, 1)) {
        return false;
    }
    memcpy((char *)list->data + used, item, item_size);
    *list = (tslt_pb_slot){.data = list->data, .size = list->size + 1};
    return true;
}

TSLT_INLINE tslt_blob tslt_pb_slot_blob(const tslt_pb_message *message, tslt_pb_slot bytes) {
    return bytes.form == TSLT_PB_HELD
               ? ((const tslt_pb_held *)bytes.data)->blob
               : tslt_blob_of_pointer(message->home->source, bytes.data, bytes.size);
}

TSLT_INLINE tslt_string tslt_pb_slot_text(tslt_pb_slot bytes) {
    if (bytes.form != TSLT_PB_HELD)
        return (tslt_string){bytes.data, bytes.size};
    const tslt_blob *blob = &((const tslt_pb_held *)bytes.data)->blob;
    return blob->data ? (tslt_string){(const char *)blob->data, blob->size} : (tslt_string){"", 0};
}

/* For passes over large graphs, these two give all values of a field without a call. */
TSLT_INLINE void *const *tslt_pb_children(const tslt_pb_message *message, uint32_t number,
                                          size_t *count) {
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    bool is_list = slot && message->type->fields[number]->repeated;
    *count = is_list ? slot->size : slot != NULL;
    return is_list ? slot->data : slot ? &slot->data : NULL;
}

TSLT_INLINE const tslt_pb_slot *tslt_pb_texts(const tslt_pb_message *message, uint32_t number,
                                              size_t *count) {
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    bool is_list = slot && message->type->fields[number]->repeated;
    *count = is_list ? slot->size : slot != NULL;
    return is_list ? slot->data : slot;
}

/* ---- access.c ---- */

size_t tslt_pb_runs_count(tslt_pb_runs *runs, tslt_pb_kind kind);
/* The values as an array; NULL if memory runs out. */
void *tslt_pb_runs_decode(tslt_pb_runs *runs, tslt_pb_kind kind);

/* ---- change.c ---- */

/* Both give NULL if memory runs out. */
tslt_pb_home *tslt_pb_home_new(tslt_arena *arena, const tslt_source *source);
tslt_pb_message *tslt_pb_create_at(const tslt_pb_home *home, const tslt_pb_type *type);

/* Hands over a message as a root, or releases its arena on failure. */
tslt_status tslt_pb_deliver(tslt_arena *arena, tslt_pb_message *message, tslt_status status,
                            tslt_pb_message **out);

/* Fails unless `message` has this type. */
tslt_status tslt_pb_expect(const tslt_pb_type *type, const tslt_pb_message *message,
                           tslt_error *error);

/* Stores a value that already lives long enough. The index is in range, or TSLT_PB_END. */
tslt_status tslt_pb_store(tslt_pb_message *message, const tslt_pb_field *field, size_t index,
                          tslt_pb_slot value, tslt_error *error);

/* The field that a caller names, if it has one of the `kinds` (a mask) and the index is in range.
 * An index that adds to a list becomes TSLT_PB_END. */
tslt_status tslt_pb_locate(const tslt_pb_message *message, uint32_t number, uint32_t kinds,
                           size_t *index, const tslt_pb_field **out, tslt_error *error);

#define TSLT_PB_ANY_KIND UINT32_MAX
#define TSLT_PB_BYTES_KINDS (TSLT_PB_BIT(TSLT_PB_STRING) | TSLT_PB_BIT(TSLT_PB_BYTES))

/* ---- buffers.c ---- */

/* Makes a terminated value of `size` bytes for the caller to fill. NULL if memory runs out. */
char *tslt_pb_allocate_bytes(tslt_arena *arena, size_t size, tslt_pb_slot *out);

/* ---- copy.c ---- */

tslt_status tslt_pb_clone(const tslt_pb_home *home, const tslt_pb_message *original,
                          tslt_pb_message **out, tslt_error *error);

/* ---- unknown.c ---- */

/* The first of some whole fields. */
tslt_pb_unknown tslt_pb_unknown_first(tslt_string fields);

/* ---- parse.c ---- */

/* Parses the home's source from `start` on. `thorough` reads packed varints too. */
tslt_status tslt_pb_parse_range(const tslt_pb_home *home, const tslt_pb_type *type, uint64_t start,
                                bool thorough, tslt_pb_message **out, tslt_error *error);

#endif
