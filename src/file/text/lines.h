/* The lines of a text file, plain or gzipped. They end in LF, CRLF or CR, and a BOM is skipped. */
#ifndef TSLT_FILE_TEXT_LINES_H
#define TSLT_FILE_TEXT_LINES_H

#include "base/text.h"
#include "file/inflate.h"
#include "file/text/gzip.h"
#include "tensor/sparse/kernels.h"

/* This many readable bytes lie before and after any text given here. */
#define TSLT_TEXT_PADDING 128
/* How far a probe looks for the first line that is no comment. */
#define TSLT_TEXT_PROBE_SIZE 65536

typedef struct tslt_lines {
    const tslt_source *source;
    tslt_inflater *gunzip;
    uint64_t limit;           /* of the bytes that tslt_lines_next may go through */
    uint64_t number;          /* of the line that it gave last */
    tslt_string batch;        /* whole lines that it has not given yet */
    tslt_string rest;         /* the start of the line after those */
    uint64_t taken;           /* bytes of text so far */
    uint64_t evicted, in_use; /* of a mapping: what has been let go, and where `batch` starts */
    bool ended;
    tslt_scratch buffers[2];
} tslt_lines;

/* Calls `read` with the file's lines. */
tslt_status tslt_lines_read(const tslt_source *source,
                            tslt_status (*read)(void *user, tslt_lines *lines, tslt_error *error),
                            void *user, tslt_error *error);

/* The next line that is not blank, without blanks around it; empty at the end. */
tslt_status tslt_lines_next(tslt_lines *lines, tslt_string *out, tslt_error *error);

/* Replaces `batch` with about `size` bytes of lines, each with its ending, or none at the end. The
 * batch before stays valid until the next call. */
tslt_status tslt_lines_refill(tslt_lines *lines, size_t size, tslt_error *error);

/* Spares a probe the work on most binary files, which start with a control character. */
static inline bool tslt_may_be_text(const tslt_source *source) {
    uint8_t first = (uint8_t)source->head.data[0];
    return first >= 0x1f /* gzip */ || (first >= '\t' && first <= '\r');
}

static inline bool tslt_is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

static inline bool tslt_is_line_end(char byte) {
    return byte == '\n' || byte == '\r';
}

/* Takes the first line off a batch that is not empty, and trims it. */
tslt_string tslt_take_line(tslt_string *batch);

/* Takes the first field off a line. It is empty at the line's end, or where a comment begins. */
tslt_string tslt_take_field(tslt_string *line, char comment);
size_t tslt_count_fields(tslt_string line, char comment);

#define tslt_fail_on_line(error, code, line, format, ...)                                          \
    tslt_fail_invalid(error, code, "line %" PRIu64 ": " format, (uint64_t)(line), ##__VA_ARGS__)

#endif
