/* The ArrowSchema of the C Data Interface as a column, and back. */
#ifndef TSLT_FORMATS_ARROW_C_DATA_H
#define TSLT_FORMATS_ARROW_C_DATA_H

#include "file/table/column.h"
#include "tenslate/core/arrow_data.h"

/* Copies all that it needs. The column is not linked. */
tslt_status tslt_c_schema_read(tslt_arena *arena, const struct ArrowSchema *schema,
                               tslt_column *out, tslt_error *error);

/* Sets the format, name, metadata and flags of a leaf or a list. */
tslt_status tslt_c_schema_describe(tslt_arena *arena, const tslt_column *column,
                                   struct ArrowSchema *out, tslt_error *error);

#endif
