/* One SchemaElement, and the type of a leaf. */
#ifndef TSLT_FORMATS_PARQUET_ELEMENT_H
#define TSLT_FORMATS_PARQUET_ELEMENT_H

#include "formats/parquet/parquet.h"

typedef enum tslt_repetition {
    TSLT_REQUIRED,
    TSLT_OPTIONAL,
    TSLT_REPEATED
} tslt_repetition;

/* The members of the union LogicalType. Older annotations are translated to them. */
typedef enum tslt_logical_type {
    TSLT_LOGICAL_NONE,
    TSLT_LOGICAL_STRING,
    TSLT_LOGICAL_MAP,
    TSLT_LOGICAL_LIST,
    TSLT_LOGICAL_ENUM,
    TSLT_LOGICAL_DECIMAL,
    TSLT_LOGICAL_DATE,
    TSLT_LOGICAL_TIME,
    TSLT_LOGICAL_TIMESTAMP,
    TSLT_LOGICAL_INTERVAL,
    TSLT_LOGICAL_INTEGER,
    TSLT_LOGICAL_NULL,
    TSLT_LOGICAL_JSON,
    TSLT_LOGICAL_BSON,
    TSLT_LOGICAL_UUID,
    TSLT_LOGICAL_FLOAT16,
    TSLT_LOGICAL_VARIANT,
    TSLT_LOGICAL_GEOMETRY,
    TSLT_LOGICAL_GEOGRAPHY
} tslt_logical_type;

typedef struct tslt_parquet_element {
    tslt_string name; /* in the footer's bytes */
    int64_t type;     /* negative for a group */
    int64_t length, repetition, child_count;
    int logical;
    /* The parameters of the logical type. */
    int64_t scale, precision, bits;
    int unit; /* 1 to 3: milliseconds to nanoseconds */
    bool is_signed, is_utc;
} tslt_parquet_element;

void tslt_parquet_read_element(tslt_thrift *in, tslt_parquet_element *out);

/* Sets the type of a leaf's column, and its `type` and `width`. */
tslt_status tslt_parquet_type_leaf(tslt_arena *arena, const tslt_parquet_element *element,
                                   tslt_column *column, tslt_parquet_field *field,
                                   tslt_error *error);

/* The name of a logical type that no tensor has. NULL if memory runs out. */
const char *tslt_parquet_type_name(tslt_arena *arena, const tslt_parquet_element *element);

#endif
