/* Python's pickle format, as inert records. A pickle is a program that imports names and calls
 * them; here an import is only a name, and a call is only a record of what would be called. */
#ifndef TSLT_WIRE_PICKLE_PICKLE_H
#define TSLT_WIRE_PICKLE_PICKLE_H

#include "base/blob.h"
#include "base/text.h"

/* Longer text and bytes stay in the input. */
#define TSLT_PICKLE_LONGEST_COPY 4096

typedef enum tslt_pickle_kind {
    TSLT_PICKLE_NONE,
    TSLT_PICKLE_BOOL,        /* integer */
    TSLT_PICKLE_INTEGER,     /* integer */
    TSLT_PICKLE_FLOAT,       /* real */
    TSLT_PICKLE_BIG_INTEGER, /* text: two's complement, lowest byte first */
    TSLT_PICKLE_TEXT,        /* text, as are the next three */
    TSLT_PICKLE_OLD_STRING,  /* Python 2's str, which may be text or bytes */
    TSLT_PICKLE_BYTES,
    TSLT_PICKLE_BYTEARRAY,
    TSLT_PICKLE_TUPLE, /* list, as are the next four */
    TSLT_PICKLE_LIST,
    TSLT_PICKLE_SET,
    TSLT_PICKLE_FROZENSET,
    TSLT_PICKLE_DICT,      /* keys and values in turn */
    TSLT_PICKLE_GLOBAL,    /* text: "module.name" */
    TSLT_PICKLE_OBJECT,    /* object */
    TSLT_PICKLE_PERSISTENT /* id: something that is stored outside the pickle */
} tslt_pickle_kind;

typedef struct tslt_pickle_value tslt_pickle_value;

/* What a call would make. The parts after `arguments` may be NULL. */
typedef struct tslt_pickle_object {
    uint8_t opcode; /* that makes the call */
    const tslt_pickle_value *callable, *arguments, *keywords, *state;
    tslt_pickle_value *items, *entries; /* a list and a dict of what is put in it afterwards */
} tslt_pickle_object;

/* Values may be shared, and may hold themselves. */
struct tslt_pickle_value {
    uint8_t kind;
    bool is_shared;
    uint32_t number; /* below its pickle's `value_count`, for tables about values */
    union {
        int64_t integer;
        double real;
        struct {
            tslt_string text; /* `data` is NULL if it stays in the input */
            union {
                const tslt_blob *in_input;
                size_t module_size; /* of a global */
            };
        };
        TSLT_LIST(const tslt_pickle_value *) list;
        tslt_pickle_object *object;
        const tslt_pickle_value *id;
    };
};

typedef TSLT_LIST(const tslt_pickle_value *) tslt_pickle_values;

typedef struct tslt_pickle {
    const tslt_pickle_value *root;
    uint64_t size; /* of the input that it took */
    unsigned protocol;
    uint32_t value_count;
    uint64_t operation_count;
    tslt_pickle_values globals;    /* all that it would import, perhaps with repeats */
    tslt_pickle_values persistent; /* all values of that kind */
    bool drops_values;             /* it makes values that `root` does not lead to */
    bool uses_opcode[256];
} tslt_pickle;

/* Reads the pickle that starts `input`, which must allow reads at any offset. `origin` is where
 * that lies in its file, for errors. */
tslt_status tslt_pickle_read(tslt_arena *arena, tslt_blob input, uint64_t origin, tslt_pickle *out,
                             tslt_error *error);

/* ---- Looking at values. Each takes NULL, which is none of the things asked for. ---- */

static inline bool tslt_pickle_is(const tslt_pickle_value *value, tslt_pickle_kind kind) {
    return value && value->kind == kind;
}

static inline bool tslt_pickle_is_text(const tslt_pickle_value *value) {
    return tslt_pickle_is(value, TSLT_PICKLE_TEXT) || tslt_pickle_is(value, TSLT_PICKLE_OLD_STRING);
}

static inline bool tslt_pickle_is_sequence(const tslt_pickle_value *value) {
    return value && value->kind >= TSLT_PICKLE_TUPLE && value->kind <= TSLT_PICKLE_FROZENSET;
}

/* An item of a sequence; NULL past its end. */
static inline const tslt_pickle_value *tslt_pickle_item(const tslt_pickle_value *value,
                                                        size_t index) {
    return tslt_pickle_is_sequence(value) && index < value->list.count ? value->list.items[index]
                                                                       : NULL;
}

static inline const tslt_pickle_value *tslt_pickle_argument(const tslt_pickle_value *value,
                                                            size_t index) {
    return tslt_pickle_is(value, TSLT_PICKLE_OBJECT)
               ? tslt_pickle_item(value->object->arguments, index)
               : NULL;
}

/* These three give an empty string for anything else, and the first also for long text. */
static inline tslt_string tslt_pickle_text(const tslt_pickle_value *value) {
    return tslt_pickle_is_text(value) && value->text.data ? value->text : TSLT_LITERAL("");
}

static inline tslt_string tslt_pickle_global(const tslt_pickle_value *value) {
    return value && value->kind == TSLT_PICKLE_GLOBAL ? value->text : TSLT_LITERAL("");
}

static inline tslt_string tslt_pickle_callable(const tslt_pickle_value *value) {
    return tslt_pickle_global(tslt_pickle_is(value, TSLT_PICKLE_OBJECT) ? value->object->callable
                                                                        : NULL);
}

/* Whether it is a call of this builtin, in the spelling of any protocol. */
bool tslt_pickle_calls_builtin(const tslt_pickle_value *value, const char *name);

/* The dict that holds a dict's or an OrderedDict's entries, or NULL. */
const tslt_pickle_value *tslt_pickle_entries(const tslt_pickle_value *value);

/* The value of a key in such a mapping, or else of an object's attribute; or NULL. */
const tslt_pickle_value *tslt_pickle_find(const tslt_pickle_value *value, const char *key);

/* What a value with `text` holds, wherever that lies. */
static inline tslt_blob tslt_pickle_payload(const tslt_pickle_value *value) {
    return value->text.data ? tslt_blob_of_memory(value->text.data, value->text.size)
                            : *value->in_input;
}

/* Whether it is bytes or a bytearray. Protocol 2 spells those as calls on Latin-1 text. */
bool tslt_pickle_is_bytes(const tslt_pickle_value *value);

/* About how many bytes it takes to go through a value once: those of its text or bytes, of the
 * text and pointers in a sequence, or of the same among an object's arguments and state. */
uint64_t tslt_pickle_extent(const tslt_pickle_value *value);

/* The bytes of bytes, a bytearray or an old string. Give `size` if you know it: UINT64_MAX costs a
 * pass over Latin-1 text. The result may be sequential, and may have another size. */
tslt_status tslt_pickle_bytes(tslt_arena *arena, const tslt_pickle_value *value, uint64_t size,
                              tslt_blob *out, tslt_error *error);

#endif
