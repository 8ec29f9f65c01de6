/* Strings, and putting text from a file into messages. */
#ifndef TSLT_BASE_TEXT_H
#define TSLT_BASE_TEXT_H

#include "base/error.h"

#include <string.h>

#define TSLT_LITERAL(text) ((tslt_string){text, sizeof(text) - 1})

static inline bool tslt_string_equal(tslt_string a, tslt_string b) {
    TSLT_INVARIANT(a.data || !a.size);
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool tslt_string_is(tslt_string string, const char *text) {
    return tslt_string_equal(string, tslt_string_of(text));
}

static inline bool tslt_string_starts(tslt_string string, const char *prefix) {
    size_t size = strlen(prefix);
    return string.size >= size && memcmp(string.data, prefix, size) == 0;
}

static inline bool tslt_string_ends(tslt_string string, const char *suffix) {
    size_t size = strlen(suffix);
    return string.size >= size && memcmp(string.data + string.size - size, suffix, size) == 0;
}

/* Orders by bytes, as memcmp does. */
int tslt_string_compare(tslt_string a, tslt_string b);

/* The length of the UTF-8 character that starts `text`, or 0 if there is no valid one. */
size_t tslt_utf8_decode(tslt_string text, uint32_t *code_point);
/* The length written, at most 4; 0 for a surrogate or a value past U+10FFFF. */
size_t tslt_utf8_encode(uint32_t code_point, char *out);
bool tslt_utf8_valid(tslt_string text);

/* Short text by value, for printf arguments: tslt_quote(name).text. */
typedef struct tslt_phrase {
    char text[256];
} tslt_phrase;

tslt_phrase tslt_quote(tslt_string text);                       /* 'name', escaped and cut short */
tslt_phrase tslt_size_text(uint64_t bytes);                     /* 1.5 GiB */
tslt_phrase tslt_shape_text(const int64_t *shape, size_t rank); /* [2, 3] */

#endif
