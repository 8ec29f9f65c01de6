#include "store/remote/transfer.h"

#include "base/context.h"
#include "base/number.h"
#include "base/text.h"
#include "os/os.h"
#include "store/remote/settings.h"
#include "store/remote/url.h"

#include <strings.h>

#define DEFAULT_PATIENCE_SECONDS 30
#define POLL_MILLISECONDS 50
#define RECEIVE_BUFFER (256L << 10)
/* Past this, bytes that nobody wants yet are left with the system. */
#define MOST_EARLY ((size_t)256 << 10)
#define MOST_HEADER_BYTES (1 << 20)

static const char *const header_names[TSLT_HEADER_COUNT] = {
    [TSLT_HEADER_CONTENT_LENGTH] = "Content-Length:",
    [TSLT_HEADER_CONTENT_RANGE] = "Content-Range:",
    [TSLT_HEADER_ETAG] = "ETag:",
    [TSLT_HEADER_LAST_MODIFIED] = "Last-Modified:",
    [TSLT_HEADER_LINK] = "Link:",
    [TSLT_HEADER_LOCATION] = "Location:",
    [TSLT_HEADER_RATE_LIMIT] = "RateLimit:",
    [TSLT_HEADER_RETRY_AFTER] = "Retry-After:",
    [TSLT_HEADER_ERROR_CODE] = "X-Error-Code:",
    [TSLT_HEADER_REPO_COMMIT] = "X-Repo-Commit:"};

/* Returning less than the line's size ends the transfer. */
static size_t take_header(char *line, size_t one, size_t size, void *user) {
    (void)one;
    tslt_transfer *self = user;
    if (self->has_headers)
        return size;
    if ((self->received += size) > MOST_HEADER_BYTES)
        return 0;
    if (!tslt_trimmed((tslt_string){line, size}).size) {
        tslt_curl.easy_getinfo(self->handles.easy, CURLINFO_RESPONSE_CODE, &self->status);
        self->has_headers = self->status >= 200;
        self->received = self->has_headers ? 0 : self->received;
    }
    for (size_t i = 0; i < TSLT_HEADER_COUNT; i++) {
        size_t length = strlen(header_names[i]);
        if (size < length || strncasecmp(line, header_names[i], length) != 0)
            continue;
        const char *value =
            tslt_arena_string(self->arena,
                              tslt_trimmed((tslt_string){line + length, size - length}))
                .data;
        self->early.failed |= !value;
        self->headers[i] = value ? value : "";
    }
    return size;
}

static size_t take_body(char *data, size_t one, size_t size, void *user) {
    (void)one;
    tslt_transfer *self = user;
    self->is_paused = self->early.size >= MOST_EARLY;
    if (self->is_paused)
        return CURL_WRITEFUNC_PAUSE;
    size_t given = tslt_min(size, self->wanted_size);
    if (given) {
        memcpy(self->wanted, data, given);
        self->wanted += given;
        self->wanted_size -= given;
    }
    if (given < size)
        tslt_buffer_append(&self->early, data + given, size - given);
    self->received += size;
    return size;
}

static bool has_headers(const tslt_transfer *self) {
    return self->has_headers;
}

static bool has_what_is_wanted(const tslt_transfer *self) {
    return !self->wanted_size;
}

static void end(tslt_transfer *self, CURLcode failure) {
    /* What libcurl holds back for a paused transfer is lost with it. */
    self->failure = self->is_paused && !failure ? CURLE_PARTIAL_FILE : failure;
    self->has_ended = true;
    tslt_curl_give_back(&self->handles, !failure && !self->is_paused);
}

/* The clock runs only here, since a transfer may rest for any time between two reads. */
static tslt_status run_until(tslt_transfer *self, bool (*is_met)(const tslt_transfer *),
                             tslt_error *error) {
    if (self->handles.easy && self->handles.process != tslt_os_process_id())
        end(self, CURLE_RECV_ERROR);
    if (self->is_paused && !self->has_ended && !is_met(self)) {
        self->is_paused = false;
        CURLcode result = tslt_curl.easy_pause(self->handles.easy, CURLPAUSE_CONT);
        if (result != CURLE_OK)
            end(self, result);
    }
    int64_t heard = tslt_os_milliseconds();
    while (!self->has_ended && !self->early.failed && !is_met(self)) {
        uint64_t before = self->received;
        int count;
        TSLT_NEED(tslt_curl.multi_perform(self->handles.multi, &count) == CURLM_OK, error);
        const CURLMsg *news = tslt_curl.multi_info_read(self->handles.multi, &count);
        if (news) {
            tslt_curl.easy_getinfo(self->handles.easy, CURLINFO_OS_ERRNO, &self->os_error);
            end(self, news->data.result);
        } else if (self->received != before) {
            heard = tslt_os_milliseconds();
        } else if (tslt_os_milliseconds() - heard > self->patience) {
            end(self, CURLE_OPERATION_TIMEDOUT);
        } else {
            tslt_curl.multi_poll(self->handles.multi, NULL, 0, POLL_MILLISECONDS, NULL);
        }
        TSLT_TRY(tslt_progress(tslt_min(self->received, self->expected), self->expected, error));
    }
    TSLT_NEED(!self->early.failed, error);
    return TSLT_OK;
}

