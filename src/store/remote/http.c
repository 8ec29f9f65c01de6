#include "store/remote/http.h"

#include "base/context.h"
#include "base/number.h"
#include "base/text.h"
#include "os/os.h"
#include "store/remote/url.h"

#include <stdlib.h>
#include <strings.h>
#include <time.h>

#define MOST_REDIRECTS 10
#define MOST_FAILURES 6
#define FIRST_WAIT_MILLISECONDS 250
#define LONGEST_WAIT_SECONDS 600
#define NOTED_WAIT_SECONDS 5
#define BODY_STEP ((size_t)256 << 10)

bool tslt_is_commit(const char *text) {
    return strlen(text) == 40 && strspn(text, "0123456789abcdef") == 40;
}

static tslt_status fail_transfer(const tslt_transfer *failed, tslt_error *error) {
    tslt_phrase host = tslt_quote(tslt_url_split(failed->url).host);
    switch (failed->failure) {
    case CURLE_OUT_OF_MEMORY:
        return tslt_fail_memory(error);
    case CURLE_OPERATION_TIMEDOUT:
        return tslt_fail_network(error, ETIMEDOUT,
                                 "the server %s stalled; try again, or allow more seconds in "
                                 "TENSLATE_TIMEOUT",
                                 host.text);
    case CURLE_PEER_FAILED_VERIFICATION:
        return tslt_fail_network(error, EACCES,
                                 "the certificate of %s is not trusted, or is for another name; if "
                                 "it comes from your own authority, name that in SSL_CERT_FILE",
                                 host.text);
    case CURLE_SSL_CACERT_BADFILE:
        return tslt_fail_network(
            error, EACCES,
            "the trusted certificates cannot be read; install ca-certificates, "
            "or check SSL_CERT_FILE and CURL_CA_BUNDLE");
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
        return tslt_fail_network(error, failed->os_error ? (int)failed->os_error : EHOSTUNREACH,
                                 "cannot reach %s; check the address and the network", host.text);
    case CURLE_URL_MALFORMAT:
        return tslt_fail_argument(error, "this is not a valid URL");
    case CURLE_OK:
        return tslt_fail_network(error, ECONNRESET, "the answers of %s keep ending too soon",
                                 host.text);
    default:
        return tslt_fail_network(error, ECONNRESET, "the connection to %s failed: %s", host.text,
                                 tslt_curl.easy_strerror(failed->failure));
    }
}

tslt_status tslt_http_fail_status(const tslt_transfer *answer, const tslt_credentials *credentials,
                                  tslt_error *error) {
    long status = answer->status;
    const char *code = credentials ? answer->headers[TSLT_HEADER_ERROR_CODE] : "";
    const char *access = credentials && credentials->token
                             ? "check that your token may read it"
                             : "log in with 'hf auth login' or set HF_TOKEN";
    if (strcmp(code, "GatedRepo") == 0)
        return tslt_fail_network(
            error, EACCES, "the repository is gated: ask for access on its page, and %s", access);
    if (strcmp(code, "RevisionNotFound") == 0)
        return tslt_fail_network(error, ENOENT, "the repository has no such branch, tag or commit");
    if (strcmp(code, "RepoNotFound") == 0 || (credentials && status == 401))
        return tslt_fail_network(error, status == 404 ? ENOENT : EACCES,
                                 "the repository was not found: check its name and, if it is "
                                 "private, %s",
                                 access);
    if (status == 404 || status == 410)
        return tslt_fail_network(error, ENOENT, "there is no such file (HTTP %ld)", status);
    if (status == 401 || status == 403)
        return tslt_fail_network(error, EACCES, "the server denies access (HTTP %ld)", status);
    if (status == 429)
        return tslt_fail_network(error, EBUSY,
                                 "the server limits requests (HTTP 429); try again later%s",
                                 credentials && !credentials->token ? ", or set HF_TOKEN" : "");
    return tslt_fail_network(error, EIO, "the server answers HTTP %ld%s", status,
                             status >= 500 ? "; try again later" : "");
}

