/* The schema of a table. Arrow IPC, the Arrow C Data Interface and Parquet all translate to it. */
#ifndef TSLT_FILE_TABLE_COLUMN_H
#define TSLT_FILE_TABLE_COLUMN_H

#include "tensor/tensor.h"

#define TSLT_KEY_EXTENSION "ARROW:extension:name"
#define TSLT_KEY_PARAMETERS "ARROW:extension:metadata"
#define TSLT_FIXED_SHAPE "arrow.fixed_shape_tensor"
#define TSLT_VARIABLE_SHAPE "arrow.variable_shape_tensor"
/* Ours. The first is "cell" where the one row is no axis of the tensor, and "rows" on strings. */
#define TSLT_KEY_TENSOR "tenslate:tensor"
#define TSLT_KEY_ROW_NAME "tenslate:row_dim_name"
/* The parameters of a fixed_shape_tensor, on plain lists whose axes have names. */
#define TSLT_KEY_AXES "tenslate:axes"

typedef enum tslt_column_kind {
    TSLT_COLUMN_VALUES, /* all of one size */
    TSLT_COLUMN_TEXT,
    TSLT_COLUMN_BINARY,
    TSLT_COLUMN_NULLS,
    TSLT_COLUMN_FIXED_LIST,
    TSLT_COLUMN_LIST,
    TSLT_COLUMN_STRUCT,
    TSLT_COLUMN_UNION,
    TSLT_COLUMN_DICTIONARY, /* indices into its one child */
    TSLT_COLUMN_RUNS        /* the ends of runs, then their values */
} tslt_column_kind;

/* A field, at any depth. One without children is a leaf. */
typedef struct tslt_column {
    tslt_string name;
    tslt_column_kind kind;
    tslt_dtype dtype;       /* of the values, or else of the offsets or indices */
    int64_t size;           /* the bytes in a value, or the items in a fixed-size list */
    const char *other_type; /* if set, the field is no tensor, and this names its type */
    bool has_views;         /* each string or list has its own start and size */
    bool is_required;       /* not nullable */
    struct tslt_column *children;
    size_t child_count;
    const tslt_pair *metadata;
    size_t metadata_count;
    const void *own; /* the format's */

    /* Set by tslt_column_link. */
    const struct tslt_column *parent;
    unsigned lists; /* above it */
    unsigned depth; /* the fields above it, but for dictionaries and runs */
} tslt_column;

static inline bool tslt_column_has_strings(const tslt_column *column) {
    return column->kind == TSLT_COLUMN_TEXT || column->kind == TSLT_COLUMN_BINARY;
}

static inline bool tslt_column_is_list(const tslt_column *column) {
    return column->kind == TSLT_COLUMN_LIST || column->kind == TSLT_COLUMN_FIXED_LIST;
}

static inline tslt_column tslt_column_of_values(tslt_dtype dtype) {
    return (tslt_column){
        .kind = TSLT_COLUMN_VALUES, .dtype = dtype, .size = (int64_t)tslt_dtype_width(dtype)};
}

/* Ties all that lies under a top-level column to its parent. */
void tslt_column_link(tslt_column *column);

static inline const tslt_column *tslt_column_top(const tslt_column *column) {
    while (column->parent)
        column = column->parent;
    return column;
}

/* How many fields lie above it. */
size_t tslt_column_height(const tslt_column *column);

/* The value of a metadata key; `data` is NULL if the field lacks it. */
tslt_string tslt_column_value(const tslt_column *column, const char *key);

/* Whether a key of the field's metadata only describes its tensor. */
bool tslt_column_key_is_read(const tslt_column *column, tslt_string key);

/* ---- The parameters of the two tensor extension types */

/* `shape` and `dim_names` are in stored order. Each pointer is NULL if its key is absent. */
typedef struct tslt_extension {
    size_t rank;
    const int64_t *shape; /* of a variable shape: -1 where the rows differ */
    const tslt_string *dim_names;
    const int64_t *permutation;
} tslt_extension;

/* Parses the JSON under `key`. */
tslt_status tslt_extension_parse(tslt_arena *arena, const tslt_column *column, const char *key,
                                 tslt_extension *out, tslt_error *error);

/* Describes a tensor whose stored `shape` has `leading` axes before those of `extension`. Where it
 * is permuted, `*strides` says how; otherwise it is NULL. */
tslt_status tslt_extension_apply(const tslt_extension *extension, tslt_dtype dtype, size_t leading,
                                 const int64_t *shape, tslt_tensor *tensor, const int64_t **strides,
                                 tslt_error *error);

#endif
