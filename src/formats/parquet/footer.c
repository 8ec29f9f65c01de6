/* FileMetaData: the schema, the row groups and the keys. */
#include "base/context.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/parquet/parquet.h"

#include <stdlib.h>

#define MAGIC_SIZE 4
#define TAIL_SIZE 8
#define ARROW_SCHEMA_KEY "ARROW:schema"
/* No column chunk is described in fewer bytes. */
#define SMALLEST_CHUNK 8

enum {
    FILE_SCHEMA = 2,
    FILE_ROWS = 3,
    FILE_ROW_GROUPS = 4,
    FILE_KEYS = 5,
    FILE_WRITER = 6,
    GROUP_COLUMNS = 1,
    GROUP_ROWS = 3,
    CHUNK_FILE = 1,
    CHUNK_METADATA = 3,
    CHUNK_CRYPTO = 8,
    COLUMN_TYPE = 1,
    COLUMN_CODEC = 4,
    COLUMN_SLOTS = 5,
    COLUMN_STORED_SIZE = 7,
    COLUMN_DATA_OFFSET = 9,
    COLUMN_DICTIONARY_OFFSET = 11,
    COLUMN_STATISTICS = 12,
    STATISTICS_NULL_COUNT = 3,
    PAIR_KEY = 1,
    PAIR_VALUE = 2
};

typedef struct reader {
    tslt_file *file;
    tslt_parquet *parquet;
    tslt_thrift in;
} reader;

static tslt_status fail_footer(const reader *from, const char *problem, tslt_error *error) {
    return tslt_fail_at(error, "bad_footer", from->parquet->data_end, "the footer is damaged: %s",
                        from->in.problem ? from->in.problem : problem);
}

static int64_t read_null_count(tslt_thrift *in) {
    int64_t count = 0;
    for (int id = 0; tslt_thrift_field(in, &id);)
        if (id == STATISTICS_NULL_COUNT)
            count = tslt_thrift_integer(in);
        else
            tslt_thrift_skip(in);
    return count;
}

static void read_column_metadata(tslt_thrift *in, tslt_parquet_chunk *out) {
    uint64_t dictionary = 0;
    for (int id = 0; tslt_thrift_field(in, &id);)
        if (id == COLUMN_TYPE)
            out->type = tslt_thrift_integer(in);
        else if (id == COLUMN_CODEC)
            out->codec = tslt_thrift_integer(in);
        else if (id == COLUMN_SLOTS)
            out->slots = tslt_thrift_integer(in);
        else if (id == COLUMN_STORED_SIZE)
            out->size = (uint64_t)tslt_thrift_integer(in);
        else if (id == COLUMN_DATA_OFFSET)
            out->start = (uint64_t)tslt_thrift_integer(in);
        else if (id == COLUMN_DICTIONARY_OFFSET)
            dictionary = (uint64_t)tslt_thrift_integer(in);
        else if (id == COLUMN_STATISTICS)
            out->null_count = read_null_count(in);
        else
            tslt_thrift_skip(in);
    /* Some writers give 0 for a page that is not there. */
    if (dictionary && (dictionary < out->start || !out->start))
        out->start = dictionary;
}

static void read_chunk(tslt_thrift *in, tslt_parquet_chunk *out) {
    out->type = -1;
    for (int id = 0; tslt_thrift_field(in, &id);)
        if (id == CHUNK_METADATA) {
            read_column_metadata(in, out);
        } else if (id == CHUNK_FILE) {
            if (tslt_thrift_bytes(in).size)
                out->unread = "lies in another file";
        } else {
            out->unread = id == CHUNK_CRYPTO ? "is encrypted" : out->unread;
            tslt_thrift_skip(in);
        }
}

static tslt_status read_chunks(reader *from, tslt_parquet_chunk **out, tslt_error *error) {
    tslt_thrift *in = &from->in;
    size_t count = tslt_thrift_structs(in);
    if (count != from->parquet->leaves.count || count > (size_t)(in->end - in->at) / SMALLEST_CHUNK)
        return fail_footer(from, "a row group does not have the schema's columns", error);
    *out = TSLT_NEW_ARRAY(from->file->arena, tslt_parquet_chunk, count);
    TSLT_NEED(*out, error);
    const uint8_t *start = in->at;
    for (size_t i = 0; i < count; i++) {
        tslt_thrift_item(in);
        read_chunk(in, &(*out)[i]);
    }
    return (size_t)(in->at - start) < count * SMALLEST_CHUNK
               ? fail_footer(from, "a column chunk is not described", error)
               : TSLT_OK;
}

static tslt_status read_row_groups(reader *from, tslt_error *error) {
    tslt_thrift *in = &from->in;
    tslt_parquet *parquet = from->parquet;
    for (size_t count = tslt_thrift_structs(in), i = 0; i < count; i++) {
        tslt_parquet_chunk *chunks = NULL;
        int64_t rows = -1;
        TSLT_TRY(tslt_progress(i, count, error));
        tslt_thrift_item(in);
        for (int id = 0; tslt_thrift_field(in, &id);)
            if (id == GROUP_COLUMNS)
                TSLT_TRY(read_chunks(from, &chunks, error));
            else if (id == GROUP_ROWS)
                rows = tslt_thrift_integer(in);
            else
                tslt_thrift_skip(in);
        if (in->problem || !chunks || rows < 0)
            return fail_footer(from, "a row group lacks its columns or its rows", error);
        TSLT_NEED(TSLT_PUSH(from->file->arena, parquet->groups, chunks), error);
        TSLT_TRY(tslt_table_add_group(from->file->arena, &parquet->table, rows, error));
    }
    return TSLT_OK;
}

