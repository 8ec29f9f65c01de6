#include "store/remote/url.h"

#include "base/text.h"
#include "store/remote/libcurl.h"

#include <strings.h>

tslt_url_parts tslt_url_split(const char *url) {
    const char *separator = strstr(url, "://"), *user = separator ? separator + 3 : url;
    const char *path = user + strcspn(user, "/?#"), *host = path;
    while (host > user && host[-1] != '@')
        host--;
    size_t path_size = strcspn(path, "?#");
    return (tslt_url_parts){.scheme = {url, (size_t)(user - url)},
                            .user = {user, (size_t)(host - user)},
                            .host = {host, (size_t)(path - host)},
                            .path = {path, path_size},
                            .has_query = path[path_size] == '?'};
}

static int hex_digit(char digit) {
    char lower = (char)(digit | 0x20);
    return digit >= '0' && digit <= '9'   ? digit - '0'
           : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10
                                          : -1;
}

static void add_decoded(tslt_buffer *out, tslt_string text) {
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        int high = byte == '%' && i + 2 < text.size ? hex_digit(text.data[i + 1]) : -1;
        int low = high < 0 ? -1 : hex_digit(text.data[i + 2]);
        if (low >= 0 && (high || low)) {
            byte = (char)(high << 4 | low);
            i += 2;
        }
        tslt_buffer_append(out, &byte, 1);
    }
}

const char *tslt_url_decode(tslt_arena *arena, tslt_string text) {
    tslt_buffer decoded = {0};
    add_decoded(&decoded, text);
    return tslt_buffer_finish(&decoded, arena).data;
}

const char *tslt_url_name(tslt_arena *arena, const char *url) {
    tslt_url_parts parts = tslt_url_split(url);
    tslt_buffer name = {0};
    tslt_buffer_add(&name, parts.scheme);
    tslt_buffer_add(&name, parts.host);
    add_decoded(&name, parts.path);
    return tslt_buffer_finish(&name, arena).data;
}

const char *tslt_url_encode(tslt_arena *arena, const char *text, const char *kept) {
    tslt_buffer encoded = {0};
    for (; *text; text++) {
        char lower = (char)(*text | 0x20);
        if ((lower >= 'a' && lower <= 'z') || strchr("0123456789-._~", *text) ||
            strchr(kept, *text))
            tslt_buffer_append(&encoded, text, 1);
        else
            tslt_buffer_printf(&encoded, "%%%02X", (unsigned char)*text);
    }
    return tslt_buffer_finish(&encoded, arena).data;
}

const char *tslt_url_plain_path(tslt_arena *arena, const char *location) {
    tslt_buffer path = {0};
    for (const char *at = location; *at; at += strspn(at, "/")) {
        tslt_string name = {at, strcspn(at, "/")};
        at += name.size;
        if (tslt_string_is(name, "..")) {
            while (path.size && path.data[--path.size] != '/') {
            }
        } else if (name.size && !tslt_string_is(name, ".")) {
            tslt_buffer_text(&path, path.size ? "/" : "");
            tslt_buffer_add(&path, name);
        }
    }
    return tslt_buffer_finish(&path, arena).data;
}

/* NULL if it is malformed. */
static CURLU *parse(const char *url) {
    CURLU *parsed = tslt_curl.url();
    if (parsed && tslt_curl.url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        return parsed;
    tslt_curl.url_cleanup(parsed);
    return NULL;
}

static bool same_part(CURLU *first, CURLU *second, CURLUPart part) {
    char *a = NULL, *b = NULL;
    tslt_curl.url_get(first, part, &a, CURLU_DEFAULT_PORT);
    tslt_curl.url_get(second, part, &b, CURLU_DEFAULT_PORT);
    bool same = a && b && strcasecmp(a, b) == 0;
    tslt_curl.free(a);
    tslt_curl.free(b);
    return same;
}

bool tslt_url_same_origin(const char *first, const char *second) {
    CURLU *a = parse(first), *b = parse(second);
    bool same = a && b && same_part(a, b, CURLUPART_SCHEME) && same_part(a, b, CURLUPART_HOST) &&
                same_part(a, b, CURLUPART_PORT);
    tslt_curl.url_cleanup(a);
    tslt_curl.url_cleanup(b);
    return same;
}

const char *tslt_url_follow(tslt_arena *arena, const char *base, const char *link) {
    CURLU *parsed = parse(base);
    char *whole = NULL;
    if (parsed &&
        tslt_curl.url_set(parsed, CURLUPART_URL, link, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK)
        tslt_curl.url_get(parsed, CURLUPART_URL, &whole, 0);
    const char *result = whole ? tslt_arena_string(arena, tslt_string_of(whole)).data : NULL;
    tslt_curl.free(whole);
    tslt_curl.url_cleanup(parsed);
    return result;
}
