/* The format parquet, which is read as a table. The numbers here are those of its Thrift schema. */
#ifndef TSLT_FORMATS_PARQUET_PARQUET_H
#define TSLT_FORMATS_PARQUET_PARQUET_H

#include "file/table/table.h"
#include "wire/thrift.h"

typedef enum tslt_parquet_type {
    TSLT_PARQUET_BOOLEAN,
    TSLT_PARQUET_INT32,
    TSLT_PARQUET_INT64,
    TSLT_PARQUET_INT96,
    TSLT_PARQUET_FLOAT,
    TSLT_PARQUET_DOUBLE,
    TSLT_PARQUET_BYTE_ARRAY,
    TSLT_PARQUET_FIXED_BYTE_ARRAY
} tslt_parquet_type;

/* One leaf's part of one row group. */
typedef struct tslt_parquet_chunk {
    uint64_t start, size;
    int64_t slots;
    int64_t null_count; /* 0 if it is not given */
    int64_t type, codec;
    const char *unread; /* if set, why it cannot be read: "is encrypted" */
} tslt_parquet_chunk;

/* What the definition level of a slot says. */
typedef struct tslt_parquet_level {
    tslt_slot_kind kind;
    const tslt_column *at;
} tslt_parquet_level;

/* The `own` of a column. */
typedef struct tslt_parquet_field {
    size_t leaf; /* its number among the leaves */
    tslt_parquet_type type;
    size_t width; /* of a stored value; 0 for a byte array, and 1 for a boolean */
} tslt_parquet_field;

/* The `state` of an open file. */
typedef struct tslt_parquet {
    tslt_table table;
    const tslt_source *source;
    uint64_t data_end; /* where the footer starts */
    TSLT_LIST(const tslt_column *) leaves;
    TSLT_LIST(tslt_parquet_chunk *) groups; /* each has one chunk for each leaf */
    int64_t declared_rows;
    tslt_string writer;
    tslt_string arrow_schema; /* in base64 */
} tslt_parquet;

extern const tslt_table_reader tslt_parquet_reader;

static inline tslt_parquet_chunk *tslt_parquet_chunk_of(const tslt_table *table,
                                                        const tslt_column *leaf, size_t group) {
    const tslt_parquet_field *field = leaf->own;
    return &((const tslt_parquet *)table)->groups.items[group][field->leaf];
}

/* Fills in all but the source, and sets the file's metadata. */
tslt_status tslt_parquet_read_footer(tslt_file *file, tslt_parquet *parquet, tslt_error *error);

/* Reads the footer's list of schema elements, and makes the columns and leaves. */
tslt_status tslt_parquet_read_schema(tslt_arena *arena, tslt_thrift *in, tslt_parquet *parquet,
                                     tslt_error *error);

/* Takes from `arrow_schema` what Parquet's own cannot say: fixed sizes, durations and metadata. */
tslt_status tslt_parquet_apply_arrow_schema(tslt_file *file, tslt_parquet *parquet,
                                            tslt_error *error);

#endif