static int64_t patience_of(const tslt_request *request) {
    const char *text =
        tslt_setting("TENSLATE_TIMEOUT",
                     request->credentials ? tslt_setting("HF_HUB_DOWNLOAD_TIMEOUT", NULL) : NULL);
    double seconds = 0;
    if (!text || !tslt_parse_f64(text, text + strlen(text), &seconds) || !(seconds > 0))
        seconds = DEFAULT_PATIENCE_SECONDS;
    return seconds < 1e9 ? (int64_t)(seconds * 1000) : INT64_MAX;
}

static bool send_header(tslt_transfer *self, tslt_string line) {
    struct curl_slist *longer =
        line.data ? tslt_curl.slist_append(self->sent_headers, line.data) : NULL;
    self->sent_headers = longer ? longer : self->sent_headers;
    return longer;
}

static bool write_headers(tslt_transfer *self, const tslt_request *request) {
    tslt_extent range = request->range;
    const tslt_credentials *hub = request->credentials;
    bool is_trusted = hub && hub->token && tslt_url_same_origin(self->url, hub->endpoint);
    return send_header(self, TSLT_LITERAL("Accept-Encoding: identity")) &&
           (!range.size ||
            send_header(self, tslt_arena_printf(self->arena, "Range: bytes=%" PRIu64 "-%" PRIu64,
                                                range.offset, range.offset + range.size - 1))) &&
           (!request->if_range ||
            send_header(self, tslt_arena_printf(self->arena, "If-Range: %s", request->if_range))) &&
           (!is_trusted ||
            send_header(self,
                        tslt_arena_printf(self->arena, "Authorization: Bearer %s", hub->token)));
}

static bool set_options(tslt_transfer *self, const tslt_request *request) {
#define SET(option, value)                                                                         \
    (tslt_curl.easy_setopt(self->handles.easy, CURLOPT_##option, value) == CURLE_OK)
    const char *authorities = tslt_setting("SSL_CERT_FILE", tslt_setting("CURL_CA_BUNDLE", NULL));
    /* With HTTP/2, the bytes of a resting transfer would pile up in memory. */
    return SET(URL, self->url) && SET(HTTPHEADER, self->sent_headers) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(NOBODY, (long)request->is_head) &&
           SET(USERAGENT, "tenslate/" TSLT_VERSION) && SET(NOSIGNAL, 1L) &&
           SET(SUPPRESS_CONNECT_HEADERS, 1L) && SET(BUFFERSIZE, RECEIVE_BUFFER) &&
           SET(HEADERFUNCTION, take_header) && SET(HEADERDATA, self) &&
           SET(WRITEFUNCTION, take_body) && SET(WRITEDATA, self) &&
           (!authorities || SET(CAINFO, authorities));
}

static void release(void *owner) {
    tslt_transfer *self = owner;
    tslt_curl_give_back(&self->handles, self->has_headers && !self->is_paused);
    tslt_curl.slist_free_all(self->sent_headers);
    tslt_buffer_free(&self->early);
}

tslt_status tslt_transfer_start(const tslt_request *request, tslt_transfer **out,
                                tslt_error *error) {
    *out = NULL;
    TSLT_TRY(tslt_curl_load(error));
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_transfer *self = *out = TSLT_NEW(arena, tslt_transfer);
    *self = (tslt_transfer){.arena = arena,
                            .url = tslt_arena_string(arena, tslt_string_of(request->url)).data,
                            .patience = patience_of(request),
                            .expected = request->range.size};
    for (size_t i = 0; i < TSLT_HEADER_COUNT; i++)
        self->headers[i] = "";
    TSLT_NEED(self->url && tslt_arena_own(arena, release, self), error);
    TSLT_TRY(tslt_curl_take(&self->handles, error));
    TSLT_NEED(write_headers(self, request) && set_options(self, request) &&
                  tslt_curl.multi_add_handle(self->handles.multi, self->handles.easy) == CURLM_OK,
              error);
    TSLT_TRY(run_until(self, has_headers, error));
    if (!self->has_headers && !self->failure)
        self->failure = CURLE_GOT_NOTHING;
    const char *length = self->headers[TSLT_HEADER_CONTENT_LENGTH];
    if (*length && !tslt_parse_u64(length, length + strlen(length), &self->expected))
        self->expected = 0;
    return TSLT_OK;
}

tslt_status tslt_transfer_read(tslt_transfer *self, void *out, size_t size, size_t *got,
                               tslt_error *error) {
    size_t ready = tslt_min(size, self->early.size - self->early_taken);
    if (ready)
        memcpy(out, self->early.data + self->early_taken, ready);
    if ((self->early_taken += ready) == self->early.size)
        self->early.size = self->early_taken = 0;
    self->wanted = (char *)out + ready;
    self->wanted_size = size - ready;
    tslt_status status = run_until(self, has_what_is_wanted, error);
    *got = size - self->wanted_size;
    self->wanted_size = 0;
    return status;
}

void tslt_transfer_close(tslt_transfer *self) {
    if (self)
        tslt_arena_release(self->arena);
}
