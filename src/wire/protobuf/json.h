/* A message in the JSON view. */
#ifndef TSLT_WIRE_PROTOBUF_JSON_H
#define TSLT_WIRE_PROTOBUF_JSON_H

#include "wire/json.h"
#include "wire/protobuf/message.h"

tslt_status tslt_pb_dump(const tslt_pb_message *message, tslt_sink *sink, tslt_error *error);

/* The message borrows from the document, and is for writing only: long bytes are blobs. */
tslt_status tslt_pb_from_json(tslt_arena *arena, const tslt_pb_type *type, const json_t *data,
                              tslt_pb_message **out, tslt_error *error);

#endif
