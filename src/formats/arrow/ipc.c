/* Finding the schema and the batches of an IPC file or stream, and verifying their buffers. */
#include "formats/arrow/ipc.h"

#include "base/chunks.h"
#include "base/context.h"
#include "base/limits.h"
#include "base/text.h"
#include "file/extras.h"
#include "file/table/compare.h"
#include "file/table/parts.h"
#include "formats/arrow/column_write.h"
#include "formats/arrow/json.h"

#include <stdio.h>

#define FEATHER_1_MAGIC "FEA1"
#define OLD_CODEC_KEY "ARROW:experimental_compression"
#define HEAD_SIZE 8
#define TAIL_SIZE (sizeof(int32_t) + TSLT_IPC_MAGIC_SIZE)

static bool starts_with(const tslt_source *source, const char *magic) {
    return tslt_string_starts(source->head, magic);
}

static tslt_match probe(const tslt_source *source) {
    if (starts_with(source, TSLT_IPC_MAGIC) || starts_with(source, FEATHER_1_MAGIC))
        return TSLT_MATCH_CERTAIN;
    return tslt_frame_probe(source, TSLT_ARROW_MESSAGE_HEADER_SCHEMA,
                            TSLT_ARROW_MESSAGE_HEADER_SCHEMA);
}

/* Arrow 0.17 named the codec in a key of the message. Later writers never meant that key. */
static tslt_string find_old_codec(const tslt_arrow_message *message) {
    bool is_old = tslt_arrow_message_version(message) == TSLT_ARROW_METADATA_VERSION_V4;
    for (size_t i = 0; is_old && i < tslt_arrow_message_custom_metadata_count(message); i++) {
        tslt_pair pair = tslt_arrow_pair(tslt_arrow_message_custom_metadata(message, i));
        if (tslt_string_is(pair.key, OLD_CODEC_KEY))
            return pair.value;
    }
    return (tslt_string){0};
}

static tslt_status find_codec(tslt_ipc_batch *batch, tslt_error *error) {
    const tslt_arrow_body_compression *compression =
        tslt_arrow_record_batch_compression(batch->header);
    tslt_string name = find_old_codec(batch->frame.message);
    if (compression) {
        int8_t codec = tslt_arrow_body_compression_codec(compression);
        name = tslt_string_of(tslt_arrow_body_compression_method(compression)  ? "?"
                              : codec == TSLT_ARROW_COMPRESSION_TYPE_LZ4_FRAME ? "lz4"
                              : codec == TSLT_ARROW_COMPRESSION_TYPE_ZSTD      ? "zstd"
                                                                               : "?");
    }
    if (tslt_string_is_in_any_case(name, "lz4") || tslt_string_is_in_any_case(name, "lz4_frame"))
        batch->codec = TSLT_CODEC_LZ4;
    else if (tslt_string_is_in_any_case(name, "zstd"))
        batch->codec = TSLT_CODEC_ZSTD;
    else if (name.data && !tslt_string_is_in_any_case(name, "uncompressed"))
        return tslt_fail_invalid(
            error, "unsupported", "the batch at byte %" PRIu64 " has an unknown compression%s%s",
            batch->frame.offset, compression ? "" : ", ", compression ? "" : tslt_quote(name).text);
    return TSLT_OK;
}

static tslt_status add_batch(tslt_file *file, tslt_ipc *ipc, const tslt_frame *frame,
                             tslt_error *error) {
    TSLT_TRY(tslt_progress(frame->offset, file->source->size, error));
    tslt_ipc_batch batch = {*frame, tslt_arrow_message_header_as_record_batch(frame->message)};
    if (batch.header) {
        batch.is_read_whole =
            TSLT_NEW_ARRAY(file->arena, bool, tslt_arrow_record_batch_buffers_count(batch.header));
        TSLT_NEED(batch.is_read_whole, error);
    } else {
        batch.header = tslt_arrow_dictionary_batch_data(
            tslt_arrow_message_header_as_dictionary_batch(frame->message));
    }
    if (!batch.header)
        return tslt_frame_fail_header(frame, "a batch", error);
    TSLT_TRY(find_codec(&batch, error));
    /* Buffers that overlap would let a small file cost any amount of work. */
    uint64_t used = 0;
    for (size_t i = 0; i < tslt_arrow_record_batch_buffers_count(batch.header); i++) {
        tslt_arrow_buffer buffer = tslt_arrow_record_batch_buffers(batch.header, i);
        used += tslt_frame_has_buffer(frame, buffer) ? (uint64_t)buffer.length : 0;
        if (used > frame->body.size)
            return tslt_fail_at(error, "buffer_range", frame->offset,
                                "the batch's buffers overlap: they add up to more than its body");
    }
    TSLT_NEED(TSLT_PUSH(file->arena, ipc->batches, batch), error);
    return TSLT_OK;
}

