/* Columns as tensors. IPC files and the C Data Interface both translate to and from these types. */
#ifndef TSLT_FORMATS_ARROW_COLUMN_H
#define TSLT_FORMATS_ARROW_COLUMN_H

#include "file/file.h"
#include "formats/arrow/compression.h"

#define TSLT_ARROW_NUMBERS (TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES)
#define TSLT_COLUMN_DTYPES (TSLT_ARROW_NUMBERS | TSLT_BIT(TSLT_BOOL) | TSLT_BIT(TSLT_STRING))

#define TSLT_KEY_EXTENSION "ARROW:extension:name"
#define TSLT_KEY_PARAMETERS "ARROW:extension:metadata"
#define TSLT_FIXED_SHAPE "arrow.fixed_shape_tensor"
#define TSLT_VARIABLE_SHAPE "arrow.variable_shape_tensor"
/* Ours. The first is "cell" where the one row is no axis of the tensor, and "rows" on strings. */
#define TSLT_KEY_TENSOR "tenslate:tensor"
#define TSLT_KEY_ROW_NAME "tenslate:row_dim_name"

typedef enum tslt_column_kind {
    TSLT_COLUMN_OTHER,
    TSLT_COLUMN_VALUES, /* numbers or booleans */
    TSLT_COLUMN_TEXT,
    TSLT_COLUMN_BINARY,
    TSLT_COLUMN_FIXED_LIST,
    TSLT_COLUMN_LIST,
    TSLT_COLUMN_STRUCT
} tslt_column_kind;

/* A field of a schema. Both kinds of list have one child. */
typedef struct tslt_column {
    tslt_string name;
    tslt_column_kind kind;
    tslt_dtype dtype; /* of the values, or else of the offsets */
    bool has_views;   /* imported strings that come without offsets, and are given some */
    int64_t list_size;
    const struct tslt_column *children;
    size_t child_count;
    const tslt_pair *metadata;
    size_t metadata_count;
} tslt_column;

/* `data` is NULL, with a size, if the buffer lies outside its message. */
typedef struct tslt_column_buffer {
    const uint8_t *data;
    uint64_t size;
} tslt_column_buffer;

enum {
    TSLT_BUFFER_VALIDITY,
    TSLT_BUFFER_VALUES, /* or offsets */
    TSLT_BUFFER_CHARACTERS,
    TSLT_BUFFER_COUNT
};

/* A field's part of one batch, as given: nothing in it has been checked. */
typedef struct tslt_column_data {
    int64_t length, offset, null_count;
    const tslt_source *source; /* NULL for memory */
    tslt_codec codec;
    tslt_column_buffer buffers[TSLT_BUFFER_COUNT];
    const struct tslt_column_data *children;
} tslt_column_data;

typedef struct tslt_column_batches {
    const tslt_column *column;
    TSLT_LIST(tslt_column_data) data;
    bool big_endian;
} tslt_column_batches;

static inline bool tslt_column_has_strings(const tslt_column *column) {
    return column->kind == TSLT_COLUMN_TEXT || column->kind == TSLT_COLUMN_BINARY;
}

/* The value of a metadata key; `data` is NULL if the field lacks it. */
tslt_string tslt_column_value(const tslt_column *column, const char *key);

/* What lies under any fixed-size lists. */
const tslt_column *tslt_column_leaf(const tslt_column *column);

/* ---- The parameters of the two extension types */

/* `shape` and `dim_names` are in stored order. Each pointer is NULL if its key is absent. */
typedef struct tslt_extension {
    size_t rank;
    const int64_t *shape; /* of a variable shape: -1 where the rows differ */
    const tslt_string *dim_names;
    const int64_t *permutation;
} tslt_extension;

tslt_status tslt_extension_parse(tslt_arena *arena, const tslt_column *column, tslt_extension *out,
                                 tslt_error *error);

/* Describes a tensor whose stored `shape` has `leading` axes, 0 or 1, before those of `extension`.
 * Where it is permuted, `*strides` says how; otherwise it is NULL. */
tslt_status tslt_extension_apply(const tslt_extension *extension, tslt_dtype dtype, size_t leading,
                                 const int64_t *shape, tslt_tensor *tensor, const int64_t **strides,
                                 tslt_error *error);

/* ---- Reading */

/* Checks that `count` items from `start` on exist, and makes `start` count from the buffers. */
tslt_status tslt_column_locate(const tslt_column_data *data, uint64_t *start, uint64_t count,
                               tslt_error *error);

/* The first `size` bytes of a buffer. */
tslt_status tslt_column_bytes(tslt_unpacker *unpacker, const tslt_column_data *data, size_t buffer,
                              uint64_t size, tslt_blob *out, tslt_error *error);

/* These two cover a located array from the start of its buffers. The bitmap is empty if there are
 * no nulls, and the values of booleans are bytes. */
tslt_status tslt_column_validity(tslt_unpacker *unpacker, const tslt_column_data *data,
                                 tslt_blob *out, tslt_error *error);
tslt_status tslt_column_values(tslt_unpacker *unpacker, tslt_dtype dtype,
                               const tslt_column_data *data, tslt_blob *out, tslt_error *error);

#define tslt_fail_null(error, row)                                                                 \
    tslt_fail_invalid(error, "null", "row %" PRIu64 " has a null, which a tensor cannot hold",     \
                      (uint64_t)(row))

/* Describes a plain, fixed-size list or fixed_shape_tensor column. Its content is found on first
 * use, from `batches`, which is borrowed. */
tslt_status tslt_column_to_tensor(const tslt_column_batches *batches, tslt_tensor *tensor,
                                  tslt_error *error);

/* Whether a column has the storage of a variable_shape_tensor. */
bool tslt_column_is_variable(const tslt_column *column);

/* Lists one tensor for each row of such a column. */
tslt_status tslt_column_add_rows(const tslt_column_batches *batches, tslt_string path,
                                 tslt_file *file, tslt_error *error);

/* ---- Strings */

/* The canonical bytes of `count` strings of a located array, from `start` on. */
tslt_status tslt_column_read_strings(tslt_unpacker *unpacker, tslt_dtype offset_type,
                                     const tslt_column_data *data, uint64_t start, uint64_t count,
                                     tslt_blob *out, tslt_error *error);

/* Makes the offsets and the characters of a resolved tensor, and says which type they have. */
tslt_status tslt_column_split_strings(tslt_arena *arena, const tslt_tensor *tensor,
                                      tslt_column *column, tslt_blob buffers[2], tslt_error *error);

/* ---- Writing */

/* A tensor as a column without nulls. `column` is the leaf itself, or a fixed-size list of it. */
typedef struct tslt_column_plan {
    tslt_column column;
    int64_t rows;
    int64_t count;
    tslt_blob buffers[2]; /* those of the leaf, after its validity */
    size_t buffer_count;
} tslt_column_plan;

/* For a resolved dense tensor. `as_cell` puts all of it in one row, and rank 0 needs that. */
tslt_status tslt_column_from_tensor(tslt_arena *arena, const tslt_tensor *tensor, bool as_cell,
                                    tslt_column_plan *out, tslt_error *error);

#endif
