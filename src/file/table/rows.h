/* Going through a leaf whose rows must all have the shape of the first. */
#ifndef TSLT_FILE_TABLE_ROWS_H
#define TSLT_FILE_TABLE_ROWS_H

#include "file/table/table.h"

/* The `state` of a table's tensor. */
typedef struct tslt_leaf {
    tslt_producer digest;
    const tslt_table *table;
    const tslt_column *column; /* a leaf, unless it is no tensor */
    int64_t *lengths;          /* of the lists, from the outside in */
    unsigned levels;           /* the lists above the first that is empty */
    uint64_t *periods;         /* the slots in a row, and then in an item at each of the levels */
    const int64_t *strides;    /* if permuted */
    tslt_blob decoded;         /* all the numbers, made through `tslt_rows` */
} tslt_leaf;

static inline uint64_t tslt_leaf_slots(const tslt_leaf *leaf) {
    return tslt_table_rows(leaf->table) * leaf->periods[0];
}

/* Null in a float column reads as NaN. */
static inline bool tslt_leaf_takes_nulls(const tslt_leaf *leaf) {
    return leaf->column->kind == TSLT_COLUMN_VALUES &&
           tslt_dtype_kind(leaf->column->dtype) == TSLT_KIND_FLOAT;
}

/* Sets the lengths, from the schema and the first row, and what follows from them. */
tslt_status tslt_leaf_measure(tslt_arena *arena, tslt_leaf *leaf, tslt_error *error);

/* Whether the metadata hints that the group has an odd row. */
bool tslt_leaf_is_suspect(const tslt_leaf *leaf, size_t group);

/* Fails at the first odd row of a group, without decoding values. With `is_brief` it looks at the
 * first few rows only. */
tslt_status tslt_leaf_check(const tslt_leaf *leaf, size_t group, bool is_brief, tslt_error *error);

/* The same for all rows of the first `count` groups, on several threads. */
tslt_status tslt_leaf_check_groups(const tslt_leaf *leaf, size_t count, size_t threads,
                                   tslt_error *error);

/* The canonical bytes of numbers or booleans, decoded and checked as they are read. */
tslt_status tslt_leaf_numbers(tslt_arena *arena, const tslt_leaf *leaf, tslt_blob *out,
                              tslt_error *error);

/* The same for strings. It goes through them once, for their size. */
tslt_status tslt_leaf_strings(tslt_arena *arena, const tslt_leaf *leaf, tslt_blob *out,
                              tslt_error *error);

/* A place among the slots of a leaf. Set `leaf`, seek, and close it in any case. */
typedef struct tslt_rows {
    const tslt_leaf *leaf;
    void *cursor;
    size_t group;
    uint64_t slot;       /* counted over all groups */
    uint64_t start, end; /* of the group */
    tslt_slots run;      /* `count` is what is left of it */
} tslt_rows;

tslt_status tslt_rows_seek(tslt_rows *rows, uint64_t slot, tslt_error *error);

/* Makes `run` hold at least one slot, of which there must be one left, and checks it. */
tslt_status tslt_rows_fill(tslt_rows *rows, tslt_error *error);

/* Marks slots of the run as used. */
static inline void tslt_rows_advance(tslt_rows *rows, uint64_t count) {
    rows->run.count -= count;
    rows->slot += count;
}

/* Checks that the last list ends here if it should, where that costs no further read. */
tslt_status tslt_rows_pause(tslt_rows *rows, tslt_error *error);

void tslt_rows_close(tslt_rows *rows);

#endif
