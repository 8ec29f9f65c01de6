/* The JSON view of a table. A union is two members, as flatc has it: "x_type" and "x". */
#ifndef TSLT_WIRE_FLATBUFFERS_JSON_H
#define TSLT_WIRE_FLATBUFFERS_JSON_H

#include "wire/flatbuffers/build.h"
#include "wire/json.h"

/* Writes one object. The table was verified with TSLT_FLAT_KNOWN_ONLY, so nothing is left out.
 * `source` is where it lies, or NULL. */
void tslt_flat_to_json(tslt_json_writer *writer, const tslt_flat_type *type, const void *table,
                       const tslt_source *source);

/* `out` points to a draft pointer. The document must outlive the writing of the draft. */
tslt_status tslt_flat_from_json(tslt_flat_builder *builder, const tslt_flat_type *type,
                                const tslt_json_node *node, void *out, tslt_error *error);

#endif
