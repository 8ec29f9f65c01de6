#include "base/text.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/float_mode.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

bool tslt_string_is_in_any_case(tslt_string string, const char *text) {
    return string.size == strlen(text) &&
           (!string.size || !strncasecmp(string.data, text, string.size));
}

static bool is_blank(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

tslt_string tslt_trimmed(tslt_string text) {
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    for (; text.size && is_blank(*text.data); text.size--)
        text.data++;
    return text;
}

bool tslt_string_among(tslt_string string, const char *words) {
    for (const char *end; (end = strchr(++words, ' ')); words = end)
        if (tslt_string_equal(string, (tslt_string){words, (size_t)(end - words)}))
            return true;
    return false;
}

int tslt_string_compare(tslt_string a, tslt_string b) {
    size_t shared = tslt_min(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool tslt_utf8_valid(tslt_string text) {
    for (size_t at = 0, length; at < text.size; at += length) {
        uint32_t code_point;
        if (text.size - at >= 8 && !(tslt_load_u64(text.data + at) & 0x8080808080808080u))
            length = 8;
        else
            length = tslt_utf8_decode((tslt_string){text.data + at, text.size - at}, &code_point);
        if (!length)
            return false;
    }
    return true;
}

/* C0 and C1 controls, spaces that pass for a blank or for nothing, line separators, and the marks
 * that reorder what follows them. */
static bool is_control(uint32_t c) {
    return c < 0x20 || (c >= 0x7F && c <= 0xA0) || c == 0x200B || c == 0xFEFF ||
           (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

static bool is_plain(uint8_t c, tslt_escaping escaping) {
    if (c < 0x20 || c >= 0x7F)
        return false;
    if (escaping == TSLT_ESCAPE_JSON)
        return c != '"' && c != '\\';
    return escaping == TSLT_ESCAPE_TERMINAL || !strchr("<>&\"'", c);
}

/* Spells the character that starts `text` and returns how many bytes it took. */
static size_t spell(tslt_string text, tslt_escaping escaping, char spelling[static 12]) {
    bool json = escaping == TSLT_ESCAPE_JSON;
    uint32_t c;
    size_t length = tslt_utf8_decode(text, &c);
    if (!length)
        sprintf(spelling, json ? "\\\\x%02x" : "\\x%02x", (uint8_t)text.data[0]);
    else if (c == '\n' || c == '\r' || c == '\t')
        sprintf(spelling, "\\%c", c == '\n' ? 'n' : c == '\r' ? 'r' : 't');
    else if (is_control(c))
        sprintf(spelling, json || c >= 0x80 ? "\\u%04x" : "\\x%02x", c);
    else if (c < 0x80)
        sprintf(spelling, json ? "\\%c" : "&#%d;", (int)c);
    else
        spelling[tslt_utf8_encode(c, spelling)] = '\0';
    return length ? length : 1;
}

size_t tslt_escape(tslt_string text, tslt_escaping escaping, char *out, size_t capacity) {
    size_t total = 0, written = 0;
    for (size_t at = 0; at < text.size;) {
        char spelling[12];
        tslt_string piece = {text.data + at, 0};
        while (at < text.size && is_plain((uint8_t)text.data[at], escaping))
            at++, piece.size++;
        bool divisible = piece.size > 0;
        if (!divisible) {
            at += spell((tslt_string){piece.data, text.size - at}, escaping, spelling);
            piece = tslt_string_of(spelling);
        }
        size_t room = written == total && capacity ? capacity - 1 - written : 0;
        size_t taken = piece.size <= room ? piece.size : divisible ? room : 0;
        if (taken)
            memcpy(out + written, piece.data, taken);
        written += taken;
        total += piece.size;
    }
    if (capacity)
        out[written] = '\0';
    return total;
}

tslt_phrase tslt_quote(tslt_string text) {
    tslt_phrase phrase = {"'"};
    size_t room = sizeof phrase.text - sizeof "'...'";
    text.size = tslt_min(text.size, sizeof phrase.text);
    bool cut = tslt_escape(text, TSLT_ESCAPE_TERMINAL, phrase.text + 1, room) >= room;
    strcat(phrase.text, cut ? "...'" : "'");
    return phrase;
}

size_t tslt_format_size(uint64_t bytes, char *out, size_t capacity) {
    TSLT_DEFAULT_FLOAT_MODE;
    if (bytes < 1024)
        return (size_t)snprintf(out, capacity, "%" PRIu64 " byte%s", bytes, bytes == 1 ? "" : "s");
    unsigned power = (63 - (unsigned)__builtin_clzll(bytes)) / 10;
    unsigned tenths = (unsigned)lround((double)bytes / (double)((uint64_t)1 << 10 * power) * 10);
    return (size_t)snprintf(out, capacity, "%u.%u %ciB", tenths / 10, tenths % 10,
                            " KMGTPE"[power]);
}

tslt_phrase tslt_size_text(uint64_t bytes) {
    tslt_phrase phrase;
    tslt_format_size(bytes, phrase.text, sizeof phrase.text);
    return phrase;
}

tslt_phrase tslt_shape_text(const int64_t *shape, size_t rank) {
    tslt_phrase phrase = {"["};
    size_t used = 1, axis = 0;
    for (; axis < rank && used < sizeof phrase.text - 32; axis++)
        used += (size_t)sprintf(phrase.text + used, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    strcat(phrase.text, axis < rank ? ", ...]" : "]");
    return phrase;
}
