/* gzip: read as a stream, and written in parts that threads compress side by side. */
#ifndef TSLT_FILE_TEXT_GZIP_H
#define TSLT_FILE_TEXT_GZIP_H

#include "base/sink.h"

#define TSLT_GREATEST_GZIP_RATIO 1032

bool tslt_gzip_has_magic(const tslt_source *source);

typedef struct tslt_gunzip tslt_gunzip;

/* NULL if memory runs out. It is freed with free(). */
tslt_gunzip *tslt_gunzip_new(const tslt_source *source);

/* Gives fewer than `size` bytes, which must be under 4 GiB, only at the end of the last member. */
tslt_status tslt_gunzip_read(tslt_gunzip *stream, void *out, size_t size, size_t *given,
                             tslt_error *error);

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
