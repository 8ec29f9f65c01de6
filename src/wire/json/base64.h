/* Base64 with the standard alphabet. */
#ifndef TSLT_WIRE_JSON_BASE64_H
#define TSLT_WIRE_JSON_BASE64_H

#include "base/blob.h"
#include "base/bytes.h"

static inline uint64_t tslt_base64_encoded_size(uint64_t size) {
    return tslt_divide_up(size, 3) * 4;
}

/* Of digits without their padding. A count that leaves one over is not base64. */
static inline uint64_t tslt_base64_decoded_size(uint64_t digit_count) {
    return digit_count / 4 * 3 + digit_count % 4 * 3 / 4;
}

void tslt_base64_encode(const uint8_t *bytes, size_t size, uint8_t *out); /* it pads */
void tslt_base64_decode(const uint8_t *digits, size_t count, uint8_t *out);

/* How many bytes at the start of `text` are digits. */
size_t tslt_base64_span(const uint8_t *text, size_t size);

/* The same conversions, made as a blob is read. */
typedef struct tslt_base64_stream {
    tslt_producer producer;
    tslt_blob input;
} tslt_base64_stream;

tslt_blob tslt_base64_encoding(tslt_base64_stream *stream, tslt_blob bytes);
tslt_blob tslt_base64_decoding(tslt_base64_stream *stream, tslt_blob digits);

#endif
