/* Compressing a buffer. Its size must be known before it is written, and it may not fit in memory,
 * so it is compressed twice: once to count, and once as it is read. */
#include "base/bytes.h"
#include "base/context.h"
#include "base/limits.h"
#include "formats/arrow/compression.h"

#include <lz4frame.h>
#include <stdlib.h>
#include <zstd.h>

#define STEP (256 * TSLT_KIB)
/* What one step can give, with a block that the codec held back. */
#define OUTPUT_SIZE (4 * STEP)
#define ZSTD_LEVEL 1 /* as in Arrow C++ */

typedef struct job {
    tslt_codec codec;
    tslt_blob plain;
} job;

typedef struct packer {
    const job *input;
    LZ4F_cctx *lz4;
    ZSTD_CCtx *zstd;
    tslt_window window;
    uint64_t taken;
    bool has_ended;
    size_t start, end; /* of the output not yet handed on */
    uint8_t output[OUTPUT_SIZE];
} packer;

static void close_packer(void *cursor) {
    packer *at = cursor;
    LZ4F_freeCompressionContext(at->lz4);
    ZSTD_freeCCtx(at->zstd);
    tslt_window_close(&at->window);
    free(at);
}

/* Counts what a call has added to the output. There is room, so only memory can be lacking. */
static bool add_lz4(packer *at, size_t result) {
    at->end += LZ4F_isError(result) ? 0 : result;
    return !LZ4F_isError(result);
}

static bool start(packer *at) {
    uint64_t size = at->input->plain.size;
    tslt_store_u64(at->output, size);
    at->end = sizeof size;
    if (at->input->codec == TSLT_CODEC_LZ4)
        return !LZ4F_isError(LZ4F_createCompressionContext(&at->lz4, LZ4F_VERSION)) &&
               add_lz4(at, LZ4F_compressBegin(at->lz4, at->output + at->end, STEP, NULL));
    at->zstd = ZSTD_createCCtx();
    return at->zstd &&
           !ZSTD_isError(ZSTD_CCtx_setParameter(at->zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL)) &&
           !ZSTD_isError(ZSTD_CCtx_setPledgedSrcSize(at->zstd, size));
}

static tslt_status open_packer(const void *input, void **out, tslt_error *error) {
    packer *at = calloc(1, sizeof *at);
    TSLT_NEED(at, error);
    at->input = input;
    if (!start(at)) {
        close_packer(at);
        return tslt_fail_memory(error);
    }
    *out = at;
    return TSLT_OK;
}

static bool compress(packer *at, size_t size) {
    if (at->lz4)
        return add_lz4(at, LZ4F_compressUpdate(at->lz4, at->output, OUTPUT_SIZE, at->window.data,
                                               size, NULL)) &&
               (!at->has_ended || add_lz4(at, LZ4F_compressEnd(at->lz4, at->output + at->end,
                                                               OUTPUT_SIZE - at->end, NULL)));
    ZSTD_inBuffer in = {.src = at->window.data, .size = size};
    ZSTD_outBuffer out = {.dst = at->output, .size = OUTPUT_SIZE};
    size_t left =
        ZSTD_compressStream2(at->zstd, &out, &in, at->has_ended ? ZSTD_e_end : ZSTD_e_flush);
    at->end = out.pos;
    return !left;
}

/* Replaces the output. */
static tslt_status step(packer *at, tslt_error *error) {
    const tslt_blob *plain = &at->input->plain;
    if (at->has_ended)
        return tslt_fail_invalid(error, "size_mismatch", "the values changed while they were read");
    size_t size = tslt_min(plain->size - at->taken, STEP);
    TSLT_TRY(tslt_progress(at->taken, plain->size, error));
    TSLT_TRY(tslt_window_move(&at->window, plain, at->taken, size, error));
    at->taken += size;
    at->has_ended = at->taken == plain->size;
    at->start = at->end = 0;
    TSLT_NEED(compress(at, size), error);
    return TSLT_OK;
}

static tslt_status read_packed(void *cursor, size_t size, bool last, void *out, tslt_error *error) {
    (void)last;
    packer *at = cursor;
    for (size_t done = 0, count; done < size; done += count, at->start += count) {
        if (at->start == at->end)
            TSLT_TRY(step(at, error));
        count = tslt_min(size - done, at->end - at->start);
        memcpy((char *)out + done, at->output + at->start, count);
    }
    return TSLT_OK;
}

tslt_status tslt_pack_buffer(tslt_arena *arena, tslt_codec codec, tslt_blob plain, tslt_blob *out,
                             tslt_error *error) {
    static const tslt_decoder decoder = {
        .open = open_packer, .read = read_packed, .close = close_packer};
    *out = plain;
    if (!codec || !plain.size)
        return TSLT_OK;
    job *input = TSLT_NEW(arena, job);
    TSLT_NEED(input, error);
    *input = (job){.codec = codec, .plain = plain};
    void *cursor;
    TSLT_TRY(open_packer(input, &cursor, error));
    packer *at = cursor;
    uint64_t size = at->end;
    tslt_status status = TSLT_OK;
    for (; status == TSLT_OK && !at->has_ended; size += at->end)
        status = step(at, error);
    close_packer(at);
    TSLT_TRY(status);
    return tslt_blob_decoded(arena, &decoder, input, size, 1, out, error);
}
