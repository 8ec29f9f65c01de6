#include "file/text/lines.h"

#include "base/limits.h"
#include "base/memory.h"

#include <stdlib.h>

#define HEADER_BATCH (4 * TSLT_KIB)
#define LEAST_IN_PLACE (256 * TSLT_KIB)
#define MAX_LINE (16 * TSLT_MIB)

tslt_status tslt_lines_read(const tslt_source *source,
                            tslt_status (*read)(void *user, tslt_lines *lines, tslt_error *error),
                            void *user, tslt_error *error) {
    tslt_lines lines = {source, .limit = TSLT_MAX_HEADER_SIZE};
    if (tslt_gzip_has_magic(source)) {
        lines.gunzip =
            tslt_inflater_new(tslt_blob_of_source(source, 0, source->size), TSLT_DEFLATE_GZIP);
        TSLT_NEED(lines.gunzip, error);
    }
    tslt_status status = read(user, &lines, error);
    if (lines.in_use)
        tslt_source_evict(source, lines.evicted, lines.taken - lines.evicted);
    free(lines.gunzip);
    free(lines.buffers[0].data);
    free(lines.buffers[1].data);
    return status;
}

/* Puts `rest` and `size` more bytes in the first buffer, and makes all of that the rest. */
static tslt_status read_more(tslt_lines *lines, size_t size, tslt_error *error) {
    uint64_t most = lines->gunzip ? lines->source->size * TSLT_GREATEST_DEFLATE_RATIO
                                  : lines->source->size - lines->taken;
    size_t kept = lines->rest.size, wanted = tslt_min(size, most), given = wanted;
    char *text =
        tslt_scratch_reserve(&lines->buffers[0], kept + wanted + 1 + 2 * TSLT_TEXT_PADDING);
    TSLT_NEED(text, error);
    text = (char *)memset(text, 0, TSLT_TEXT_PADDING) + TSLT_TEXT_PADDING;
    tslt_copy(text, lines->rest.data, kept);
    TSLT_TRY(lines->gunzip
                 ? tslt_inflater_read(lines->gunzip, text + kept, wanted, &given, error)
                 : tslt_source_read(lines->source, lines->taken, wanted, text + kept, error));
    lines->ended = lines->gunzip ? given < wanted : given == most;
    lines->taken += given;
    lines->rest = (tslt_string){text, kept + given};
    memset(text + lines->rest.size, '\n', 1 + TSLT_TEXT_PADDING);
    if (lines->ended && lines->rest.size && text[lines->rest.size - 1] != '\n')
        lines->rest.size++;
    return TSLT_OK;
}

/* A CR that comes last may be half of a CRLF. */
static size_t size_of_whole_lines(tslt_string text) {
    const char *end = text.size ? memrchr(text.data, '\n', text.size) : NULL;
    if (!end && text.size)
        end = memrchr(text.data, '\r', text.size - 1);
    return end ? (size_t)(end + 1 - text.data) : 0;
}

static tslt_status skip_byte_order_mark(tslt_string *text, tslt_error *error) {
    if (tslt_string_starts(*text, "\xFF\xFE") || tslt_string_starts(*text, "\xFE\xFF"))
        return tslt_fail_at(error, "bad_encoding", 0, "the text is UTF-16; save it as UTF-8");
    if (tslt_string_starts(*text, "\xEF\xBB\xBF"))
        *text = (tslt_string){text->data + 3, text->size - 3};
    return TSLT_OK;
}

static void split_rest(tslt_lines *lines, size_t whole) {
    lines->batch = (tslt_string){lines->rest.data, whole};
    lines->rest = (tslt_string){lines->rest.data + whole, lines->rest.size - whole};
}

