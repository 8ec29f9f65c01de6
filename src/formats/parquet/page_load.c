#include "base/bytes.h"
#include "base/limits.h"
#include "base/memory.h"
#include "file/inflate.h"
#include "formats/parquet/page.h"

#include <isa-l/crc.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define HADOOP_PREFIX_SIZE 8
#define LARGE_PAGE (16 * TSLT_MIB)
#define FRONT_SIZE (48 * TSLT_KIB)
/* Zstandard gives nothing until it has a whole block, of up to 128 KiB. */
#define STORED_FRONT_SIZE (129 * TSLT_KIB)

/* Each fills exactly `size` bytes of the page's memory, or gives TSLT_ERROR_INVALID or
 * TSLT_ERROR_MEMORY. */
typedef tslt_status decompressor(tslt_page *page, tslt_string packed, size_t size);

static tslt_status valid_if(bool is_valid) {
    return is_valid ? TSLT_OK : TSLT_ERROR_INVALID;
}

static tslt_status unpack_snappy(tslt_page *page, tslt_string packed, size_t size) {
    size_t given = size;
    return valid_if(snappy_uncompress(packed.data, packed.size, (char *)page->memory, &given) ==
                        SNAPPY_OK &&
                    given == size);
}

static tslt_status inflate_page(tslt_page *page, tslt_string packed, size_t size, size_t *given) {
    tslt_inflater *inflater =
        tslt_inflater_new(tslt_blob_of_memory(packed.data, packed.size), TSLT_DEFLATE_GZIP);
    if (!inflater)
        return TSLT_ERROR_MEMORY;
    tslt_status status = tslt_inflater_read(inflater, page->memory, size, given, NULL);
    free(inflater);
    return status;
}

static tslt_status unpack_gzip(tslt_page *page, tslt_string packed, size_t size) {
    size_t given = 0;
    tslt_status status = inflate_page(page, packed, size + 1, &given);
    return tslt_is_content_fault(status) || status == TSLT_OK
               ? valid_if(status == TSLT_OK && given == size)
               : status;
}

static bool have_zstd(tslt_page *page) {
    if (!page->zstd)
        page->zstd = ZSTD_createDCtx();
    return page->zstd;
}

static tslt_status unpack_zstd(tslt_page *page, tslt_string packed, size_t size) {
    if (!have_zstd(page))
        return TSLT_ERROR_MEMORY;
    size_t given = ZSTD_decompressDCtx(page->zstd, page->memory, size, packed.data, packed.size);
    return ZSTD_getErrorCode(given) == ZSTD_error_memory_allocation ? TSLT_ERROR_MEMORY
                                                                    : valid_if(given == size);
}

static bool unpack_lz4_block(const char *packed, size_t packed_size, uint8_t *out, size_t size) {
    return LZ4_decompress_safe(packed, (char *)out, (int)packed_size, (int)size) == (int)size;
}

static tslt_status unpack_lz4_raw(tslt_page *page, tslt_string packed, size_t size) {
    return valid_if(unpack_lz4_block(packed.data, packed.size, page->memory, size));
}

/* Hadoop puts two big-endian sizes before each block. Other writers gave this codec one bare block.
 */
static tslt_status unpack_lz4_hadoop(tslt_page *page, tslt_string packed, size_t size) {
    size_t taken = 0, given = 0;
    while (packed.size - taken >= HADOOP_PREFIX_SIZE) {
        const char *block = packed.data + taken;
        size_t block_size = __builtin_bswap32(tslt_load_u32(block));
        size_t stored_size = __builtin_bswap32(tslt_load_u32(block + 4));
        if (block_size > size - given || stored_size > packed.size - taken - HADOOP_PREFIX_SIZE ||
            !unpack_lz4_block(block + HADOOP_PREFIX_SIZE, stored_size, page->memory + given,
                              block_size))
            break;
        taken += HADOOP_PREFIX_SIZE + stored_size;
        given += block_size;
    }
    return taken == packed.size && given == size ? TSLT_OK : unpack_lz4_raw(page, packed, size);
}

