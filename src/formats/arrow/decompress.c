#include "formats/arrow/compression.h"

#include "base/context.h"
#include "base/limits.h"

#include <lz4frame.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define PREFIX_SIZE 8
#define STORED_RAW UINT64_MAX
#define INPUT_STEP (2 * TSLT_MIB)
#define SPARE_SIZE 16384
/* One for each thread that may work through a column. */
#define PARKED_CURSORS 16

typedef struct frames {
    const struct codec_calls *codec;
    tslt_blob bytes;
    uint64_t declared;
} frames;

typedef struct cursor {
    const frames *input;
    void *context;
    tslt_window window;
    uint64_t window_start;
    ZSTD_inBuffer in; /* the window, and how much of it is used */
    uint64_t produced;
    bool in_frame;
} cursor;

typedef struct codec_calls {
    const char *name;
    uint64_t best_ratio; /* the most bytes that one stored byte can stand for */
    void *(*start)(void);
    /* Advances `at->in` and `out`, and sets `at->in_frame`. */
    tslt_status (*step)(cursor *at, ZSTD_outBuffer *out, tslt_error *error);
    void (*finish)(void *context);
} codec_calls;

static int64_t offset_of(const frames *input) {
    return (int64_t)input->bytes.offset - PREFIX_SIZE;
}

static tslt_status fail_damaged(const cursor *at, const char *reason, tslt_error *error) {
    return tslt_fail_at(error, "bad_compression", offset_of(at->input),
                        "the %s data is damaged: %s", at->input->codec->name, reason);
}

static void *start_lz4(void) {
    LZ4F_dctx *context = NULL;
    LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
    return context;
}

static tslt_status step_lz4(cursor *at, ZSTD_outBuffer *out, tslt_error *error) {
    size_t given = out->size - out->pos, taken = at->in.size - at->in.pos;
    size_t result = LZ4F_decompress(at->context, (char *)out->dst + out->pos, &given,
                                    (const char *)at->in.src + at->in.pos, &taken, NULL);
    if (LZ4F_isError(result))
        return strstr(LZ4F_getErrorName(result), "allocation")
                   ? tslt_fail_memory(error)
                   : fail_damaged(at, LZ4F_getErrorName(result), error);
    out->pos += given;
    at->in.pos += taken;
    at->in_frame = result != 0;
    return TSLT_OK;
}

static void finish_lz4(void *context) {
    LZ4F_freeDecompressionContext(context);
}

static void *start_zstd(void) {
    return ZSTD_createDCtx();
}

static tslt_status step_zstd(cursor *at, ZSTD_outBuffer *out, tslt_error *error) {
    size_t result = ZSTD_decompressStream(at->context, out, &at->in);
    if (ZSTD_isError(result))
        return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation
                   ? tslt_fail_memory(error)
                   : fail_damaged(at, ZSTD_getErrorName(result), error);
    at->in_frame = result != 0;
    return TSLT_OK;
}

static void finish_zstd(void *context) {
    ZSTD_freeDCtx(context);
}

static const codec_calls codecs[] = {
    [TSLT_CODEC_LZ4] = {"LZ4", 255, start_lz4, step_lz4, finish_lz4},
    [TSLT_CODEC_ZSTD] = {"Zstandard", 32768, start_zstd, step_zstd, finish_zstd},
};

static tslt_status open_cursor(const void *input, void **out, tslt_error *error) {
    cursor *at = calloc(1, sizeof *at);
    TSLT_NEED(at, error);
    at->input = input;
    at->context = at->input->codec->start();
    if (!at->context) {
        free(at);
        return tslt_fail_memory(error);
    }
    *out = at;
    return TSLT_OK;
}

static void close_cursor(void *owner) {
    cursor *at = owner;
    at->input->codec->finish(at->context);
    tslt_window_close(&at->window);
    free(at);
}

