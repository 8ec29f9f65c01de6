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

/* tslt_string_is, with ASCII letters in either case. */
bool tslt_string_is_in_any_case(tslt_string string, const char *text);

/* Without the blanks and line ends around it. */
tslt_string tslt_trimmed(tslt_string text);

/* Whether it is one of `words`, which has a space before and after each: " Add Sub ". */
bool tslt_string_among(tslt_string string, const char *words);

/* Orders by bytes, as memcmp does. */
int tslt_string_compare(tslt_string a, tslt_string b);

static inline bool tslt_is_scalar_value(uint32_t code_point) {
    return code_point <= 0x10FFFF && (code_point < 0xD800 || code_point > 0xDFFF);
}

/* The length of the UTF-8 character that starts `text`, or 0 if there is no valid one. */
static inline size_t tslt_utf8_decode(tslt_string text, uint32_t *code_point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text.data;
    if (!text.size)
        return 0;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || length > text.size)
        return 0;
    uint32_t value = bytes[0] & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3F);
    }
    *code_point = value;
    return value >= smallest[length] && tslt_is_scalar_value(value) ? length : 0;
}

/* The length written, at most 4; 0 for a surrogate or a value past U+10FFFF. */
static inline size_t tslt_utf8_encode(uint32_t code_point, char *out) {
    if (code_point < 0x80) {
        *out = (char)code_point;
        return 1;
    }
    if (!tslt_is_scalar_value(code_point))
        return 0;
    size_t length = code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3F));
    out[0] = (char)(0xFF00u >> length | code_point);
    return length;
}

bool tslt_utf8_valid(tslt_string text);

/* Short text by value, for printf arguments: tslt_quote(name).text. */
typedef struct tslt_phrase {
    char text[256];
} tslt_phrase;

tslt_phrase tslt_quote(tslt_string text);                       /* 'name', escaped and cut short */
tslt_phrase tslt_size_text(uint64_t bytes);                     /* 1.5 GiB */
tslt_phrase tslt_shape_text(const int64_t *shape, size_t rank); /* [2, 3] */

#endif
