#include "file/text/gzip.h"

#include "base/limits.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <zlib.h>

#define INPUT_SIZE (64 * TSLT_KIB)

struct tslt_gunzip {
    const tslt_source *source;
    uint64_t consumed;
    struct inflate_state state;
    uint8_t input[INPUT_SIZE];
};

bool tslt_gzip_has_magic(const tslt_source *source) {
    return source->size >= 2 && source->data[0] == 0x1f && source->data[1] == 0x8b;
}

tslt_gunzip *tslt_gunzip_new(const tslt_source *source) {
    tslt_gunzip *stream = malloc(sizeof *stream);
    if (stream) {
        stream->source = source;
        stream->consumed = 0;
        isal_inflate_init(&stream->state);
        stream->state.crc_flag = ISAL_GZIP;
    }
    return stream;
}

/* Reads on from the first unused byte, so that no member's header is cut in two. */
static tslt_status refill(tslt_gunzip *stream, tslt_error *error) {
    struct inflate_state *state = &stream->state;
    uint64_t start = stream->consumed - state->avail_in;
    state->next_in = stream->input;
    state->avail_in = (uint32_t)tslt_min(stream->source->size - start, INPUT_SIZE);
    stream->consumed = start + state->avail_in;
    return tslt_source_read(stream->source, start, state->avail_in, stream->input, error);
}

/* Members may follow one another, as bgzip writes them, and zeros may pad the file. */
static tslt_status find_member(tslt_gunzip *stream, tslt_error *error) {
    struct inflate_state *state = &stream->state;
    for (;; state->next_in++, state->avail_in--) {
        if (state->avail_in < INPUT_SIZE / 16 && stream->consumed < stream->source->size)
            TSLT_TRY(refill(stream, error));
        if (!state->avail_in)
            return TSLT_OK;
        if (*state->next_in) {
            isal_inflate_reset(state);
            return TSLT_OK;
        }
    }
}

tslt_status tslt_gunzip_read(tslt_gunzip *stream, void *out, size_t size, size_t *given,
                             tslt_error *error) {
    struct inflate_state *state = &stream->state;
    state->next_out = out;
    state->avail_out = (uint32_t)size;
    while (state->avail_out && state->block_state != ISAL_BLOCK_FINISH) {
        if (!state->avail_in)
            TSLT_TRY(refill(stream, error));
        uint32_t had_in = state->avail_in, had_out = state->avail_out;
        int result = isal_inflate(state);
        uint64_t offset = stream->consumed - state->avail_in;
        if (result == ISAL_INCORRECT_CHECKSUM)
            return tslt_fail_at(error, "checksum", offset,
                                "the gzip data is damaged: its CRC-32 checksum differs");
        if (result < 0)
            return tslt_fail_at(error, "bad_compression", offset, "the gzip data is damaged");
        if (state->block_state == ISAL_BLOCK_FINISH)
            TSLT_TRY(find_member(stream, error));
        else if (state->avail_in == had_in && state->avail_out == had_out)
            return tslt_fail_at(error, "truncated", offset, "the gzip data is truncated");
    }
    *given = size - state->avail_out;
    return TSLT_OK;
}

tslt_status tslt_gzip_begin(tslt_sink *sink, tslt_error *error) {
    /* Deflated, with no name and no time, on Unix. */
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3};
    return tslt_sink_write(sink, header, sizeof header, error);
}

typedef struct deflater {
    struct isal_zstream stream;
    uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
} deflater;

tslt_status tslt_gzip_part(tslt_string text, tslt_buffer *out, tslt_gzip_sum *sum,
                           tslt_error *error) {
    size_t room = text.size + text.size / 64 + 1024;
    out->size = 0;
    char *packed = tslt_buffer_reserve(out, room);
    deflater *work = packed ? malloc(sizeof *work) : NULL;
    TSLT_NEED(work, error);
    struct isal_zstream *stream = &work->stream;
    isal_deflate_stateless_init(stream);
    stream->level = 1;
    stream->level_buf = work->tables;
    stream->level_buf_size = sizeof work->tables;
    /* This ends the part on a byte, without ending the stream. */
    stream->flush = FULL_FLUSH;
    stream->next_in = (uint8_t *)text.data;
    stream->avail_in = (uint32_t)text.size;
    stream->next_out = (uint8_t *)packed;
    stream->avail_out = (uint32_t)room;
    int result = isal_deflate_stateless(stream);
    out->size = stream->total_out;
    free(work);
    *sum = (tslt_gzip_sum){crc32_gzip_refl(0, (const uint8_t *)text.data, text.size), text.size};
    return result == COMP_OK ? TSLT_OK : tslt_fail_limit(error, "the text could not be deflated");
}

void tslt_gzip_add(tslt_gzip_sum *whole, tslt_gzip_sum part) {
    whole->crc = (uint32_t)crc32_combine(whole->crc, part.crc, (z_off_t)part.size);
    whole->size += part.size;
}

tslt_status tslt_gzip_end(tslt_sink *sink, tslt_gzip_sum whole, tslt_error *error) {
    uint8_t trailer[10] = {3, 0}; /* an empty last block */
    tslt_store_u32(trailer + 2, whole.crc);
    tslt_store_u32(trailer + 6, (uint32_t)whole.size);
    return tslt_sink_write(sink, trailer, sizeof trailer, error);
}