static tslt_status keep_text(reader *from, tslt_string text, tslt_string *out, tslt_error *error) {
    *out = tslt_arena_string(from->file->arena, text);
    TSLT_NEED(out->data, error);
    return TSLT_OK;
}

static tslt_status read_keys(reader *from, tslt_error *error) {
    tslt_thrift *in = &from->in;
    for (size_t count = tslt_thrift_structs(in); count; count--) {
        tslt_pair pair = {.value = TSLT_LITERAL("")};
        tslt_thrift_item(in);
        for (int id = 0; tslt_thrift_field(in, &id);)
            if (id == PAIR_KEY || id == PAIR_VALUE)
                *(id == PAIR_KEY ? &pair.key : &pair.value) = tslt_thrift_bytes(in);
            else
                tslt_thrift_skip(in);
        if (!pair.key.data || in->problem)
            return fail_footer(from, "a value has no key", error);
        TSLT_TRY(tslt_string_is(pair.key, ARROW_SCHEMA_KEY)
                     ? keep_text(from, pair.value, &from->parquet->arrow_schema, error)
                     : tslt_file_set_metadata(from->file, pair, error));
    }
    return TSLT_OK;
}

static tslt_status read_fields(reader *from, tslt_error *error) {
    tslt_thrift *in = &from->in;
    tslt_parquet *parquet = from->parquet;
    for (int id = 0; tslt_thrift_field(in, &id);)
        if (id == FILE_SCHEMA && !parquet->table.columns)
            TSLT_TRY(tslt_parquet_read_schema(from->file->arena, in, parquet, error));
        else if (id == FILE_ROWS)
            parquet->declared_rows = tslt_thrift_integer(in);
        else if (id == FILE_ROW_GROUPS && parquet->table.columns)
            TSLT_TRY(read_row_groups(from, error));
        else if (id == FILE_SCHEMA || id == FILE_ROW_GROUPS)
            return fail_footer(from, "one schema must come before the row groups", error);
        else if (id == FILE_KEYS)
            TSLT_TRY(read_keys(from, error));
        else if (id == FILE_WRITER)
            TSLT_TRY(keep_text(from, tslt_thrift_bytes(in), &parquet->writer, error));
        else
            tslt_thrift_skip(in);
    return in->problem || !parquet->table.columns ? fail_footer(from, "it has no schema", error)
                                                  : TSLT_OK;
}

static tslt_status find_footer(const tslt_source *source, uint64_t *size, tslt_error *error) {
    char tail[TAIL_SIZE] = {0};
    if (source->size >= MAGIC_SIZE + TAIL_SIZE)
        TSLT_TRY(tslt_source_read(source, source->size - TAIL_SIZE, TAIL_SIZE, tail, error));
    tslt_string magic = {tail + TAIL_SIZE - MAGIC_SIZE, MAGIC_SIZE};
    if (tslt_string_is(magic, "PARE"))
        return tslt_fail_unsupported(error, "the file is encrypted, and tenslate does not decrypt");
    if (!tslt_string_is(magic, "PAR1"))
        return tslt_fail_at(
            error, "truncated", source->size,
            "the file has no footer: it is truncated, or its writer was not closed");
    *size = tslt_load_u32(tail);
    if (*size > source->size - MAGIC_SIZE - TAIL_SIZE)
        return tslt_fail_at(error, "bad_footer", source->size - TAIL_SIZE,
                            "a footer of %" PRIu64 " bytes does not fit in the file", *size);
    if (*size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_limit(error, "the footer is past the limit of %" PRIu64 " bytes",
                               TSLT_MAX_HEADER_SIZE);
    return TSLT_OK;
}

/* Chunks that overlap would let a small file cost any amount of work. */
static tslt_status check_total(const reader *from, tslt_error *error) {
    const tslt_parquet *parquet = from->parquet;
    uint64_t total = 0;
    for (size_t group = 0; group < parquet->groups.count; group++)
        for (size_t leaf = 0; leaf < parquet->leaves.count; leaf++) {
            const tslt_parquet_chunk *chunk = &parquet->groups.items[group][leaf];
            if (!chunk->unread && tslt_range_fits(chunk->start, chunk->size, parquet->data_end))
                total += chunk->size;
            if (total > parquet->data_end)
                return fail_footer(from, "its column chunks overlap", error);
        }
    return TSLT_OK;
}

tslt_status tslt_parquet_read_footer(tslt_file *file, tslt_parquet *parquet, tslt_error *error) {
    uint64_t size;
    TSLT_TRY(find_footer(file->source, &size, error));
    parquet->data_end = file->source->size - TAIL_SIZE - size;
    uint8_t *bytes = malloc(size + 1);
    TSLT_NEED(bytes, error);
    reader from = {.file = file, .parquet = parquet, .in = tslt_thrift_start(bytes, size)};
    tslt_status status = tslt_source_read(file->source, parquet->data_end, size, bytes, error);
    if (status == TSLT_OK)
        status = read_fields(&from, error);
    free(bytes);
    TSLT_TRY(status);
    return check_total(&from, error);
}
