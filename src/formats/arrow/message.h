/* Arrow's framing: a marker, a length, a Message and its body. */
#ifndef TSLT_FORMATS_ARROW_MESSAGE_H
#define TSLT_FORMATS_ARROW_MESSAGE_H

#include "file/format.h"
#include "tenslate/arrow.h"

#define TSLT_ARROW_MARKER UINT32_MAX
#define TSLT_ARROW_ALIGNMENT 64

/* ---- Reading */

typedef struct tslt_frame {
    const tslt_arrow_message *message; /* NULL at the end of the messages */
    uint64_t offset, end;
    tslt_blob metadata, body;
} tslt_frame;

/* How well the source starts with a message whose header's tag is from `first` to `last`. */
tslt_match tslt_frame_probe(const tslt_source *source, uint8_t first, uint8_t last);

/* Verifies a FlatBuffer that lies in the file. */
tslt_status tslt_frame_read_table(tslt_arena *arena, const tslt_flat_type *type, tslt_blob bytes,
                                  unsigned flags, void *out, tslt_error *error);

tslt_status tslt_frame_read(const tslt_file *file, uint64_t offset, tslt_frame *out,
                            tslt_error *error);

/* For a frame whose header does not belong where it is. `wanted` reads "a Schema". */
tslt_status tslt_frame_fail_header(const tslt_frame *frame, const char *wanted, tslt_error *error);

/* Lists, as an extra, whatever follows the frame that ends the messages. */
tslt_status tslt_frame_list_trailing(tslt_file *file, const tslt_frame *last, tslt_error *error);
void tslt_frame_verify_trailing(const tslt_file *file, uint64_t end, tslt_findings *findings);

static inline bool tslt_frame_has_buffer(const tslt_frame *frame, tslt_arrow_buffer buffer) {
    return tslt_range_fits((uint64_t)buffer.offset, (uint64_t)buffer.length, frame->body.size);
}

/* `what` reads "the indices". */
tslt_status tslt_frame_buffer(const tslt_frame *frame, tslt_arrow_buffer buffer, const char *what,
                              tslt_blob *out, tslt_error *error);

static inline tslt_pair tslt_arrow_pair(const tslt_arrow_key_value *entry) {
    return (tslt_pair){tslt_arrow_key_value_key(entry), tslt_arrow_key_value_value(entry)};
}

/* TSLT_DTYPE_UNKNOWN unless the member of the union Type is a number. */
tslt_dtype tslt_arrow_number_dtype(uint8_t tag, const void *type);

/* ---- Writing */

/* A zeroed body is empty. */
typedef struct tslt_frame_body {
    TSLT_LIST(tslt_blob) buffers;
    int64_t size;
} tslt_frame_body;

/* Appends an aligned buffer, and says where it lies. */
tslt_status tslt_frame_body_add(tslt_frame_body *body, tslt_arena *arena, tslt_blob bytes,
                                tslt_arrow_buffer *out, tslt_error *error);

/* Makes the member of the union Type for a number. `tag` may be NULL. */
tslt_status tslt_arrow_number_type(tslt_flat_builder *builder, tslt_dtype dtype, uint8_t *tag,
                                   void *out, tslt_error *error);

/* Appends pairs to the custom_metadata in `slot` of a draft. */
tslt_status tslt_arrow_add_pairs(tslt_flat_builder *builder, void *draft, size_t slot,
                                 const tslt_pair *pairs, size_t count, tslt_error *error);

tslt_status tslt_arrow_new_message(tslt_flat_builder *builder, uint8_t header_type, void *header,
                                   tslt_arrow_message_draft **out, tslt_error *error);

/* Sets the message's bodyLength, and writes it so that its body is aligned in the file. */
tslt_status tslt_frame_write(tslt_arrow_message_draft *message, const tslt_frame_body *body,
                             tslt_sink *sink, tslt_arrow_block *out, tslt_error *error);

tslt_status tslt_frame_write_end(tslt_sink *sink, tslt_error *error);

#endif
