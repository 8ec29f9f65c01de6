#include "file/extras.h"
#include "formats/arrow/message.h"
#include "wire/flatbuffers/verify.h"

/* The little-endian integer at `offset`, or 0 if the source ends before it does. */
static inline uint32_t peek(const tslt_source *source, uint64_t offset, size_t size) {
    uint32_t value = 0;
    return tslt_source_read(source, offset, size, &value, NULL) == TSLT_OK ? value : 0;
}

static inline uint32_t peek_field(const tslt_source *source, uint64_t table, size_t slot,
                                  size_t size) {
    uint64_t vtable = table - (uint64_t)(int32_t)peek(source, table, 4), entry = 4 + 2 * slot;
    uint32_t place = entry < peek(source, vtable, 2) ? peek(source, vtable + entry, 2) : 0;
    return place ? peek(source, table + place, size) : 0;
}

tslt_match tslt_frame_probe(const tslt_source *source, uint8_t first, uint8_t last) {
    uint32_t length = peek(source, 0, 4);
    bool marked = length == TSLT_ARROW_MARKER;
    if (!marked && (length % 4 || length > source->size))
        return TSLT_MATCH_NONE;
    uint64_t start = marked ? 8 : 4, table = start + peek(source, start, 4);
    uint32_t tag = peek_field(source, table, TSLT_ARROW_MESSAGE_SLOT_HEADER_TYPE, 1);
    if (tag < first || tag > last)
        return TSLT_MATCH_POSSIBLE;
    if (marked)
        return TSLT_MATCH_CERTAIN;
    uint32_t version = peek_field(source, table, TSLT_ARROW_MESSAGE_SLOT_VERSION, 2);
    bool fits = table < length && version && version <= TSLT_ARROW_METADATA_VERSION_V5;
    return fits ? TSLT_MATCH_LIKELY : TSLT_MATCH_POSSIBLE;
}

tslt_status tslt_frame_read_table(tslt_arena *arena, const tslt_flat_type *type, tslt_blob bytes,
                                  unsigned flags, void *out, tslt_error *error) {
    const uint8_t *data;
    TSLT_TRY(tslt_source_hold(arena, bytes.source, bytes.offset, bytes.size, &data, error));
    tslt_flat_input input = {.data = data,
                             .size = bytes.size,
                             .origin = bytes.offset,
                             .source = data == bytes.data ? bytes.source : NULL,
                             .flags = flags};
    return tslt_flat_verify(type, &input, out, error);
}

static tslt_status require_version(int16_t version, uint64_t offset, tslt_error *error) {
    if (version == TSLT_ARROW_METADATA_VERSION_V4 || version == TSLT_ARROW_METADATA_VERSION_V5)
        return TSLT_OK;
    tslt_error_set(error, TSLT_ERROR_UNSUPPORTED, "unsupported", (int64_t)offset,
                   "the Arrow metadata version is V%d; only V4 and V5 can be read", version + 1);
    return TSLT_ERROR_UNSUPPORTED;
}

static tslt_status require_part(const tslt_source *source, uint64_t offset, int64_t size,
                                const char *part, tslt_error *error) {
    if (size < 0)
        return tslt_fail_at(error, "bad_length", offset, "the message's %s has the length %" PRId64,
                            part, size);
    if (!tslt_range_fits(offset, (uint64_t)size, source->size))
        return tslt_fail_at(error, "truncated", offset,
                            "the file is truncated: the message's %s takes %" PRId64
                            " bytes, and %" PRIu64 " are left",
                            part, size, source->size - offset);
    return TSLT_OK;
}

