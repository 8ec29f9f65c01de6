#include "store/remote/ranges.h"

#include "base/number.h"
#include "base/text.h"
#include "os/os.h"

static tslt_status fail_changed(tslt_error *error) {
    tslt_error_set(error, TSLT_ERROR_SYSTEM, "changed", TSLT_NO_OFFSET,
                   "the file changed on the server while it was being read; try again");
    tslt_set_os_error(error, ESTALE);
    return TSLT_ERROR_SYSTEM;
}

/* Reads "bytes FIRST-LAST/SIZE". A server may give less than was asked for, but from its start. */
static tslt_status read_range(const tslt_transfer *answer, tslt_extent asked, uint64_t *end,
                              uint64_t *size, tslt_error *error) {
    const char *text = answer->headers[TSLT_HEADER_CONTENT_RANGE], *stop = text + strlen(text);
    uint64_t first = 0, last = 0;
    const char *at =
        strncmp(text, "bytes ", 6) == 0 ? tslt_parse_u64(text + 6, stop, &first) : NULL;
    at = at && *at == '-' ? tslt_parse_u64(at + 1, stop, &last) : NULL;
    at = at && *at == '/' ? tslt_parse_u64(at + 1, stop, size) : NULL;
    bool has_length = *answer->headers[TSLT_HEADER_CONTENT_LENGTH];
    if (at != stop || first != asked.offset || last < first || last - first >= asked.size ||
        last >= *size || *size > INT64_MAX || (has_length && answer->expected != last - first + 1))
        return tslt_fail_network(error, EPROTO,
                                 "the server's answer, with the range %s, does not fit the request "
                                 "for %" PRIu64 " bytes at byte %" PRIu64,
                                 tslt_quote(tslt_string_of(text)).text, asked.size, asked.offset);
    *end = last + 1;
    return TSLT_OK;
}

static const char *keep(tslt_remote_file *file, const char *text) {
    return tslt_arena_string(file->arena, tslt_string_of(text)).data;
}

tslt_status tslt_stream_adopt_first(tslt_remote_file *file, tslt_transfer *answer, uint64_t asked,
                                    tslt_stream *out, tslt_error *error) {
    *out = (tslt_stream){.transfer = answer};
    TSLT_TRY(
        read_range(answer, (tslt_extent){.size = asked}, &out->transfer_end, &file->size, error));
    out->end = tslt_min(asked, file->size);
    file->etag = keep(file, answer->headers[TSLT_HEADER_ETAG]);
    file->last_modified = keep(file, answer->headers[TSLT_HEADER_LAST_MODIFIED]);
    file->target = keep(file, answer->url);
    TSLT_NEED(file->etag && file->last_modified && file->target, error);
    return TSLT_OK;
}

static bool is_same_version(const tslt_remote_file *file, const tslt_transfer *answer) {
    return *file->etag
               ? strcmp(file->etag, answer->headers[TSLT_HEADER_ETAG]) == 0
               : strcmp(file->last_modified, answer->headers[TSLT_HEADER_LAST_MODIFIED]) == 0;
}

/* Asks the target and, if its signature has expired, the first address again. */
static tslt_status ask(tslt_remote_file *file, tslt_extent range, tslt_tries *tries,
                       tslt_transfer **out, tslt_error *error) {
    pthread_mutex_lock(&file->lock);
    tslt_request request = {.url = file->target,
                            .credentials = file->credentials,
                            .range = range,
                            .if_range = file->etag[0] == '"' ? file->etag : NULL};
    pthread_mutex_unlock(&file->lock);
    TSLT_TRY(tslt_http_fetch(&request, tries, out, error));
    long status = (*out)->status;
    if (status / 100 != 4 || status == 416 || strcmp(request.url, file->url) == 0)
        return TSLT_OK;
    tslt_transfer_close(*out);
    request.url = file->url;
    TSLT_TRY(tslt_http_fetch(&request, tries, out, error));
    pthread_mutex_lock(&file->lock);
    const char *target = keep(file, (*out)->url);
    file->target = target ? target : file->url;
    pthread_mutex_unlock(&file->lock);
    return TSLT_OK;
}

static tslt_status connect_stream(tslt_remote_file *file, tslt_stream *stream, tslt_tries *tries,
                                  tslt_error *error) {
    tslt_extent range = {.offset = stream->position, .size = stream->end - stream->position};
    TSLT_TRY(ask(file, range, tries, &stream->transfer, error));
    const tslt_transfer *answer = stream->transfer;
    bool is_content = answer->status == 200 || answer->status == 206;
    if (answer->status == 416 || answer->status == 412 ||
        (is_content && !is_same_version(file, answer)))
        return fail_changed(error);
    if (!is_content)
        return tslt_http_fail_status(answer, file->credentials, error);
    if (answer->status == 200)
        return tslt_fail_network(error, EPROTO, "the server no longer answers requests for ranges");
    uint64_t size = 0;
    TSLT_TRY(read_range(answer, range, &stream->transfer_end, &size, error));
    return size == file->size ? TSLT_OK : fail_changed(error);
}

tslt_status tslt_stream_read(tslt_remote_file *file, tslt_stream *stream, void *out, size_t size,
                             tslt_error *error) {
    tslt_tries tries = {0};
    for (size_t done = 0, got; done < size; done += got) {
        if (!stream->transfer)
            TSLT_TRY(connect_stream(file, stream, &tries, error));
        size_t wanted = tslt_min(size - done, stream->transfer_end - stream->position);
        TSLT_TRY(tslt_transfer_read(stream->transfer, (char *)out + done, wanted, &got, error));
        stream->position += got;
        tries.failures = got ? 0 : tries.failures;
        if (!got)
            TSLT_TRY(tslt_http_back_off(stream->transfer, &tries, error));
        if (got < wanted || stream->position == stream->transfer_end)
            tslt_stream_close(stream);
    }
    return TSLT_OK;
}

void tslt_stream_close(tslt_stream *stream) {
    tslt_transfer_close(stream->transfer);
    stream->transfer = NULL;
}