/* Each gives up to FRONT_SIZE bytes from the front of data that is cut short, and says how many. */
typedef size_t front_decompressor(tslt_page *page, tslt_string packed);

/* libsnappy takes only whole data. After the size come literals and copies, each with a tag. */
static size_t front_of_snappy(tslt_page *page, tslt_string packed) {
    const uint8_t *at = (const uint8_t *)packed.data, *end = at + packed.size;
    uint8_t *out = page->memory;
    size_t given = 0;
    while (at < end && *at++ >= 0x80)
        continue;
    while (given < FRONT_SIZE && end - at > 4) {
        unsigned tag = *at++, kind = tag & 3;
        size_t length = (tag >> 2) + 1;
        size_t operand_size = kind ? 1u << (kind - 1) : length > 60 ? length - 60 : 0;
        uint64_t operand = tslt_load_u32(at) & ((UINT64_C(1) << 8 * operand_size) - 1);
        at += operand_size;
        if (kind == 0) {
            length = tslt_min(operand_size ? operand + 1 : length,
                              tslt_min(FRONT_SIZE - given, (size_t)(end - at)));
            memcpy(out + given, at, length);
            at += length;
            given += length;
            continue;
        }
        uint64_t distance = kind == 1 ? operand | (tag >> 5) << 8 : operand;
        if (!distance || distance > given)
            return 0;
        length = tslt_min(kind == 1 ? 4 + (tag >> 2 & 7) : length, FRONT_SIZE - given);
        for (; length; length--, given++)
            out[given] = out[given - distance];
    }
    return given;
}

static size_t front_of_gzip(tslt_page *page, tslt_string packed) {
    size_t given = 0;
    return inflate_page(page, packed, FRONT_SIZE, &given) == TSLT_OK ? given : 0;
}

static size_t front_of_zstd(tslt_page *page, tslt_string packed) {
    ZSTD_inBuffer in = {.src = packed.data, .size = packed.size};
    ZSTD_outBuffer out = {.dst = page->memory, .size = FRONT_SIZE};
    if (!have_zstd(page))
        return 0;
    ZSTD_DCtx_reset(page->zstd, ZSTD_reset_session_only);
    return ZSTD_isError(ZSTD_decompressStream(page->zstd, &out, &in)) ? 0 : out.pos;
}

static size_t front_of_lz4(tslt_page *page, tslt_string packed) {
    int given = LZ4_decompress_safe_partial(packed.data, (char *)page->memory, (int)packed.size,
                                            FRONT_SIZE, FRONT_SIZE);
    return given < 0 ? 0 : (size_t)given;
}

/* By their numbers. */
static const struct codec {
    const char *name;
    decompressor *unpack;
    uint64_t best_ratio; /* the most bytes that one stored byte can stand for */
    front_decompressor *unpack_front;
} codecs[] = {
    {"no compression"},
    {"Snappy", unpack_snappy, 22, front_of_snappy},
    {"gzip", unpack_gzip, TSLT_GREATEST_DEFLATE_RATIO, front_of_gzip},
    {"LZO"},
    {"Brotli"},
    {"LZ4", unpack_lz4_hadoop, 255},
    {"Zstandard", unpack_zstd, 32768, front_of_zstd},
    {"LZ4", unpack_lz4_raw, 255, front_of_lz4},
};

tslt_status tslt_page_check_codec(int64_t codec, tslt_error *error) {
    if ((uint64_t)codec >= TSLT_COUNT(codecs))
        return tslt_fail_invalid(error, "unsupported", "the column has the unknown codec %" PRId64,
                                 codec);
    if (codec && !codecs[codec].unpack)
        return tslt_fail_unsupported(error,
                                     "the column is compressed with %s, which tenslate does not "
                                     "read; write it again with Snappy or Zstandard",
                                     codecs[codec].name);
    return TSLT_OK;
}

