/* The values of one page, in each encoding. */
#ifndef TSLT_FORMATS_PARQUET_VALUES_H
#define TSLT_FORMATS_PARQUET_VALUES_H

#include "base/buffer.h"
#include "formats/parquet/integers.h"
#include "formats/parquet/page.h"

typedef enum tslt_parquet_encoding {
    TSLT_ENCODING_PLAIN = 0,
    TSLT_ENCODING_PLAIN_DICTIONARY = 2,
    TSLT_ENCODING_RLE,
    TSLT_ENCODING_BIT_PACKED,
    TSLT_ENCODING_DELTA_BINARY_PACKED,
    TSLT_ENCODING_DELTA_LENGTH_BYTE_ARRAY,
    TSLT_ENCODING_DELTA_BYTE_ARRAY,
    TSLT_ENCODING_RLE_DICTIONARY,
    TSLT_ENCODING_BYTE_STREAM_SPLIT,
    TSLT_ENCODING_ALP
} tslt_parquet_encoding;

/* The entries of a dictionary page, which must stay loaded. */
typedef struct tslt_parquet_dictionary {
    size_t count;
    const uint8_t *values;
    tslt_buffer starts; /* of byte arrays, each a uint32_t */
} tslt_parquet_dictionary;

/* Set `field`, and free `built` at the end. */
typedef struct tslt_page_values {
    const tslt_parquet_field *field;
    const tslt_page_header *header;
    const tslt_parquet_dictionary *dictionary;
    tslt_string bytes; /* what is left, except for split streams and plain booleans */
    uint64_t taken;    /* in those two */
    tslt_rle runs;
    tslt_delta lengths, prefixes; /* the first also for integers */
    tslt_buffer built;            /* the strings in hand, where they are not stored whole */
    size_t last_size;             /* of the last of those */
} tslt_page_values;

static inline bool tslt_page_uses_dictionary(const tslt_page_header *header) {
    return header->encoding == TSLT_ENCODING_PLAIN_DICTIONARY ||
           header->encoding == TSLT_ENCODING_RLE_DICTIONARY;
}

tslt_status tslt_parquet_fail_encoding(int64_t encoding, const char *what, tslt_error *error);

tslt_status tslt_parquet_dictionary_read(tslt_parquet_dictionary *dictionary,
                                         const tslt_parquet_field *field,
                                         const tslt_page_header *header, tslt_string bytes,
                                         tslt_error *error);

/* The header and the dictionary are borrowed. */
tslt_status tslt_page_values_start(tslt_page_values *values, const tslt_page_header *header,
                                   tslt_string bytes, const tslt_parquet_dictionary *dictionary,
                                   tslt_error *error);

/* Gives each value `width` bytes: the stored ones, or the lowest of an integer's. */
tslt_status tslt_page_values_take(tslt_page_values *values, size_t count, size_t width,
                                  uint8_t *out, tslt_error *error);

/* Takes from 1 to `*count` byte arrays of either kind, as `take_strings` of a table's reader. */
tslt_status tslt_page_values_strings(tslt_page_values *values, size_t *count, tslt_string *out,
                                     tslt_error *error);

tslt_status tslt_page_values_skip(tslt_page_values *values, uint64_t count, tslt_error *error);

/* Takes the bytes that a 32-bit size counts, as levels and runs of booleans have them. */
bool tslt_parquet_take_sized(tslt_string *bytes, tslt_string *out);

#endif
