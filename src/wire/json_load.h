/* Parsing a JSON file. */
#ifndef TSLT_WIRE_JSON_LOAD_H
#define TSLT_WIRE_JSON_LOAD_H

#include "base/source.h"

#include <jansson.h>

/* Takes a UTF-8 byte-order mark, and refuses duplicate keys. Free `*out` with json_decref. */
tslt_status tslt_json_load(const tslt_source *source, json_t **out, tslt_error *error);

#endif
