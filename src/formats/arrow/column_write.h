/* Tensors as columns, for IPC files and the C Data Interface. */
#ifndef TSLT_FORMATS_ARROW_COLUMN_WRITE_H
#define TSLT_FORMATS_ARROW_COLUMN_WRITE_H

#include "file/table/column.h"

#define TSLT_ARROW_NUMBERS (TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES)
#define TSLT_COLUMN_DTYPES (TSLT_ARROW_NUMBERS | TSLT_BIT(TSLT_BOOL) | TSLT_BIT(TSLT_STRING))

/* What holds the axes of a row. */
typedef enum tslt_column_form {
    TSLT_FORM_FITTING, /* lists up to a matrix without axis names, and else the extension */
    TSLT_FORM_LISTS,
    TSLT_FORM_EXTENSION
} tslt_column_form;

/* The buffers of a leaf without nulls, after its validity. They are made as they are read. */
typedef struct tslt_leaf_buffers {
    tslt_column column; /* only its type is set */
    tslt_blob blobs[2];
    size_t count;
    uint64_t used; /* of the canonical bytes */
} tslt_leaf_buffers;

/* Takes `count` elements from the start of canonical `bytes`. Strings get offsets of the type
 * `offsets` unless that is too narrow, and are binary unless all are UTF-8. */
tslt_status tslt_leaf_buffers_make(tslt_arena *arena, tslt_dtype dtype, tslt_blob bytes,
                                   uint64_t count, tslt_dtype offsets, tslt_leaf_buffers *out,
                                   tslt_error *error);

/* A tensor as a column: the leaf itself, or fixed-size lists around it. */
typedef struct tslt_column_plan {
    tslt_column column;
    int64_t rows;
    tslt_leaf_buffers leaf;
} tslt_column_plan;

/* For a resolved dense tensor. `as_cell` puts all of it in one row, and rank 0 needs that. */
tslt_status tslt_column_from_tensor(tslt_arena *arena, const tslt_tensor *tensor, bool as_cell,
                                    tslt_column_form form, tslt_column_plan *out,
                                    tslt_error *error);

#endif
