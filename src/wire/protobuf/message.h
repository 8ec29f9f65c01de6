/* What formats need of the protobuf engine, beyond the public API. Cast a typed message with
 * TSLT_PB or TSLT_PB_MUTABLE. Messages made here go with their arena, and are not freed. */
#ifndef TSLT_WIRE_PROTOBUF_MESSAGE_H
#define TSLT_WIRE_PROTOBUF_MESSAGE_H

#include "base/sink.h"
#include "tenslate/protobuf.h"

#define TSLT_PB(typed) ((const tslt_pb_message *)(typed))
#define TSLT_PB_MUTABLE(typed) ((tslt_pb_message *)(typed))

/* An empty message. NULL if memory runs out. */
tslt_pb_message *tslt_pb_create(tslt_arena *arena, const tslt_pb_type *type);

/* Parses all of `source` and leaves none of it resident. Text is copied; bytes fields and packed
 * numbers alias it, unread. A fault has a path, an offset and the code "truncated", "malformed" or
 * "limit". The one fault left for later is an overlong varint inside a packed field, which
 * varints.h finds. */
tslt_status tslt_pb_parse_source(tslt_arena *arena, const tslt_pb_type *type,
                                 const tslt_source *source, tslt_pb_message **out,
                                 tslt_error *error);

/* Where the message's first field starts in its source, or TSLT_NO_OFFSET. */
int64_t tslt_pb_offset(const tslt_pb_message *message);

/* A bit for the number of each field that is present. Bit 31 stands for unknown fields. */
uint32_t tslt_pb_present(const tslt_pb_message *message);

/* A text or bytes value, without touching it. */
tslt_blob tslt_pb_blob(const tslt_pb_message *message, uint32_t number, size_t index);

/* A packed field, unchanged since it was parsed, in its wire form: little-endian floats, or
 * varints. Values that came unpacked or in several runs are joined. Use this, and not tslt_pb_count
 * or tslt_pb_get, which read a whole field of varints. Only several runs allocate. */
tslt_status tslt_pb_packed(tslt_arena *arena, const tslt_pb_message *message, uint32_t number,
                           tslt_blob *out, tslt_error *error);

/* A message that starts equal to `original` and shares all its parts, so `original` must outlive
 * it. Changes, at any depth through the mutable accessors, copy only what they touch. NULL if
 * memory runs out. */
tslt_pb_message *tslt_pb_overlay(tslt_arena *arena, const tslt_pb_message *original);

/* Both borrow, and take TSLT_PB_END to add. The getter of a blob that must be produced gives no
 * data: such a message is for sizing and writing only. */
tslt_status tslt_pb_set_blob(tslt_pb_message *message, uint32_t number, size_t index,
                             tslt_blob blob, tslt_error *error);
tslt_status tslt_pb_share(tslt_pb_message *message, uint32_t number, size_t index,
                          const tslt_pb_message *child, tslt_error *error);

/* Offers `move` each single bytes field of a message as parsed, and each run of packed floats.
 * Where it gives true, the blob that it has put there, of the same size, takes the value's place.
 */
tslt_status tslt_pb_move_values(tslt_pb_message *message,
                                bool (*move)(void *user, tslt_blob *value), void *user,
                                tslt_error *error);

/* Refuses a message over TSLT_PB_MAX_SIZE before it writes a byte. Large values go through
 * tslt_sink_write_blob, so they must live until the sink is flushed. */
tslt_status tslt_pb_write(const tslt_pb_message *message, tslt_sink *sink, tslt_error *error);

#endif
