/* The text of URLs. Results live in the arena, and are NULL if memory runs out. */
#ifndef TSLT_STORE_REMOTE_URL_H
#define TSLT_STORE_REMOTE_URL_H

#include "base/buffer.h"

/* Of scheme://user@host/path?query#fragment. */
typedef struct tslt_url_parts {
    tslt_string scheme; /* with its "://" */
    tslt_string user;   /* with its "@" */
    tslt_string host, path;
    bool has_query;
} tslt_url_parts;

tslt_url_parts tslt_url_split(const char *url);

/* For messages: decoded, and without the password or signature that it may have. */
const char *tslt_url_name(tslt_arena *arena, const char *url);

const char *tslt_url_decode(tslt_arena *arena, tslt_string text);
/* Escapes all but letters, digits, "-._~" and `kept`. */
const char *tslt_url_encode(tslt_arena *arena, const char *text, const char *kept);

/* A relative path without "." and "..", or doubled slashes. What climbs out is dropped. */
const char *tslt_url_plain_path(tslt_arena *arena, const char *location);

/* These two need libcurl loaded, and ask the parser that will connect. */
/* True if both have the same scheme, host and port. */
bool tslt_url_same_origin(const char *first, const char *second);
/* Where a link in an answer from `base` leads. NULL too if it is malformed. */
const char *tslt_url_follow(tslt_arena *arena, const char *base, const char *link);

#endif