static tslt_status read_stream(tslt_file *file, tslt_ipc *ipc, tslt_error *error) {
    TSLT_TRY(tslt_frame_read(file, 0, &ipc->first, error));
    ipc->schema = tslt_arrow_message_header_as_schema(ipc->first.message);
    if (!ipc->schema)
        return tslt_frame_fail_header(&ipc->first, "a Schema", error);
    for (uint64_t offset = ipc->first.end;; offset = ipc->last.end) {
        TSLT_TRY(tslt_frame_read(file, offset, &ipc->last, error));
        if (!ipc->last.message)
            return tslt_frame_list_trailing(file, &ipc->last, error);
        TSLT_TRY(add_batch(file, ipc, &ipc->last, error));
    }
}

/* `room` is what the blocks so far have left of the file. */
static tslt_status read_block(tslt_file *file, tslt_ipc *ipc, tslt_arrow_block block,
                              bool is_dictionary, uint64_t *room, tslt_error *error) {
    tslt_frame frame;
    if ((uint64_t)block.offset >= file->source->size)
        return tslt_fail_invalid(error, "bad_footer",
                                 "the footer puts a batch at byte %" PRId64 ", outside the file",
                                 block.offset);
    TSLT_TRY(tslt_frame_read(file, (uint64_t)block.offset, &frame, error));
    if (tslt_arrow_message_header_type(frame.message) !=
        (is_dictionary ? TSLT_ARROW_MESSAGE_HEADER_DICTIONARY_BATCH
                       : TSLT_ARROW_MESSAGE_HEADER_RECORD_BATCH))
        return tslt_frame_fail_header(&frame, is_dictionary ? "a DictionaryBatch" : "a RecordBatch",
                                      error);
    if (frame.body.offset - frame.offset != (uint64_t)block.meta_data_length ||
        frame.body.size > (uint64_t)block.body_length)
        return tslt_fail_at(error, "bad_footer", frame.offset,
                            "the footer and the message disagree about the batch's size");
    if (frame.end - frame.offset > *room)
        return tslt_fail_at(error, "bad_footer", frame.offset, "the footer's batches overlap");
    *room -= frame.end - frame.offset;
    return add_batch(file, ipc, &frame, error);
}

/* So that a remote file gives all its batches' headers in one round trip. */
static tslt_status prefetch_headers(tslt_file *file, const tslt_arrow_footer *footer,
                                    tslt_error *error) {
    size_t dictionaries = tslt_arrow_footer_dictionaries_count(footer);
    size_t count = dictionaries + tslt_arrow_footer_record_batches_count(footer);
    tslt_extent *headers = TSLT_NEW_ARRAY(file->arena, tslt_extent, count);
    TSLT_NEED(headers, error);
    for (size_t i = 0; i < count; i++) {
        tslt_arrow_block block = i < dictionaries
                                     ? tslt_arrow_footer_dictionaries(footer, i)
                                     : tslt_arrow_footer_record_batches(footer, i - dictionaries);
        headers[i] = (tslt_extent){.offset = (uint64_t)block.offset,
                                   .size = tslt_min((uint32_t)block.meta_data_length, TSLT_MIB)};
    }
    return tslt_source_prefetch(file->source, headers, count, error);
}