static tslt_status reserve(tslt_page *page, size_t size, tslt_error *error) {
    if (size < page->capacity)
        return TSLT_OK;
    if (size > LARGE_PAGE)
        TSLT_TRY(tslt_memory_admit(size, "a page", error));
    free(page->memory);
    /* The pages of a chunk differ a little in size. */
    size_t capacity = size + size / 8 + 1;
    page->memory = malloc(capacity);
    page->capacity = page->memory ? capacity : 0;
    TSLT_NEED(page->memory, error);
    return TSLT_OK;
}

static tslt_status decompress(tslt_page *page, const struct codec *codec,
                              const tslt_page_header *header, size_t size, tslt_error *error) {
    tslt_status status = valid_if(size / codec->best_ratio <= page->content.size);
    if (status == TSLT_OK) {
        TSLT_TRY(reserve(page, size, error));
        status = codec->unpack(page, page->content, size);
    }
    page->content = (tslt_string){(const char *)page->memory, size};
    if (status == TSLT_OK)
        return TSLT_OK;
    return status == TSLT_ERROR_MEMORY
               ? tslt_fail_memory(error)
               : tslt_fail_at(error, "bad_compression", header->offset,
                              "the page's %s data is damaged, or does not hold the %zu bytes "
                              "that it declares",
                              codec->name, size);
}

tslt_status tslt_page_load(tslt_page *page, const tslt_source *source, int64_t codec,
                           const tslt_page_header *header, tslt_error *error) {
    static const uint8_t nothing[1];
    tslt_blob body = tslt_blob_of_source(source, header->body, (uint64_t)header->stored_size);
    if (body.size)
        TSLT_TRY(tslt_window_move(&page->stored, &body, 0, body.size, error));
    const uint8_t *bytes = body.size ? page->stored.data : nothing;
    if (header->has_crc && crc32_gzip_refl(0, bytes, body.size) != (uint32_t)header->crc)
        return tslt_fail_at(error, "checksum", header->offset,
                            "the page is damaged: its CRC-32 checksum differs");
    size_t levels = (size_t)(header->level_sizes[0] + header->level_sizes[1]);
    size_t size = (size_t)header->size - levels;
    page->levels = (tslt_string){(const char *)bytes, levels};
    page->content = (tslt_string){(const char *)bytes + levels, body.size - levels};
    if (!size)
        page->content.size = 0;
    if (!codec || header->is_stored_raw || !size)
        return TSLT_OK;
    return decompress(page, &codecs[codec], header, size, error);
}

tslt_status tslt_page_load_front(tslt_page *page, const tslt_source *source, int64_t codec,
                                 const tslt_page_header *header, tslt_error *error) {
    bool is_version_2 = header->type == TSLT_PAGE_DATA_V2, is_packed = codec && !is_version_2;
    size_t levels = (size_t)(header->level_sizes[0] + header->level_sizes[1]);
    page->levels = page->content = (tslt_string){0};
    if (header->has_crc || source->expect || (uint64_t)header->size < 2 * FRONT_SIZE ||
        (is_packed && !codecs[codec].unpack_front))
        return TSLT_OK;
    tslt_blob body = tslt_blob_of_source(source, header->body, (uint64_t)header->stored_size);
    size_t size = tslt_min(body.size, is_version_2 ? levels
                                      : is_packed  ? STORED_FRONT_SIZE
                                                   : FRONT_SIZE);
    if (!size)
        return TSLT_OK;
    TSLT_TRY(tslt_window_move(&page->stored, &body, 0, size, error));
    tslt_string front = {(const char *)page->stored.data, size};
    if (is_packed) {
        TSLT_TRY(reserve(page, FRONT_SIZE, error));
        front = (tslt_string){(const char *)page->memory, codecs[codec].unpack_front(page, front)};
    }
    *(is_version_2 ? &page->levels : &page->content) = front;
    return TSLT_OK;
}

void tslt_page_close(tslt_page *page) {
    tslt_window_close(&page->stored);
    free(page->memory);
    ZSTD_freeDCtx(page->zstd);
    *page = (tslt_page){0};
}