tslt_status tslt_frame_read(const tslt_file *file, uint64_t offset, tslt_frame *out,
                            tslt_error *error) {
    const tslt_source *source = file->source;
    *out = (tslt_frame){.offset = offset, .end = offset};
    if (offset == source->size)
        return TSLT_OK;
    int32_t length;
    TSLT_TRY(tslt_source_read(source, offset, sizeof length, &length, error));
    /* Before Arrow 0.15 there was no marker. */
    if ((uint32_t)length == TSLT_ARROW_MARKER)
        TSLT_TRY(tslt_source_read(source, offset += sizeof length, sizeof length, &length, error));
    out->end = offset += sizeof length;
    if (!length)
        return TSLT_OK;
    TSLT_TRY(require_part(source, offset, length, "metadata", error));
    out->metadata = tslt_blob_of_source(source, offset, (uint64_t)length);
    TSLT_TRY(tslt_frame_read_table(file->arena, &tslt_arrow_message_descriptor, out->metadata, 0,
                                   &out->message, error));
    TSLT_TRY(require_version(tslt_arrow_message_version(out->message), out->offset, error));
    offset += (uint64_t)length;
    int64_t body_size = tslt_arrow_message_body_length(out->message);
    TSLT_TRY(require_part(source, offset, body_size, "body", error));
    out->body = tslt_blob_of_source(source, offset, (uint64_t)body_size);
    out->end = offset + out->body.size;
    return TSLT_OK;
}

tslt_status tslt_frame_fail_header(const tslt_frame *frame, const char *wanted, tslt_error *error) {
    const char *found = tslt_arrow_message_header_name(
        tslt_arrow_message_header(frame->message) ? tslt_arrow_message_header_type(frame->message)
                                                  : -1);
    return tslt_fail_at(error, "bad_header", frame->offset, "%s is needed here, and there is %s%s",
                        wanted, found ? "a " : "no known message", found ? found : "");
}

tslt_status tslt_frame_list_trailing(tslt_file *file, const tslt_frame *last, tslt_error *error) {
    if (last->end == file->source->size)
        return TSLT_OK;
    return tslt_file_add_extra(file, error, "the %" PRIu64 " bytes after the end-of-stream marker",
                               file->source->size - last->end);
}

void tslt_frame_verify_trailing(const tslt_file *file, uint64_t end, tslt_findings *findings) {
    if (end < file->source->size)
        tslt_findings_add(
            findings, TSLT_SEVERITY_WARNING, "trailing_data", (tslt_string){0}, (int64_t)end,
            "%" PRIu64 " bytes follow the end-of-stream marker, and no reader sees them",
            file->source->size - end);
}

tslt_status tslt_frame_buffer(const tslt_frame *frame, tslt_arrow_buffer buffer, const char *what,
                              tslt_blob *out, tslt_error *error) {
    if (!tslt_frame_has_buffer(frame, buffer))
        return tslt_fail_at(error, "buffer_range", frame->offset,
                            "the buffer of %s, %" PRId64 " bytes at %" PRId64
                            ", lies outside the body of %" PRIu64 " bytes",
                            what, buffer.length, buffer.offset, frame->body.size);
    *out = tslt_blob_slice(frame->body, (uint64_t)buffer.offset, (uint64_t)buffer.length);
    return TSLT_OK;
}

tslt_dtype tslt_arrow_number_dtype(uint8_t tag, const void *type) {
    static const tslt_dtype floats[] = {TSLT_FLOAT16, TSLT_FLOAT32, TSLT_FLOAT64};
    static const tslt_dtype integers[][2] = {{TSLT_UINT8, TSLT_INT8},
                                             {TSLT_UINT16, TSLT_INT16},
                                             {TSLT_UINT32, TSLT_INT32},
                                             {TSLT_UINT64, TSLT_INT64}};
    if (tag == TSLT_ARROW_TYPE_FLOATING_POINT && type) {
        uint16_t precision = (uint16_t)tslt_arrow_floating_point_precision(type);
        return precision < TSLT_COUNT(floats) ? floats[precision] : TSLT_DTYPE_UNKNOWN;
    }
    for (size_t i = 0; tag == TSLT_ARROW_TYPE_INT && i < TSLT_COUNT(integers); i++)
        if (tslt_arrow_int_bit_width(type) == 8 << i)
            return integers[i][tslt_arrow_int_is_signed(type)];
    return TSLT_DTYPE_UNKNOWN;
}