/* Polars writes files that are no valid stream, so only the footer is followed. */
static tslt_status read_file(tslt_file *file, tslt_ipc *ipc, tslt_error *error) {
    uint64_t size = file->source->size;
    char tail[TAIL_SIZE] = {0};
    if (!starts_with(file->source, TSLT_IPC_MAGIC))
        return tslt_fail_at(error, "bad_magic", 0, "an Arrow file starts with " TSLT_IPC_MAGIC);
    if (size >= HEAD_SIZE + TAIL_SIZE)
        TSLT_TRY(tslt_source_read(file->source, size - TAIL_SIZE, TAIL_SIZE, tail, error));
    if (memcmp(tail + sizeof(int32_t), TSLT_IPC_MAGIC, TSLT_IPC_MAGIC_SIZE) != 0)
        return tslt_fail_at(
            error, "truncated", size,
            "the file has no footer: it is truncated, or its writer was not closed");
    uint64_t length = tslt_load_u32(tail), room = size - HEAD_SIZE - TAIL_SIZE;
    if (length > room)
        return tslt_fail_at(error, "bad_footer", size - TAIL_SIZE,
                            "a footer of %" PRIu64 " bytes does not fit in the file", length);
    uint64_t start = size - TAIL_SIZE - length;
    ipc->footer_bytes = tslt_blob_of_source(file->source, start, length);
    TSLT_TRY(tslt_frame_read_table(file->arena, &tslt_arrow_footer_descriptor, ipc->footer_bytes, 0,
                                   &ipc->footer, error));
    ipc->schema = tslt_arrow_footer_schema(ipc->footer);
    if (!ipc->schema)
        return tslt_fail_at(error, "bad_footer", start, "the footer has no schema");
    TSLT_TRY(prefetch_headers(file, ipc->footer, error));
    for (size_t i = 0; i < tslt_arrow_footer_dictionaries_count(ipc->footer); i++)
        TSLT_TRY(read_block(file, ipc, tslt_arrow_footer_dictionaries(ipc->footer, i), true, &room,
                            error));
    for (size_t i = 0; i < tslt_arrow_footer_record_batches_count(ipc->footer); i++)
        TSLT_TRY(read_block(file, ipc, tslt_arrow_footer_record_batches(ipc->footer, i), false,
                            &room, error));
    return TSLT_OK;
}

static tslt_status add_metadata(tslt_file *file, const tslt_ipc *ipc, tslt_error *error) {
    for (size_t i = 0; i < tslt_arrow_footer_custom_metadata_count(ipc->footer); i++)
        TSLT_TRY(tslt_file_set_metadata(
            file, tslt_arrow_pair(tslt_arrow_footer_custom_metadata(ipc->footer, i)), error));
    for (size_t i = 0; i < tslt_arrow_schema_custom_metadata_count(ipc->schema); i++)
        TSLT_TRY(tslt_file_set_metadata(
            file, tslt_arrow_pair(tslt_arrow_schema_custom_metadata(ipc->schema, i)), error));
    bool batches_have_some = false;
    for (size_t i = 0; i < ipc->batches.count; i++) {
        const tslt_arrow_message *message = ipc->batches.items[i].frame.message;
        batches_have_some |= tslt_arrow_message_custom_metadata_count(message) >
                             (find_old_codec(message).data != NULL);
    }
    if (batches_have_some)
        TSLT_TRY(tslt_file_add_extra(file, error, "the metadata of the batches"));
    return TSLT_OK;
}

/* Either would change what the bytes mean. */
static tslt_status check_schema(const tslt_arrow_schema *schema, tslt_error *error) {
    if (!tslt_arrow_endianness_name(tslt_arrow_schema_endianness(schema)))
        return tslt_fail_invalid(error, "unsupported", "the schema has the unknown byte order %d",
                                 tslt_arrow_schema_endianness(schema));
    for (size_t i = 0; i < tslt_arrow_schema_features_count(schema); i++)
        if (!tslt_arrow_feature_name(tslt_arrow_schema_features(schema, i)))
            return tslt_fail_invalid(error, "unsupported",
                                     "the schema needs the unknown feature %" PRId64,
                                     tslt_arrow_schema_features(schema, i));
    return TSLT_OK;
}

static tslt_status open_ipc(tslt_file *file, tslt_error *error) {
    if (starts_with(file->source, FEATHER_1_MAGIC))
        return tslt_fail_unsupported(error, "this is Feather version 1, which is not Arrow IPC; "
                                            "write it again with pyarrow.feather");
    tslt_ipc *ipc = file->state = TSLT_NEW(file->arena, tslt_ipc);
    TSLT_NEED(ipc, error);
    tslt_string variant = tslt_string_of(file->variant);
    bool is_file = tslt_string_is(variant, "file") || (!tslt_string_is(variant, "stream") &&
                                                       starts_with(file->source, TSLT_IPC_MAGIC));
    file->message = is_file ? TSLT_VIEW_FILE : TSLT_VIEW_STREAM;
    TSLT_TRY(is_file ? read_file(file, ipc, error) : read_stream(file, ipc, error));
    TSLT_TRY(check_schema(ipc->schema, error));
    TSLT_TRY(add_metadata(file, ipc, error));
    return tslt_ipc_add_columns(file, ipc, error);
}

static tslt_status load_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    (void)user;
    return tslt_chunk_load(chunk, error);
}

