/* Parsing a remote model without fetching its weights. */
#ifndef TSLT_FORMATS_ONNX_OUTLINE_H
#define TSLT_FORMATS_ONNX_OUTLINE_H

#include "wire/protobuf/message.h"

/* As tslt_pb_parse_source for a ModelProto. The values of the main graph's large initializers stay
 * in the source, as blobs: the getters of raw_data give no data for them. */
tslt_status tslt_onnx_parse_outline(tslt_arena *arena, const tslt_source *source,
                                    tslt_pb_message **out, tslt_error *error);

#endif
