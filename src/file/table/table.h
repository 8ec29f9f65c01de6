/* The columns of a table as tensors. A format says how to go through one leaf of its schema, and
 * the rules here decide what is a tensor, its name and shape, and what a null means. */
#ifndef TSLT_FILE_TABLE_TABLE_H
#define TSLT_FILE_TABLE_TABLE_H

#include "base/bytes.h"
#include "base/decoder.h"
#include "file/file.h"
#include "file/table/column.h"

#define TSLT_STRING_BATCH 256
#define TSLT_SHORT_ROW 256 /* the most slots in a row for `next_in_rows` */

typedef enum tslt_slot_kind {
    TSLT_SLOT_VALUE,
    TSLT_SLOT_NULL,
    TSLT_SLOT_EMPTY /* a list without items */
} tslt_slot_kind;

/* On the way from a row down to a leaf, a slot is where that way ends. This is a run of like slots:
 * each but the first is the next item of the innermost list around them, or else the next row. */
typedef struct tslt_slots {
    uint64_t count; /* 0 at the end of the group */
    tslt_slot_kind kind;
    const tslt_column *at; /* the leaf, or the field that is null or empty */
    unsigned repeat;       /* the first starts a row (0), or an item of the list at this level */
    bool ends_page;        /* to go on would cost another read */
} tslt_slots;

/* Where the blobs of one column live. `cursors` is made on first need. */
typedef struct tslt_unpacker {
    tslt_arena *arena;
    tslt_cursors *cursors;
} tslt_unpacker;

/* A group is a run of rows that is stored together: a record batch, or a row group. */
typedef struct tslt_table_reader {
    /* Makes a cursor, whose first call is `seek`. */
    tslt_status (*open)(const tslt_table *table, const tslt_column *leaf, void **cursor,
                        tslt_error *error);
    /* Moves to a slot of a group whose rows have `row_slots` each, or to an earlier one. */
    tslt_status (*seek)(void *cursor, size_t group, uint64_t slot, uint64_t row_slots,
                        uint64_t *reached, tslt_error *error);
    /* Values of the last run that were not taken are passed over. */
    tslt_status (*next)(void *cursor, tslt_slots *out, tslt_error *error);
    /* Optional. As `next`, for values that may fill many short rows. It gives those that stand
     * where rows with the `periods` of a tslt_leaf have them, from slot `inside` of a row on. If
     * there are none, `next` must follow. */
    tslt_status (*next_in_rows)(void *cursor, const uint64_t *periods, uint64_t inside,
                                tslt_slots *out, tslt_error *error);
    /* Takes values from the run. With `out` NULL it passes over them, or over strings. */
    tslt_status (*take)(void *cursor, size_t count, void *out, tslt_error *error);
    /* Takes from 1 to `*count` strings, which is at most TSLT_STRING_BATCH, and says how many. They
     * are valid until the next call. Unless `are_wanted`, only their sizes need be set. */
    tslt_status (*take_strings)(void *cursor, bool are_wanted, size_t *count, tslt_string *out,
                                tslt_error *error);
    void (*close)(void *cursor);

    /* Whether the metadata hints that the group has other than `slots` slots or, unless
     * `takes_nulls`, that some are null. */
    bool (*is_suspect)(const tslt_table *table, const tslt_column *leaf, size_t group,
                       uint64_t slots, bool takes_nulls);
    /* Optional. Gives the group's values if they lie end to end, in lists of these `lengths` and
     * without nulls, and otherwise an empty blob. A group without a view is checked on first use.
     */
    tslt_status (*view)(const tslt_table *table, const tslt_column *leaf, size_t group,
                        const int64_t *lengths, tslt_unpacker *unpacker, tslt_blob *out,
                        tslt_error *error);
} tslt_table_reader;

/* Embed it as the first member of the format's own state. */
struct tslt_table {
    const tslt_table_reader *reader;
    tslt_column *columns;
    size_t column_count;
    TSLT_LIST(uint64_t) ends; /* for each group: the rows up to its end */
    bool has_views;           /* `view` applies */