/* For a buffer that no tensor is sure to read to its end. */
static tslt_status check_buffer(const tslt_ipc_batch *batch, tslt_arrow_buffer buffer,
                                tslt_error *error) {
    tslt_blob bytes;
    TSLT_TRY(tslt_frame_buffer(&batch->frame, buffer, "a column", &bytes, error));
    if (!batch->codec)
        return TSLT_OK;
    tslt_unpacker unpacker = {tslt_arena_new()};
    TSLT_NEED(unpacker.arena, error);
    tslt_status status = tslt_unpack(&unpacker, batch->codec, bytes, UINT64_MAX, &bytes, error);
    if (status == TSLT_OK)
        status = tslt_chunks_in_order(&bytes, load_chunk, NULL, error);
    tslt_arena_release(unpacker.arena);
    return status;
}

static tslt_status verify_buffer(const tslt_ipc *ipc, size_t batch_index, size_t index,
                                 tslt_findings *findings, tslt_error *error) {
    const tslt_ipc_batch *batch = &ipc->batches.items[batch_index];
    tslt_arrow_buffer buffer = tslt_arrow_record_batch_buffers(batch->header, index);
    tslt_error caught;
    tslt_status status = TSLT_OK;
    /* After an error, this would mostly find the same damage again. */
    if (!findings->has_error && (!batch->is_read_whole || !batch->is_read_whole[index]))
        status = check_buffer(batch, buffer, &caught);
    if (status == TSLT_OK && buffer.length && buffer.offset % 8)
        status = tslt_fail_at(&caught, "alignment", batch->frame.offset,
                              "the buffer starts at byte %" PRId64
                              " of its body, which is no multiple of 8",
                              buffer.offset);
    if (status == TSLT_OK)
        return TSLT_OK;
    char path[64];
    snprintf(path, sizeof path, "batches[%zu].buffers[%zu]", batch_index, index);
    tslt_error_locate(&caught, NULL, tslt_string_of(path), TSLT_NO_OFFSET);
    return tslt_findings_catch(findings, status, &caught, error);
}

static tslt_status verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    const tslt_ipc *ipc = file->state;
    if (!ipc)
        return tslt_table_verify_parts(file, findings, error);
    for (size_t i = 0; i < ipc->batches.count; i++)
        for (size_t j = 0; j < tslt_arrow_record_batch_buffers_count(ipc->batches.items[i].header);
             j++)
            TSLT_TRY(verify_buffer(ipc, i, j, findings, error));
    if (!ipc->footer)
        tslt_frame_verify_trailing(file, ipc->last.end, findings);
    return TSLT_OK;
}

static tslt_status list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    const tslt_ipc *ipc = file->state;
    if (!ipc)
        return tslt_table_list_facts(file, facts, error);
    for (size_t i = 0; i < ipc->batches.count; i++) {
        const tslt_arrow_message *message = ipc->batches.items[i].frame.message;
        for (size_t j = 0; j < tslt_arrow_message_custom_metadata_count(message); j++) {
            tslt_pair pair = tslt_arrow_pair(tslt_arrow_message_custom_metadata(message, j));
            if (tslt_string_is(pair.key, OLD_CODEC_KEY))
                continue;
            tslt_buffer_printf(&facts->text, "batch %zu: ", i);
            tslt_buffer_json_string(&facts->text, pair.value);
            tslt_facts_add(facts, (tslt_fact){.kind = TSLT_DIFFERENCE_METADATA,
                                              .name = pair.key,
                                              .part = "batch metadata"});
        }
    }
    uint64_t end = ipc->footer ? file->source->size : ipc->last.end;
    if (end < file->source->size)
        TSLT_TRY(tslt_facts_add_data(
            facts, TSLT_LITERAL("the bytes after the stream"),
            tslt_blob_of_source(file->source, end, file->source->size - end), error));
    return tslt_table_list_facts(file, facts, error);
}

extern const tslt_format tslt_format_arrow;

static tslt_match probe_folder(const tslt_store_entries *entries) {
    return tslt_table_probe_folder(&tslt_format_arrow, entries);
}

const tslt_format tslt_format_arrow = {
    .name = "arrow",
    .extensions = {".arrow", ".feather", ".arrows"},
    .variants = {"file", "stream", "lists", "tensors"},
    .holds = {.dtypes = TSLT_COLUMN_DTYPES,
              .layouts = TSLT_BIT(TSLT_DENSE),
              .many = true,
              .metadata = true,
              .dim_names = true},
    .probe = probe,
    .open = open_ipc,
    .probe_folder = probe_folder,
    .open_folder = tslt_table_open_folder,
    .facts = list_facts,
    .verify = verify,
    .write = tslt_ipc_write,
    .rewrite = tslt_ipc_rewrite,
    .dump = tslt_ipc_dump,
    .pack = tslt_ipc_pack,
};
