/* Digits are mapped by arithmetic and not by tables, so that the compiler vectorises the loops. */
#include "wire/json/base64.h"

#include "base/cpu.h"

/* Groups of three bytes or four digits that a stream converts at a time. */
#define PIECE_GROUPS ((size_t)16384)
#define BATCH_GROUPS 1024
#define SPAN_BLOCK 64

TSLT_INLINE uint8_t when(bool condition, uint8_t amount) {
    return (uint8_t)-condition & amount;
}

TSLT_INLINE uint8_t digit_of(uint8_t value) {
    return (uint8_t)(value + 'A' + when(value > 25, 6) - when(value > 51, 75) -
                     when(value > 61, 15) + when(value > 62, 3));
}

TSLT_INLINE uint8_t value_of(uint8_t digit) {
    return (uint8_t)(digit + 19 - when(digit >= '/', 3) - when(digit >= '0', 12) -
                     when(digit >= 'A', 69) - when(digit >= 'a', 6));
}

TSLT_INLINE bool is_digit(uint8_t c) {
    return ((uint8_t)((c | 0x20) - 'a') < 26) | ((uint8_t)(c - '/') < 11) | (c == '+');
}

/* Each step has a loop of its own, as only the one that moves three bytes cannot be vectorised. */
TSLT_INLINE void encode_groups_body(const uint8_t *restrict in, size_t count,
                                    uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        memcpy(out + 4 * i, in + 3 * i, 3);
    for (size_t i = 0; i < count; i++) {
        uint32_t bytes = tslt_load_u32(out + 4 * i);
        tslt_store_u32(out + 4 * i, (bytes >> 2 & 0x3F) | (bytes & 0x03) << 12 |
                                        (bytes >> 4 & 0x0F00) | (bytes & 0x0F00) << 10 |
                                        (bytes >> 6 & 0x030000) | (bytes & 0x3F0000) << 8);
    }
    for (size_t i = 0; i < 4 * count; i++)
        out[i] = digit_of(out[i]);
}

TSLT_INLINE void decode_groups_body(const uint8_t *restrict in, size_t count,
                                    uint8_t *restrict out) {
    uint32_t groups[BATCH_GROUPS];
    for (size_t done = 0; done < count; done += BATCH_GROUPS) {
        size_t batch = tslt_min(count - done, BATCH_GROUPS);
        for (size_t i = 0; i < 4 * batch; i++)
            ((uint8_t *)groups)[i] = value_of(in[4 * done + i]);
        for (size_t i = 0; i < batch; i++) {
            uint32_t values = groups[i];
            groups[i] = (values & 0x3F) << 2 | (values >> 12 & 0x03) | (values & 0x0F00) << 4 |
                        (values >> 10 & 0x0F00) | (values & 0x030000) << 6 | values >> 24 << 16;
        }
        for (size_t i = 0; i < batch; i++)
            memcpy(out + 3 * (done + i), &groups[i], 3);
    }
}

TSLT_INLINE size_t span_body(const uint8_t *text, size_t size) {
    size_t count = 0;
    for (; size - count >= SPAN_BLOCK; count += SPAN_BLOCK) {
        uint8_t others = 0;
        for (size_t i = 0; i < SPAN_BLOCK; i++)
            others |= !is_digit(text[count + i]);
        if (others)
            break;
    }
    while (count < size && is_digit(text[count]))
        count++;
    return count;
}

TSLT_VOID_KERNEL(encode_groups, (const uint8_t *in, size_t count, uint8_t *out), (in, count, out))
TSLT_VOID_KERNEL(decode_groups, (const uint8_t *in, size_t count, uint8_t *out), (in, count, out))
TSLT_KERNEL(size_t, span, (const uint8_t *text, size_t size), (text, size))

void tslt_base64_encode(const uint8_t *bytes, size_t size, uint8_t *out) {
    size_t groups = size / 3, rest = size % 3;
    encode_groups(bytes, groups, out);
    if (rest) {
        uint8_t last[3] = {0};
        memcpy(last, bytes + 3 * groups, rest);
        encode_groups_body(last, 1, out + 4 * groups);
        memset(out + 4 * groups + rest + 1, '=', 3 - rest);
    }
}

void tslt_base64_decode(const uint8_t *digits, size_t count, uint8_t *out) {
    size_t groups = count / 4, rest = count % 4;
    decode_groups(digits, groups, out);
    if (rest) {
        uint8_t last[4] = {'A', 'A', 'A', 'A'}, bytes[3];
        memcpy(last, digits + 4 * groups, rest);
        decode_groups_body(last, 1, bytes);
        memcpy(out + 3 * groups, bytes, rest - 1);
    }
}

size_t tslt_base64_span(const uint8_t *text, size_t size) {
    return span(text, size);
}

static tslt_status read_stream(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    const tslt_blob *input = &((const tslt_base64_stream *)self)->input;
    bool encodes = self->grain == 4;
    size_t out_group = self->grain, in_group = encodes ? 3 : 4;
    uint8_t piece[4 * PIECE_GROUPS];
    for (size_t done = 0; done < size; done += PIECE_GROUPS * out_group) {
        size_t groups = tslt_min(tslt_divide_up(size - done, out_group), PIECE_GROUPS);
        uint64_t start = (offset + done) / out_group * in_group;
        size_t taken = tslt_min(groups * in_group, input->size - start);
        TSLT_TRY(tslt_blob_read(input, start, taken, piece, error));
        (encodes ? tslt_base64_encode : tslt_base64_decode)(piece, taken, (uint8_t *)out + done);
    }
    return TSLT_OK;
}

static tslt_blob start_stream(tslt_base64_stream *stream, tslt_blob input, uint64_t size,
                              unsigned grain) {
    *stream = (tslt_base64_stream){{.read = read_stream,
                                    .size = size,
                                    .grain = grain,
                                    .sequential = tslt_blob_is_sequential(&input)},
                                   input};
    return tslt_blob_of_producer(&stream->producer);
}

tslt_blob tslt_base64_encoding(tslt_base64_stream *stream, tslt_blob bytes) {
    return start_stream(stream, bytes, tslt_base64_encoded_size(bytes.size), 4);
}

tslt_blob tslt_base64_decoding(tslt_base64_stream *stream, tslt_blob digits) {
    return start_stream(stream, digits, tslt_base64_decoded_size(digits.size), 3);
}
