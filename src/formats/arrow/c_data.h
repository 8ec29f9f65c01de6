/* The format strings of the C Data Interface, for the types that can hold a tensor's elements. */
#ifndef TSLT_FORMATS_ARROW_C_DATA_H
#define TSLT_FORMATS_ARROW_C_DATA_H

#include "formats/arrow/column.h"
#include "tenslate/core/arrow_data.h"

typedef struct tslt_leaf_format {
    const char *format;
    tslt_column_kind kind;
    tslt_dtype dtype;
} tslt_leaf_format;

/* It ends with a row of zeros. */
extern const tslt_leaf_format tslt_leaf_formats[];

#endif
