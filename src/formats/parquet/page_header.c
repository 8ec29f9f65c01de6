#include "base/bytes.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/parquet/page.h"

#include <stdlib.h>

/* Enough for a header whose statistics are numbers. */
#define LIKELY_HEADER_SIZE 256
#define MAX_HEADER_SIZE (16 * TSLT_MIB)
/* Early writers left the dictionary's header out of a chunk's size. */
#define CHUNK_SLACK 100

enum {
    PAGE_TYPE = 1,
    PAGE_SIZE_UNPACKED,
    PAGE_SIZE_STORED,
    PAGE_CRC,
    PAGE_DATA,
    PAGE_DICTIONARY = 7,
    PAGE_DATA_V2,
    V2_IS_COMPRESSED = 7,
    MOST_FIELDS = 7
};

tslt_status tslt_parquet_check_chunk(const tslt_parquet *parquet, const tslt_column *leaf,
                                     const tslt_parquet_chunk *chunk, tslt_error *error) {
    if (chunk->unread)
        return tslt_fail_unsupported(error, "the column %s, so tenslate does not read it",
                                     chunk->unread);
    if (chunk->type != ((const tslt_parquet_field *)leaf->own)->type || chunk->slots < 0)
        return tslt_fail_invalid(error, "bad_footer",
                                 "a column chunk does not have its field's type, or a count");
    if (!chunk->start || !tslt_range_fits(chunk->start, chunk->size, parquet->data_end))
        return tslt_fail_invalid(error, "buffer_range",
                                 "a column chunk of %" PRId64 " bytes at byte %" PRId64
                                 " lies outside the file's data",
                                 (int64_t)chunk->size, (int64_t)chunk->start);
    return tslt_page_check_codec(chunk->codec, error);
}

/* The header of one kind of page. Each has its integers under other numbers. */
static void parse_details(tslt_thrift *in, int kind, tslt_page_header *out) {
    int64_t *const data[MOST_FIELDS] = {[1] = &out->count,
                                        [2] = &out->encoding,
                                        [3] = &out->level_encodings[1],
                                        [4] = &out->level_encodings[0]};
    int64_t *const data_v2[MOST_FIELDS] = {[1] = &out->count,
                                           [4] = &out->encoding,
                                           [5] = &out->level_sizes[1],
                                           [6] = &out->level_sizes[0]};
    int64_t *const dictionary[MOST_FIELDS] = {[1] = &out->count, [2] = &out->encoding};
    int64_t *const *integers = kind == PAGE_DATA      ? data
                               : kind == PAGE_DATA_V2 ? data_v2
                                                      : dictionary;
    for (int id = 0; tslt_thrift_field(in, &id);)
        if ((unsigned)id < MOST_FIELDS && integers[id])
            *integers[id] = tslt_thrift_integer(in);
        else if (kind == PAGE_DATA_V2 && id == V2_IS_COMPRESSED)
            out->is_stored_raw = !tslt_thrift_bool(in);
        else
            tslt_thrift_skip(in);
}

static void parse_header(tslt_thrift *in, tslt_page_header *out) {
    int64_t *const integers[] = {[PAGE_TYPE] = &out->type,
                                 [PAGE_SIZE_UNPACKED] = &out->size,
                                 [PAGE_SIZE_STORED] = &out->stored_size,
                                 [PAGE_CRC] = &out->crc};
    int details = 0;
    for (int id = 0; tslt_thrift_field(in, &id);) {
        out->has_crc |= id == PAGE_CRC;
        if (id >= PAGE_TYPE && id <= PAGE_CRC)
            *integers[id] = tslt_thrift_integer(in);
        else if (!details && (id == PAGE_DATA || id == PAGE_DICTIONARY || id == PAGE_DATA_V2))
            parse_details(in, details = id, out);
        else
            tslt_thrift_skip(in);
    }
    int wanted = out->type == TSLT_PAGE_DATA         ? PAGE_DATA
                 : out->type == TSLT_PAGE_DICTIONARY ? PAGE_DICTIONARY
                 : out->type == TSLT_PAGE_DATA_V2    ? PAGE_DATA_V2
                                                     : details;
    if (!in->problem && (details != wanted || out->type < 0))
        in->problem = "its header is not that of its type";
}

/* `room` is what is left of the chunk. */
static tslt_status read_and_parse(const tslt_source *source, uint64_t offset, uint64_t room,
                                  tslt_page_header *out, tslt_error *error) {
    uint8_t likely[LIKELY_HEADER_SIZE];
    for (size_t wanted = sizeof likely;; wanted *= 16) {
        size_t size = tslt_min(wanted, room);
        uint8_t *bytes = size <= sizeof likely ? likely : malloc(size);
        TSLT_NEED(bytes, error);
        *out = (tslt_page_header){.offset = offset, .type = -1, .size = -1, .stored_size = -1};
        tslt_thrift in = tslt_thrift_start(bytes, size);
        tslt_status status = tslt_source_read(source, offset, size, bytes, error);
        if (status == TSLT_OK)
            parse_header(&in, out);
        out->body = offset + (uint64_t)(in.at - bytes);
        if (bytes != likely)
            free(bytes);
        if (status != TSLT_OK || !in.problem)
            return status;
        if (!in.is_cut_short || size == room)
            return tslt_fail_page(error, out, in.problem);
        if (wanted >= MAX_HEADER_SIZE)
            return tslt_fail_limit(error, "a page header is past the limit of 16 MiB");
    }
}

tslt_status tslt_page_read_header(const tslt_parquet *parquet, const tslt_parquet_chunk *chunk,
                                  uint64_t offset, uint64_t slots_left, tslt_page_header *out,
                                  tslt_error *error) {
    uint64_t end = chunk->start + chunk->size;
    if (offset >= end)
        return tslt_fail_at(error, "bad_length", chunk->start,
                            "the pages hold %" PRIu64 " fewer values than the %" PRId64
                            " that the footer declares",
                            slots_left, chunk->slots);
    end = tslt_min(end + CHUNK_SLACK, parquet->data_end);
    TSLT_TRY(read_and_parse(parquet->source, offset, end - offset, out, error));
    /* Up to pyarrow 2, compressed pages were marked as not compressed. */
    if (tslt_string_starts(parquet->writer, "parquet-cpp version"))
        out->is_stored_raw = false;
    if (!tslt_range_fits(out->body, (uint64_t)out->stored_size, end))
        return tslt_fail_page(error, out, "it reaches past its column chunk");
    if ((uint64_t)out->size > INT32_MAX || out->stored_size > INT32_MAX ||
        (uint64_t)out->count > INT32_MAX ||
        !tslt_range_fits((uint64_t)out->level_sizes[0], (uint64_t)out->level_sizes[1],
                         tslt_min((uint64_t)out->size, (uint64_t)out->stored_size)))
        return tslt_fail_page(error, out, "its sizes are impossible");
    if (out->is_stored_raw && out->size != out->stored_size)
        return tslt_fail_page(error, out, "it is not compressed, and yet has two sizes");
    if (out->type == TSLT_PAGE_DICTIONARY && offset != chunk->start)
        return tslt_fail_page(error, out, "a dictionary must be the first page of its chunk");
    if (tslt_page_has_slots(out) && (uint64_t)out->count > slots_left)
        return tslt_fail_at(error, "bad_length", offset,
                            "the pages hold more values than the %" PRId64
                            " that the footer declares",
                            chunk->slots);
    return TSLT_OK;
}
