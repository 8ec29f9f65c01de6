/* One request and its answer, whose body is pulled by the reader. Nothing runs in between. */
#ifndef TSLT_STORE_REMOTE_TRANSFER_H
#define TSLT_STORE_REMOTE_TRANSFER_H

#include "base/buffer.h"
#include "base/source.h"
#include "store/remote/libcurl.h"

/* The token goes with each request to the origin of `endpoint`, and with no other. */
typedef struct tslt_credentials {
    const char *endpoint;
    const char *token; /* may be NULL */
} tslt_credentials;

typedef struct tslt_request {
    const char *url;
    const tslt_credentials *credentials; /* NULL unless it is for the Hub */
    tslt_extent range;                   /* empty for all */
    const char *if_range;                /* may be NULL */
    bool is_head;
} tslt_request;

typedef enum tslt_header {
    TSLT_HEADER_CONTENT_LENGTH,
    TSLT_HEADER_CONTENT_RANGE,
    TSLT_HEADER_ETAG,
    TSLT_HEADER_LAST_MODIFIED,
    TSLT_HEADER_LINK,
    TSLT_HEADER_LOCATION,
    TSLT_HEADER_RATE_LIMIT,
    TSLT_HEADER_RETRY_AFTER,
    TSLT_HEADER_ERROR_CODE,
    TSLT_HEADER_REPO_COMMIT,
    TSLT_HEADER_COUNT
} tslt_header;

typedef struct tslt_transfer {
    tslt_arena *arena; /* owns the transfer and its text */
    const char *url;
    long status;
    const char *headers[TSLT_HEADER_COUNT]; /* "" where there is none */
    /* Why it broke off. CURLE_OPERATION_TIMEDOUT stands for a stall. */
    CURLcode failure;
    long os_error;

    tslt_curl_handles handles;
    struct curl_slist *sent_headers;
    bool has_headers, has_ended, is_paused;
    int64_t patience; /* in milliseconds without a byte */
    uint64_t received, expected;
    char *wanted; /* where the reader wants the next bytes */
    size_t wanted_size;
    tslt_buffer early; /* what came before it was wanted */
    size_t early_taken;
} tslt_transfer;

/* These two fail only for want of memory or when cancelled: see `failure` for the rest. */

/* Returns once the headers have come. Close the transfer even if this fails. */
tslt_status tslt_transfer_start(const tslt_request *request, tslt_transfer **out,
                                tslt_error *error);
/* Gives fewer than `size` bytes only at the end, or at a failure. */
tslt_status tslt_transfer_read(tslt_transfer *transfer, void *out, size_t size, size_t *got,
                               tslt_error *error);

void tslt_transfer_close(tslt_transfer *transfer); /* NULL is fine */

#endif
