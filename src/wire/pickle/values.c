/* Recognising Python's own types among the records. */
#include "base/bytes.h"
#include "base/chunks.h"
#include "base/decoder.h"
#include "wire/pickle/input.h"
#include "wire/pickle/pickle.h"

#include <stdlib.h>

typedef tslt_pickle_value value;

bool tslt_pickle_calls_builtin(const value *call, const char *name) {
    tslt_string called = tslt_pickle_callable(call);
    if (!tslt_string_starts(called, "builtins.") && !tslt_string_starts(called, "__builtin__."))
        return false;
    return strcmp(strchr(called.data, '.') + 1, name) == 0;
}

const value *tslt_pickle_entries(const value *mapping) {
    if (tslt_pickle_is(mapping, TSLT_PICKLE_OBJECT))
        return mapping->object->entries;
    return tslt_pickle_is(mapping, TSLT_PICKLE_DICT) ? mapping : NULL;
}

static const value *find_key(const value *dict, const char *key) {
    for (size_t i = dict ? dict->list.count : 0; i; i -= 2)
        if (tslt_string_is(tslt_pickle_text(dict->list.items[i - 2]), key))
            return dict->list.items[i - 1];
    return NULL;
}

const value *tslt_pickle_find(const value *holder, const char *key) {
    const value *found = find_key(tslt_pickle_entries(holder), key);
    if (found || !tslt_pickle_is(holder, TSLT_PICKLE_OBJECT))
        return found;
    return find_key(tslt_pickle_entries(holder->object->state), key);
}

/* The value with the payload of bytes: themselves, or their Latin-1 text. NULL if there is none. */
static const value *payload_of(const value *bytes) {
    static const value empty = {.kind = TSLT_PICKLE_BYTES, .text.data = ""};
    if (tslt_pickle_calls_builtin(bytes, "bytearray") ||
        tslt_pickle_calls_builtin(bytes, "bytes")) {
        if (bytes->object->arguments->list.count > 1)
            return NULL;
        bytes = bytes->object->arguments->list.count ? tslt_pickle_argument(bytes, 0) : &empty;
    }
    if (tslt_pickle_is(bytes, TSLT_PICKLE_BYTES) || tslt_pickle_is(bytes, TSLT_PICKLE_BYTEARRAY))
        return bytes;
    bool is_latin1 = tslt_string_is(tslt_pickle_callable(bytes), "_codecs.encode") &&
                     tslt_pickle_is(tslt_pickle_argument(bytes, 0), TSLT_PICKLE_TEXT) &&
                     tslt_string_is(tslt_pickle_text(tslt_pickle_argument(bytes, 1)), "latin1");
    return is_latin1 ? tslt_pickle_argument(bytes, 0) : NULL;
}

bool tslt_pickle_is_bytes(const value *bytes) {
    return payload_of(bytes) != NULL;
}

static uint64_t text_size(const value *text) {
    const value *payload = payload_of(text);
    if (payload)
        return payload->text.size;
    return text->kind >= TSLT_PICKLE_BIG_INTEGER && text->kind <= TSLT_PICKLE_OLD_STRING
               ? text->text.size
               : 0;
}

static uint64_t sequence_size(const value *sequence) {
    uint64_t size = 0;
    for (size_t i = 0; tslt_pickle_item(sequence, i); i++)
        size += 2 * sizeof(void *) + text_size(sequence->list.items[i]);
    return size;
}

uint64_t tslt_pickle_extent(const value *measured) {
    if (measured->kind != TSLT_PICKLE_OBJECT || payload_of(measured))
        return text_size(measured) + sequence_size(measured);
    return sequence_size(measured->object->arguments) + sequence_size(measured->object->state);
}

static tslt_status open_latin1(const void *text, void **cursor, tslt_error *error) {
    tslt_pickle_input *input = *cursor = malloc(sizeof *input);
    TSLT_NEED(input, error);
    *input = (tslt_pickle_input){.blob = tslt_pickle_payload(text)};
    return TSLT_OK;
}

static void close_latin1(void *cursor) {
    tslt_window_close(&((tslt_pickle_input *)cursor)->window);
    free(cursor);
}

static tslt_status fail_latin1(tslt_error *error) {
    return tslt_fail_invalid(error, "size_mismatch",
                             "the text in the pickle does not spell the bytes that it should");
}

/* Each byte is one character of UTF-8: itself, or two bytes that start with C2 or C3. */
static tslt_status read_latin1(void *cursor, size_t size, bool last, void *out, tslt_error *error) {
    tslt_pickle_input *input = cursor;
    uint8_t *next = out, *end = next + size;
    while (next < end) {
        uint64_t rest = input->blob.size - tslt_pickle_position(input);
        if (!rest)
            return fail_latin1(error);
        if (input->left < tslt_min(rest, 2))
            TSLT_TRY(tslt_pickle_fill(input, tslt_min(rest, 2), error));
        const uint8_t *text = input->next, *final = text + input->left - 1;
        bool is_bad = rest == 1 && *text >= 0x80;
        if (rest == 1)
            *next++ = *text++;
        while (text < final && next < end) {
            bool is_pair = *text >= 0x80;
            is_bad |= is_pair & ((*text & 0xFE) != 0xC2);
            *next++ = is_pair ? (uint8_t)(*text << 6 | (text[1] & 0x3F)) : *text;
            text += 1 + is_pair;
        }
        if (is_bad)
            return fail_latin1(error);
        TSLT_TRY(tslt_pickle_take(input, text - input->next, &text, error));
    }
    return last && tslt_pickle_position(input) < input->blob.size ? fail_latin1(error) : TSLT_OK;
}

static tslt_status count_characters(void *user, const tslt_chunk *chunk, tslt_error *error) {
    TSLT_TRY(tslt_chunk_load(chunk, error));
    uint64_t count = 0;
    for (size_t i = 0; i < chunk->size; i++)
        count += (chunk->window->data[i] & 0xC0) != 0x80;
    *(uint64_t *)user += count;
    return TSLT_OK;
}

tslt_status tslt_pickle_bytes(tslt_arena *arena, const value *bytes, uint64_t size, tslt_blob *out,
                              tslt_error *error) {
    static const tslt_decoder latin1 = {
        .open = open_latin1, .read = read_latin1, .close = close_latin1};
    const value *payload =
        tslt_pickle_is(bytes, TSLT_PICKLE_OLD_STRING) ? bytes : payload_of(bytes);
    if (!payload)
        return tslt_fail_invalid(error, "bad_pickle", "the pickle has no bytes where it should");
    *out = tslt_pickle_payload(payload);
    if (payload->kind != TSLT_PICKLE_TEXT)
        return TSLT_OK;
    if (size > out->size || out->size > 2 * size) {
        size = 0;
        TSLT_TRY(tslt_chunks_in_order(out, count_characters, &size, error));
    }
    return tslt_blob_decoded(arena, &latin1, payload, size, 0, out, error);
}