/* Plain text is not copied, but for its first lines and its last, which need padding. */
static tslt_status refill_in_place(tslt_lines *lines, size_t size, bool *done, tslt_error *error) {
    const tslt_source *source = lines->source;
    uint64_t start = lines->taken - lines->rest.size, left = source->size - lines->taken;
    const char *in_place = (const char *)tslt_blob_of_source(source, start, 0).data;
    if (lines->gunzip || !in_place || start < TSLT_TEXT_PADDING ||
        tslt_min(size, left) < LEAST_IN_PLACE)
        return TSLT_OK;
    size = lines->rest.size + tslt_min(size, left - TSLT_TEXT_PADDING);
    /* Eviction takes whole huge pages, so it stops short of the batch that is being parsed. */
    uint64_t passed = lines->in_use - tslt_min(lines->in_use, 2 * TSLT_HUGE_PAGE);
    if (passed > lines->evicted)
        tslt_source_evict(source, lines->evicted, passed - lines->evicted);
    lines->evicted = passed;
    lines->in_use = start;
    TSLT_TRY(tslt_source_populate(source, start, size, error));
    tslt_string text = {in_place, size};
    size_t whole = size_of_whole_lines(text);
    if ((*done = whole)) {
        lines->rest = text;
        lines->taken = start + size;
        split_rest(lines, whole);
    }
    return TSLT_OK;
}

tslt_status tslt_lines_refill(tslt_lines *lines, size_t size, tslt_error *error) {
    bool done = false;
    TSLT_TRY(refill_in_place(lines, size, &done, error));
    if (done)
        return TSLT_OK;
    /* The batch before moves to the second place, and a long line then grows in new buffers. */
    tslt_scratch unused = lines->buffers[1];
    lines->buffers[1] = lines->buffers[0];
    lines->buffers[0] = unused;
    size_t whole = 0;
    for (void *outgrown = NULL; !whole && !lines->ended; size *= 2) {
        bool is_first = !lines->taken;
        if (lines->rest.size > tslt_min(MAX_LINE, lines->limit))
            return tslt_fail_limit(error, "a line is longer than %s",
                                   tslt_size_text(MAX_LINE).text);
        if (outgrown)
            lines->buffers[0] = (tslt_scratch){0};
        tslt_status status = read_more(lines, size, error);
        free(outgrown);
        TSLT_TRY(status);
        if (is_first)
            TSLT_TRY(skip_byte_order_mark(&lines->rest, error));
        whole = size_of_whole_lines(lines->rest);
        outgrown = lines->buffers[0].data;
    }
    split_rest(lines, whole);
    return TSLT_OK;
}

tslt_string tslt_take_line(tslt_string *batch) {
    const char *first = batch->data, *end = first;
    while (!tslt_is_line_end(*end))
        end++;
    size_t taken = (size_t)(end - first) + 1;
    taken += taken < batch->size && end[0] == '\r' && end[1] == '\n';
    *batch = (tslt_string){first + taken, batch->size - taken};
    while (tslt_is_blank(*first))
        first++;
    while (end > first && tslt_is_blank(end[-1]))
        end--;
    return (tslt_string){first, (size_t)(end - first)};
}

tslt_status tslt_lines_next(tslt_lines *lines, tslt_string *out, tslt_error *error) {
    for (*out = TSLT_LITERAL(""); !out->size; lines->number++) {
        if (!lines->batch.size && lines->taken > lines->limit)
            return tslt_fail_limit(error, "the header is longer than %s",
                                   tslt_size_text(lines->limit).text);
        if (!lines->batch.size)
            TSLT_TRY(tslt_lines_refill(lines, HEADER_BATCH + lines->taken / 16, error));
        if (!lines->batch.size)
            break;
        *out = tslt_take_line(&lines->batch);
    }
    return TSLT_OK;
}

tslt_string tslt_take_field(tslt_string *line, char comment) {
    size_t first = 0;
    while (first < line->size && tslt_is_blank(line->data[first]))
        first++;
    size_t end = first;
    while (end < line->size && !tslt_is_blank(line->data[end]) && line->data[end] != comment)
        end++;
    tslt_string field = {line->data + first, end - first};
    *line = (tslt_string){line->data + end, line->size - end};
    return field;
}

size_t tslt_count_fields(tslt_string line, char comment) {
    size_t count = 0;
    while (tslt_take_field(&line, comment).size)
        count++;
    return count;
}
