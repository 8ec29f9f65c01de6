/* gzip: recognised, and written in parts that threads compress side by side. */
#ifndef TSLT_FILE_TEXT_GZIP_H
#define TSLT_FILE_TEXT_GZIP_H

#include "base/sink.h"

bool tslt_gzip_has_magic(const tslt_source *source);

/* What a run of text adds up to. A zeroed one is empty. */
typedef struct tslt_gzip_sum {
    uint32_t crc;
    uint64_t size;
} tslt_gzip_sum;

/* A file is tslt_gzip_begin, any number of parts, each added to the sum, and tslt_gzip_end. */
tslt_status tslt_gzip_begin(tslt_sink *sink, tslt_error *error);
/* Replaces what `out` holds. */
tslt_status tslt_gzip_part(tslt_string text, tslt_buffer *out, tslt_gzip_sum *sum,
                           tslt_error *error);
void tslt_gzip_add(tslt_gzip_sum *whole, tslt_gzip_sum part);
tslt_status tslt_gzip_end(tslt_sink *sink, tslt_gzip_sum whole, tslt_error *error);

#endif