static bool is_put_off(long status) {
    return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

/* How much a failure uses up of MOST_FAILURES. */
static unsigned cost_of(const tslt_transfer *failed) {
    switch (failed->failure) {
    case CURLE_OK:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        return 1;
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_COULDNT_CONNECT:
    case CURLE_COULDNT_RESOLVE_HOST:
        return 3;
    default:
        return MOST_FAILURES + 1;
    }
}

/* What the server asks for, or -1. */
static int64_t seconds_to_wait(const tslt_transfer *answer) {
    const char *reset = strstr(answer->headers[TSLT_HEADER_RATE_LIMIT], ";t=");
    const char *text =
        reset && answer->status == 429 ? reset + 3 : answer->headers[TSLT_HEADER_RETRY_AFTER];
    int64_t seconds;
    if (tslt_parse_i64(text, text + strlen(text), &seconds))
        return seconds;
    time_t when = *text ? tslt_curl.getdate(text, NULL) : -1, now = time(NULL);
    return when < 0 ? -1 : when > now ? when - now : 0;
}

static tslt_status pause_for(int64_t milliseconds, tslt_error *error) {
    for (int64_t end = tslt_os_milliseconds() + milliseconds, left;
         (left = end - tslt_os_milliseconds()) > 0;) {
        TSLT_TRY(tslt_progress(0, 0, error));
        tslt_os_sleep(left < 50 ? (int)left : 50);
    }
    return TSLT_OK;
}

static tslt_status back_off(const tslt_transfer *failed, const tslt_credentials *credentials,
                            tslt_tries *tries, tslt_error *error) {
    bool was_put_off = failed->has_headers && is_put_off(failed->status);
    int64_t asked = was_put_off ? seconds_to_wait(failed) : -1;
    unsigned earlier = tries->failures;
    tries->failures += was_put_off ? 1 : cost_of(failed);
    if (tries->failures > MOST_FAILURES || tries->has_fallback || asked > LONGEST_WAIT_SECONDS)
        return was_put_off ? tslt_http_fail_status(failed, credentials, error)
                           : fail_transfer(failed, error);
    if (asked >= NOTED_WAIT_SECONDS)
        tslt_note("the server asks for a wait of %" PRId64 " seconds", asked);
    return pause_for(asked >= 0 ? asked * 1000
                                : FIRST_WAIT_MILLISECONDS
                                      << (earlier / (was_put_off ? 1 : cost_of(failed))),
                     error);
}

tslt_status tslt_http_back_off(const tslt_transfer *failed, tslt_tries *tries, tslt_error *error) {
    return back_off(failed, NULL, tries, error);
}

static bool has_scheme(const char *url, const char *scheme) {
    return strncasecmp(url, scheme, strlen(scheme)) == 0;
}

/* The target lives as long as the answer. Messages leave it out, as it may be signed. */
static tslt_status target_of(const tslt_transfer *answer, const char **out, tslt_error *error) {
    *out = tslt_url_follow(answer->arena, answer->url, answer->headers[TSLT_HEADER_LOCATION]);
    if (!*out)
        return tslt_fail_network(error, EPROTO, "the server redirects to no valid address");
    if (has_scheme(*out, "https://"))
        return TSLT_OK;
    if (!has_scheme(*out, "http://"))
        return tslt_fail_network(error, EPROTO,
                                 "the server redirects to a protocol other than HTTP");
    if (has_scheme(answer->url, "https://"))
        return tslt_fail_network(
            error, EPROTO, "the server redirects from HTTPS to plain HTTP, which is not safe");
    return TSLT_OK;
}

static tslt_status follow_redirects(tslt_request request, tslt_tries *tries, tslt_transfer **out,
                                    tslt_error *error) {
    for (unsigned count = 0; count <= MOST_REDIRECTS; count++) {
        tslt_transfer *before = *out;
        tslt_status status = tslt_transfer_start(&request, out, error);
        tslt_transfer_close(before);
        TSLT_TRY(status);
        tslt_transfer *answer = *out;
        const char *commit = answer->headers[TSLT_HEADER_REPO_COMMIT];
        if (request.credentials && !tries->commit[0] && tslt_is_commit(commit))
            memcpy(tries->commit, commit, sizeof tries->commit);
        if (!answer->has_headers || answer->status / 100 != 3 ||
            !*answer->headers[TSLT_HEADER_LOCATION] || (request.is_head && tries->commit[0]))
            return TSLT_OK;
        TSLT_TRY(target_of(answer, &request.url, error));
        /* Reading the short body frees the connection for the next request. */
        char body[4096];
        TSLT_TRY(tslt_transfer_read(answer, body, sizeof body, &(size_t){0}, error));
    }
    return tslt_fail_network(error, ELOOP, "the server redirects more than %d times",
                             MOST_REDIRECTS);
}

tslt_status tslt_http_fetch(const tslt_request *request, tslt_tries *tries, tslt_transfer **out,
                            tslt_error *error) {
    *out = NULL;
    if (!has_scheme(request->url, "https://") && !has_scheme(request->url, "http://"))
        return tslt_fail_argument(error, "the address must start with https:// or http://");
    tslt_status status;
    while ((status = follow_redirects(*request, tries, out, error)) == TSLT_OK) {
        if ((*out)->has_headers && !is_put_off((*out)->status))
            return TSLT_OK;
        if ((status = back_off(*out, request->credentials, tries, error)) != TSLT_OK)
            break;
    }
    tslt_transfer_close(*out);
    *out = NULL;
    return status;
}

static tslt_status read_body(const tslt_request *request, tslt_transfer **answer, char *part,
                             tslt_body_fn *take, void *user, tslt_error *error) {
    for (tslt_tries tries = {0};;) {
        if ((*answer)->status != 200)
            return tslt_http_fail_status(*answer, request->credentials, error);
        size_t got = BODY_STEP;
        for (uint64_t position = 0; got == BODY_STEP; position += got) {
            TSLT_TRY(tslt_transfer_read(*answer, part, BODY_STEP, &got, error));
            TSLT_TRY(take(user, position, part, got, error));
        }
        if (!(*answer)->failure)
            return TSLT_OK;
        TSLT_TRY(tslt_http_back_off(*answer, &tries, error));
        tslt_transfer_close(*answer);
        TSLT_TRY(tslt_http_fetch(request, &tries, answer, error));
    }
}

tslt_status tslt_http_read_body(const tslt_request *request, tslt_transfer **answer,
                                tslt_body_fn *take, void *user, tslt_error *error) {
    char *part = malloc(BODY_STEP);
    TSLT_NEED(part, error);
    tslt_status status = read_body(request, answer, part, take, user, error);
    free(part);
    return status;
}
