/* Inflating a blob from its front. */
#ifndef TSLT_FILE_INFLATE_H
#define TSLT_FILE_INFLATE_H

#include "base/blob.h"

/* The most bytes that one deflated byte can stand for. */
#define TSLT_GREATEST_DEFLATE_RATIO 1032

typedef enum tslt_deflate_form {
    TSLT_DEFLATE_RAW, /* as in a zip archive */
    TSLT_DEFLATE_GZIP /* any number of members, whose checksums are tested */
} tslt_deflate_form;

typedef struct tslt_inflater tslt_inflater;

/* NULL if memory runs out. It is freed with free(). */
tslt_inflater *tslt_inflater_new(tslt_blob packed, tslt_deflate_form form);

/* Gives fewer than `size` bytes only at the end. */
tslt_status tslt_inflater_read(tslt_inflater *inflater, void *out, size_t size, size_t *given,
                               tslt_error *error);

/* The CRC-32 of a raw stream that has ended. */
uint32_t tslt_inflater_crc(const tslt_inflater *inflater);

#endif
