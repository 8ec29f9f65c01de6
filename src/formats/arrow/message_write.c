#include "formats/arrow/message.h"

#define PREFIX_SIZE 8

tslt_status tslt_frame_body_add(tslt_frame_body *body, tslt_arena *arena, tslt_blob bytes,
                                tslt_arrow_buffer *out, tslt_error *error) {
    *out = (tslt_arrow_buffer){body->size, (int64_t)bytes.size};
    if (!tslt_add(body->size, tslt_round_up(bytes.size, TSLT_ARROW_ALIGNMENT), &body->size))
        return tslt_fail_limit(error, "the tensors add up to more than 2^63 bytes");
    TSLT_NEED(TSLT_PUSH(arena, body->buffers, bytes), error);
    return TSLT_OK;
}

tslt_status tslt_arrow_number_type(tslt_flat_builder *builder, tslt_dtype dtype, uint8_t *tag,
                                   void *out, tslt_error *error) {
    bool is_integer = tslt_dtype_is_integer(dtype);
    if (tag)
        *tag = is_integer ? TSLT_ARROW_TYPE_INT : TSLT_ARROW_TYPE_FLOATING_POINT;
    if (is_integer) {
        tslt_arrow_int_init type = {(int32_t)tslt_dtype_bits(dtype),
                                    tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED};
        return tslt_arrow_int_create(builder, &type, out, error);
    }
    tslt_arrow_floating_point_init type = {dtype == TSLT_FLOAT16   ? TSLT_ARROW_PRECISION_HALF
                                           : dtype == TSLT_FLOAT32 ? TSLT_ARROW_PRECISION_SINGLE
                                                                   : TSLT_ARROW_PRECISION_DOUBLE};
    return tslt_arrow_floating_point_create(builder, &type, out, error);
}

/* Arrow C++ refuses a pair whose key or value is absent, so empty ones are written too. */
static tslt_string present(tslt_string text) {
    return text.data ? text : tslt_string_of("");
}

tslt_status tslt_arrow_add_pairs(tslt_flat_builder *builder, void *draft, size_t slot,
                                 const tslt_pair *pairs, size_t count, tslt_error *error) {
    for (size_t i = 0; i < count; i++) {
        tslt_arrow_key_value_init pair = {present(pairs[i].key), present(pairs[i].value)};
        tslt_arrow_key_value_draft *entry;
        TSLT_TRY(tslt_arrow_key_value_create(builder, &pair, &entry, error));
        TSLT_TRY(tslt_flat_add(draft, slot, &entry, error));
    }
    return TSLT_OK;
}

tslt_status tslt_arrow_new_message(tslt_flat_builder *builder, uint8_t header_type, void *header,
                                   tslt_arrow_message_draft **out, tslt_error *error) {
    tslt_arrow_message_init message = {TSLT_ARROW_METADATA_VERSION_V5, header_type, header};
    return tslt_arrow_message_create(builder, &message, out, error);
}

static tslt_status write_metadata(const void *metadata, size_t size, tslt_sink *sink,
                                  tslt_arrow_block *block, tslt_error *error) {
    uint64_t start = sink->position;
    uint64_t padded = tslt_round_up(start + PREFIX_SIZE + size, TSLT_ARROW_ALIGNMENT) - start;
    if (padded > INT32_MAX)
        return tslt_fail_limit(error, "the metadata of an Arrow message cannot reach 2 GiB");
    block->offset = (int64_t)start;
    block->meta_data_length = (int32_t)padded;
    uint32_t prefix[] = {TSLT_ARROW_MARKER, (uint32_t)padded - PREFIX_SIZE};
    TSLT_TRY(tslt_sink_write(sink, prefix, sizeof prefix, error));
    TSLT_TRY(tslt_sink_write(sink, metadata, size, error));
    return tslt_sink_align(sink, TSLT_ARROW_ALIGNMENT, error);
}

tslt_status tslt_frame_write(tslt_arrow_message_draft *message, const tslt_frame_body *body,
                             tslt_sink *sink, tslt_arrow_block *out, tslt_error *error) {
    void *metadata;
    size_t size;
    out->body_length = body->size;
    tslt_arrow_message_set_body_length(message, body->size);
    if (!body->size)
        tslt_arrow_message_clear_body_length(message);
    TSLT_TRY(tslt_arrow_message_finish(message, 0, &metadata, &size, error));
    tslt_status status = write_metadata(metadata, size, sink, out, error);
    tslt_free(metadata);
    TSLT_TRY(status);
    uint64_t end = sink->position + (uint64_t)body->size;
    for (size_t i = 0; i < body->buffers.count; i++) {
        TSLT_TRY(tslt_sink_write_blob(sink, body->buffers.items[i], error));
        if (sink->position < end)
            TSLT_TRY(tslt_sink_align(sink, TSLT_ARROW_ALIGNMENT, error));
    }
    return TSLT_OK;
}

tslt_status tslt_frame_write_end(tslt_sink *sink, tslt_error *error) {
    uint32_t marker[] = {TSLT_ARROW_MARKER, 0};
    return tslt_sink_write(sink, marker, sizeof marker, error);
}
