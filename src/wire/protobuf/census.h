#ifndef TSLT_WIRE_PROTOBUF_CENSUS_H
#define TSLT_WIRE_PROTOBUF_CENSUS_H

#include "base/source.h"
#include "tenslate/protobuf.h"

/* Whether the message from `start` to the source's end holds more than TSLT_MAX_MESSAGES others.
 * It allocates nothing, and leaves faults for the parser to name. */
bool tslt_pb_has_too_many_messages(const tslt_source *source, const tslt_pb_type *type,
                                   uint64_t start);

#endif
