/* The fields of an IPC schema as columns, and back. Parquet files carry such a schema too. */
#ifndef TSLT_FORMATS_ARROW_SCHEMA_H
#define TSLT_FORMATS_ARROW_SCHEMA_H

#include "file/table/column.h"
#include "formats/arrow/message.h"

/* The columns are linked, and `own` is the field of each. */
tslt_status tslt_arrow_read_schema(tslt_arena *arena, const tslt_arrow_schema *schema,
                                   tslt_column **out, tslt_error *error);

/* For a leaf, or lists around one. */
tslt_status tslt_arrow_make_field(tslt_flat_builder *builder, const tslt_column *column,
                                  tslt_arrow_field_draft **out, tslt_error *error);

#endif