/* Fills `out`, unless the input ends first. */
static tslt_status decode(cursor *at, ZSTD_outBuffer *out, tslt_error *error) {
    const tslt_blob *bytes = &at->input->bytes;
    while (out->pos < out->size) {
        uint64_t used = at->window_start + at->in.pos;
        if (at->in.pos == at->in.size && used < bytes->size) {
            size_t size = tslt_min(bytes->size - used, INPUT_STEP);
            TSLT_TRY(tslt_window_move(&at->window, bytes, used, size, error));
            at->window_start = used;
            at->in = (ZSTD_inBuffer){at->window.data, size, 0};
        }
        if (used == bytes->size && !at->in_frame)
            break;
        size_t before = out->pos;
        TSLT_TRY(at->input->codec->step(at, out, error));
        at->produced += out->pos - before;
        if (used == bytes->size && out->pos == before && at->in_frame)
            return fail_damaged(at, "it stops inside a frame", error);
    }
    return TSLT_OK;
}

static tslt_status fail_size(const cursor *at, tslt_error *error) {
    uint64_t declared = at->input->declared;
    return tslt_fail_at(error, "size_mismatch", offset_of(at->input),
                        "the compressed buffer declares %" PRIu64 " bytes, and holds %s %" PRIu64,
                        declared, at->produced > declared ? "more than" : "only",
                        tslt_min(at->produced, declared));
}

/* Decodes the padding, if any, and the end of the frame with its checksum. */
static tslt_status check_end(cursor *at, tslt_error *error) {
    uint8_t spare[SPARE_SIZE];
    for (;;) {
        ZSTD_outBuffer out = {spare, sizeof spare, 0};
        TSLT_TRY(decode(at, &out, error));
        if (out.pos < out.size || at->produced > at->input->declared)
            return at->produced == at->input->declared ? TSLT_OK : fail_size(at, error);
        TSLT_TRY(tslt_progress(at->produced, at->input->declared, error));
    }
}

static tslt_status read_cursor(void *owner, size_t size, bool last, void *to, tslt_error *error) {
    ZSTD_outBuffer out = {to, size, 0};
    TSLT_TRY(decode(owner, &out, error));
    if (out.pos < size)
        return fail_size(owner, error);
    return last ? check_end(owner, error) : TSLT_OK;
}

static const tslt_decoder frame_decoder = {open_cursor, read_cursor, close_cursor};

static tslt_status decode_lazily(tslt_unpacker *unpacker, const frames *input, uint64_t wanted,
                                 tslt_blob *out, tslt_error *error) {
    /* Callers size their memory by the result, so a size that cannot be true stops here. */
    if (input->declared / input->codec->best_ratio > input->bytes.size)
        return tslt_fail_at(error, "size_mismatch", offset_of(input),
                            "the compressed buffer declares %" PRId64 " bytes, which %" PRIu64
                            " bytes of %s cannot hold",
                            (int64_t)input->declared, input->bytes.size, input->codec->name);
    if (!unpacker->cursors)
        unpacker->cursors = tslt_cursors_new(unpacker->arena, PARKED_CURSORS);
    input = tslt_arena_copy(unpacker->arena, input, sizeof *input);
    TSLT_NEED(unpacker->cursors && input, error);
    return tslt_blob_decoded_among(unpacker->arena, unpacker->cursors, &frame_decoder, input,
                                   tslt_min(wanted, input->declared), 1, out, error);
}

tslt_status tslt_unpack(tslt_unpacker *unpacker, tslt_codec codec, tslt_blob stored,
                        uint64_t wanted, tslt_blob *out, tslt_error *error) {
    if (codec != TSLT_CODEC_NONE && stored.size) {
        if (stored.size < PREFIX_SIZE)
            return tslt_fail_at(error, "bad_compression", stored.offset,
                                "the compressed buffer is too short to declare its size");
        uint64_t declared;
        TSLT_TRY(tslt_blob_read(&stored, 0, PREFIX_SIZE, &declared, error));
        stored = tslt_blob_slice(stored, PREFIX_SIZE, stored.size - PREFIX_SIZE);
        if (declared != STORED_RAW)
            return decode_lazily(unpacker, &(frames){&codecs[codec], stored, declared}, wanted, out,
                                 error);
    }
    *out = tslt_blob_slice(stored, 0, tslt_min(wanted, stored.size));
    return TSLT_OK;
}