    tslt_cursors *cursors; /* shared by all leaves, which bounds their memory */
    tslt_blob origin;      /* an empty blob of its source, or zeroed: see tslt_producer.input */
    uint64_t name_bytes;   /* of the tensors so far */
};

/* A seek then costs many round trips, so each group is read by one thread, from its front. */
static inline bool tslt_table_is_remote(const tslt_table *table) {
    return table->origin.source && table->origin.source->expect;
}

static inline uint64_t tslt_table_first_row(const tslt_table *table, size_t group) {
    return group ? table->ends.items[group - 1] : 0;
}

static inline uint64_t tslt_table_group_rows(const tslt_table *table, size_t group) {
    return table->ends.items[group] - tslt_table_first_row(table, group);
}

static inline uint64_t tslt_table_rows(const tslt_table *table) {
    return tslt_table_first_row(table, table->ends.count);
}

static inline size_t tslt_table_group_of(const tslt_table *table, uint64_t row) {
    return tslt_first_above(table->ends.items, sizeof row, table->ends.count, row);
}

tslt_status tslt_table_add_group(tslt_arena *arena, tslt_table *table, int64_t rows,
                                 tslt_error *error);

/* Lists the tensors of one top-level column, which has been linked. What is no tensor is listed as
 * legal but not read. */
tslt_status tslt_table_list_column(tslt_file *file, tslt_table *table, size_t index,
                                   tslt_error *error);

/* Describes the tensor of one leaf. The table must live in the tensor's arena. */
tslt_status tslt_table_describe(tslt_table *table, const tslt_column *leaf, tslt_tensor *tensor,
                                tslt_error *error);

/* Makes `tensor` stand for a field, which the calls below rely on. `state_size` is at least that of
 * a tslt_leaf, which comes first in the tensor's state. */
tslt_status tslt_table_start_tensor(const tslt_table *table, const tslt_column *column,
                                    size_t state_size, tslt_tensor *tensor, tslt_error *error);

/* As tslt_tensor_catch. A legal tensor gets the rows as its only axis, and its field's digest as
 * its stored bytes. */
tslt_status tslt_table_catch(tslt_tensor *tensor, tslt_status status, const tslt_error *caught,
                             tslt_error *error);

/* ---- For the tensors of a file that has a `table` */

const tslt_column *tslt_table_column_of(const tslt_tensor *tensor);

/* NULL unless the column permutes its axes. */
const int64_t *tslt_table_strides_of(const tslt_tensor *tensor);

/* False for a column that is a tensor by its type alone, which no job leaves out unasked. */
bool tslt_table_is_optional(const tslt_tensor *tensor);

/* Resolves the tensor, and fails if it has a null or a ragged row. Of a large remote column it
 * looks only at the groups that the metadata makes suspect. */
tslt_status tslt_table_probe(const tslt_tensor *tensor, tslt_error *error);

/* Bytes that stand for all of the tensor's field. Reading them checks every value. */
tslt_blob tslt_table_stored(const tslt_tensor *tensor);

/* ---- For formats */

/* Adds "the metadata of the column ..." to the extras, if any of its fields has some that the
 * tensors do not carry. */
tslt_status tslt_table_list_metadata(tslt_file *file, const tslt_column *column, tslt_error *error);

/* A hash of all that lies under a field, whatever its groups, encodings and compression. It reads
 * and so checks every value. */
tslt_status tslt_table_digest(const tslt_table *table, const tslt_column *column, uint64_t out[2],
                              tslt_error *error);

/* The file is legal, so this is no error for `verify`. */
#define tslt_fail_null(error, row)                                                                 \
    tslt_fail(error, TSLT_ERROR_UNSUPPORTED, "null",                                               \
              "row %" PRIu64 " has a null, which a tensor cannot hold", (uint64_t)(row))

#define tslt_fail_row_count(error, table, group)                                                   \
    tslt_fail_invalid(error, "bad_length",                                                         \
                      "the column does not have the %" PRIu64 " rows declared from row %" PRIu64   \
                      " on",                                                                       \
                      tslt_table_group_rows(table, group), tslt_table_first_row(table, group))

#endif
