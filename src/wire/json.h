/* JSON files, and the values of the JSON view as docs/json.md describes them. */
#ifndef TSLT_WIRE_JSON_H
#define TSLT_WIRE_JSON_H

#include "base/blob.h"
#include "base/sink.h"
#include "base/text.h"

#include <jansson.h>

/* ---- Writing, as a stream. After a failure the calls do nothing, and finish reports it. ---- */

typedef struct tslt_json_writer {
    tslt_sink *sink;
    tslt_error *error;
    tslt_status status; /* you may set it, and should test it in a long loop */
    size_t depth;
    size_t row_length; /* values so far, in a row */
    bool in_row, is_first, follows_key;
    bool is_brief, breaks_next;
    tslt_buffer text;
    tslt_window window; /* on small payloads */
} tslt_json_writer;

/* For the one value of the "data" member. */
tslt_json_writer tslt_json_start(tslt_sink *sink, tslt_error *error);
/* For a job's result. It is all on one line, but that the item after tslt_json_break starts one. */
tslt_json_writer tslt_json_start_brief(tslt_sink *sink, tslt_error *error);
void tslt_json_break(tslt_json_writer *writer);
tslt_status tslt_json_finish(tslt_json_writer *writer);

void tslt_json_begin_object(tslt_json_writer *writer);
void tslt_json_end_object(tslt_json_writer *writer);
/* A row is an array of numbers or other short values, with many on a line. */
void tslt_json_begin_array(tslt_json_writer *writer, bool is_row);
void tslt_json_end_array(tslt_json_writer *writer);
void tslt_json_key(tslt_json_writer *writer, const char *name); /* it needs no escaping */

void tslt_json_bool(tslt_json_writer *writer, bool value);
void tslt_json_integer(tslt_json_writer *writer,
                       int64_t value); /* a number; in a view, of 32 bits or fewer */
void tslt_json_i64(tslt_json_writer *writer, int64_t value); /* these two are strings */
void tslt_json_u64(tslt_json_writer *writer, uint64_t value);
void tslt_json_f32(tslt_json_writer *writer, uint32_t bits);
void tslt_json_f64(tslt_json_writer *writer, uint64_t bits);
void tslt_json_text(tslt_json_writer *writer, tslt_string text); /* of any bytes */
/* Base64, in constant memory. The blob is not used after the call. */
void tslt_json_bytes(tslt_json_writer *writer, tslt_blob blob);

/* Writes a whole document, indented by two spaces as Python's tools write theirs. */
tslt_status tslt_json_save(const json_t *root, tslt_sink *sink, tslt_error *error);

/* For results, which are not read back: a byte that is not UTF-8 becomes the text \xNN. */
void tslt_json_shown(tslt_json_writer *writer, tslt_string text);
void tslt_json_shown_key(tslt_json_writer *writer, tslt_string name);
/* A value that is JSON already, such as null or a number. */
void tslt_json_word(tslt_json_writer *writer, const char *word);

/* ---- Reading ---- */

/* Takes a UTF-8 byte-order mark, and refuses duplicate keys. Free `*out` with json_decref. */
tslt_status tslt_json_load(const tslt_source *source, json_t **out, tslt_error *error);

/* The same for a JSON view, which lives as long as `arena`. Long strings stay in the source, so
 * read strings with tslt_json_read_text or tslt_json_read_bytes, and not with jansson. */
tslt_status tslt_json_load_view(tslt_arena *arena, const tslt_source *source, const json_t **out,
                                tslt_error *error);

/* A value, and the way to it for errors. The "data" member is (tslt_json_node){data, NULL, "data"}.
 */
typedef struct tslt_json_node {
    const json_t *value; /* NULL if it is missing */
    const struct tslt_json_node *parent;
    const char *key; /* NULL in an array */
    size_t index;
} tslt_json_node;

static inline tslt_json_node tslt_json_member(const tslt_json_node *object, const char *key) {
    return (tslt_json_node){json_object_get(object->value, key), object, key};
}

static inline tslt_json_node tslt_json_element(const tslt_json_node *array, size_t index) {
    return (tslt_json_node){json_array_get(array->value, index), array, NULL, index};
}

/* Fails with the code "bad_json" and the node's path. */
#define tslt_json_fail(node, error, ...)                                                           \
    (tslt_error_set(error, TSLT_ERROR_INVALID, "bad_json", TSLT_NO_OFFSET, __VA_ARGS__),           \
     tslt_json_locate(node, error), TSLT_ERROR_INVALID)
/* Reads "expected WANTED, but found a string". */
#define tslt_json_fail_expected(node, error, wanted)                                               \
    tslt_json_fail(node, error, "expected %s, but found %s", wanted, tslt_json_describe(node).text)

void tslt_json_locate(const tslt_json_node *node, tslt_error *error);
tslt_phrase tslt_json_describe(const tslt_json_node *node);

/* `type` is JSON_OBJECT or JSON_ARRAY. */
tslt_status tslt_json_expect(const tslt_json_node *node, json_type type, tslt_error *error);

tslt_status tslt_json_read_bool(const tslt_json_node *node, bool *out, tslt_error *error);
/* Numbers may be written bare or as strings. One that does not fit is an error. */
tslt_status tslt_json_read_signed(const tslt_json_node *node, int64_t least, int64_t most,
                                  int64_t *out, tslt_error *error);
tslt_status tslt_json_read_unsigned(const tslt_json_node *node, uint64_t most, uint64_t *out,
                                    tslt_error *error);
tslt_status tslt_json_read_f32(const tslt_json_node *node, uint32_t *bits, tslt_error *error);
tslt_status tslt_json_read_f64(const tslt_json_node *node, uint64_t *bits, tslt_error *error);
/* Both results live in `arena` or in the document. A long blob is decoded as it is read. */
tslt_status tslt_json_read_text(const tslt_json_node *node, tslt_arena *arena, tslt_string *out,
                                tslt_error *error);
tslt_status tslt_json_read_bytes(const tslt_json_node *node, tslt_arena *arena, tslt_blob *out,
                                 tslt_error *error);

#endif
