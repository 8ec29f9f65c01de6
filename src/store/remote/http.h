/* Getting an answer: redirects, retries, and what to tell the user when there is none. */
#ifndef TSLT_STORE_REMOTE_HTTP_H
#define TSLT_STORE_REMOTE_HTTP_H

#include "store/remote/transfer.h"

/* What is kept from one try to the next. A zeroed one is fresh. */
typedef struct tslt_tries {
    unsigned failures;
    bool has_fallback; /* so it gives up soon */
    char commit[41];   /* the first that the Hub named on the way, or empty */
} tslt_tries;

/* Gives the first answer that is neither a redirect nor worth another try. Its status may be an
 * error. A HEAD ends at the answer that names a commit. */
tslt_status tslt_http_fetch(const tslt_request *request, tslt_tries *tries, tslt_transfer **out,
                            tslt_error *error);

/* Waits before another try after a transfer that broke off or was put off, or else gives up. */
tslt_status tslt_http_back_off(const tslt_transfer *failed, tslt_tries *tries, tslt_error *error);

/* Fails with what the answer's status means. A file that is not there is ENOENT. */
tslt_status tslt_http_fail_status(const tslt_transfer *answer, const tslt_credentials *credentials,
                                  tslt_error *error);

/* Gives each part of a whole answer's body to `take`. If that breaks off, it starts over with a
 * part at position 0. Takes over `*answer`, and may replace it. */
typedef tslt_status tslt_body_fn(void *user, uint64_t position, const void *data, size_t size,
                                 tslt_error *error);
tslt_status tslt_http_read_body(const tslt_request *request, tslt_transfer **answer,
                                tslt_body_fn *take, void *user, tslt_error *error);

/* A fault of the network or a server says nothing of a file's content, so it is a system error. */
#define tslt_fail_network(error, errno_value, ...)                                                 \
    (tslt_error_set(error, TSLT_ERROR_SYSTEM, "network", TSLT_NO_OFFSET, __VA_ARGS__),             \
     tslt_set_os_error(error, errno_value), TSLT_ERROR_SYSTEM)

static inline void tslt_set_os_error(tslt_error *error, int os_error) {
    if (error)
        error->os_error = os_error;
}

bool tslt_is_commit(const char *text);

#endif
