/* The system's libcurl, loaded at first use: linking it would add 6 ms to every start. */
#ifndef TSLT_STORE_REMOTE_LIBCURL_H
#define TSLT_STORE_REMOTE_LIBCURL_H

#include "base/error.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#define TSLT_CURL_FUNCTIONS(ROW)                                                                   \
    ROW(global_init)                                                                               \
    ROW(easy_init)                                                                                 \
    ROW(easy_cleanup)                                                                              \
    ROW(easy_pause)                                                                                \
    ROW(easy_reset)                                                                                \
    ROW(easy_setopt)                                                                               \
    ROW(easy_getinfo)                                                                              \
    ROW(easy_strerror)                                                                             \
    ROW(multi_init)                                                                                \
    ROW(multi_cleanup)                                                                             \
    ROW(multi_add_handle)                                                                          \
    ROW(multi_remove_handle)                                                                       \
    ROW(multi_perform)                                                                             \
    ROW(multi_poll)                                                                                \
    ROW(multi_info_read)                                                                           \
    ROW(slist_append)                                                                              \
    ROW(slist_free_all)                                                                            \
    ROW(url)                                                                                       \
    ROW(url_set)                                                                                   \
    ROW(url_get)                                                                                   \
    ROW(url_cleanup)                                                                               \
    ROW(free)                                                                                      \
    ROW(getdate)

typedef struct tslt_libcurl {
#define TSLT_CURL_MEMBER(name) __typeof__(&curl_##name) name;
    TSLT_CURL_FUNCTIONS(TSLT_CURL_MEMBER)
} tslt_libcurl;

/* Filled in once tslt_curl_load has succeeded. */
extern tslt_libcurl tslt_curl;

tslt_status tslt_curl_load(tslt_error *error);

/* What one transfer runs on. It keeps its connections open for the next. */
typedef struct tslt_curl_handles {
    CURLM *multi;
    CURL *easy;
    int process; /* that made them */
} tslt_curl_handles;

/* Handles that were given back, or else new ones. */
tslt_status tslt_curl_take(tslt_curl_handles *out, tslt_error *error);
/* Ends their transfer, and keeps them for the next if it went well. Zeroed ones are fine. */
void tslt_curl_give_back(tslt_curl_handles *handles, bool went_well);

#endif
