#include "file/table/rows.h"

#include "base/parallel.h"
#include "base/text.h"

/* So far ahead, passing over slots is cheaper than a seek. */
#define NEAR_SLOTS 16384
#define BRIEF_RUNS 64
#define RUNS_PER_PROGRESS 4096

/* ---- The first row */

/* A list's length is that of the first one at its level. */
static tslt_status count_first_row(const tslt_leaf *leaf, void *cursor, int64_t *counts,
                                   tslt_error *error) {
    const tslt_table *table = leaf->table;
    size_t group = tslt_table_group_of(table, 0);
    TSLT_TRY(table->reader->seek(cursor, group, 0, 1, &(uint64_t){0}, error));
    tslt_slots run;
    TSLT_TRY(table->reader->next(cursor, &run, error));
    if (!run.count)
        return tslt_fail_row_count(error, table, group);
    if (run.kind == TSLT_SLOT_NULL && run.at->lists < leaf->column->lists)
        return tslt_fail_null(error, 0);
    unsigned open = run.at->lists; /* the levels that are still in their first list */
    for (unsigned level = 0; level < open; level++)
        counts[level] = 1;
    for (uint64_t runs = 1; open; runs++) {
        if (run.at->lists == open)
            counts[open - 1] += (int64_t)run.count - 1;
        if (runs % RUNS_PER_PROGRESS == 0)
            TSLT_TRY(tslt_progress(runs, 0, error));
        TSLT_TRY(table->reader->next(cursor, &run, error));
        open = run.count ? tslt_min(open, run.repeat) : 0;
        if (open && run.repeat == open)
            counts[open - 1]++;
    }
    return TSLT_OK;
}

static tslt_status find_lengths(tslt_leaf *leaf, tslt_error *error) {
    bool varies = false;
    for (const tslt_column *at = leaf->column; at; at = at->parent)
        varies |= at->kind == TSLT_COLUMN_LIST;
    if (varies && tslt_table_rows(leaf->table)) {
        void *cursor;
        TSLT_TRY(leaf->table->reader->open(leaf->table, leaf->column, &cursor, error));
        tslt_status status = count_first_row(leaf, cursor, leaf->lengths, error);
        leaf->table->reader->close(cursor);
        TSLT_TRY(status);
    }
    for (const tslt_column *at = leaf->column; at; at = at->parent)
        if (at->kind == TSLT_COLUMN_FIXED_LIST)
            leaf->lengths[at->lists] = at->size;
    return TSLT_OK;
}

tslt_status tslt_leaf_measure(tslt_arena *arena, tslt_leaf *leaf, tslt_error *error) {
    unsigned lists = leaf->column->lists;
    if (lists > TSLT_MAX_RANK)
        return tslt_fail_limit(error, "the rank is past the limit of %d", TSLT_MAX_RANK);
    leaf->lengths = TSLT_NEW_ARRAY(arena, int64_t, lists + 1);
    leaf->periods = TSLT_NEW_ARRAY(arena, uint64_t, lists + 1);
    TSLT_NEED(leaf->lengths && leaf->periods, error);
    TSLT_TRY(find_lengths(leaf, error));
    while (leaf->levels < lists && leaf->lengths[leaf->levels])
        leaf->levels++;
    leaf->periods[leaf->levels] = 1;
    bool fits = true;
    for (unsigned level = leaf->levels; level-- > 0;)
        fits &=
            tslt_multiply(leaf->periods[level + 1], leaf->lengths[level], &leaf->periods[level]);
    if (!fits || !tslt_multiply(leaf->periods[0], tslt_table_rows(leaf->table), &(int64_t){0}))
        return tslt_fail_invalid(error, "bad_length", "the lists hold more than 2^63 items");
    return TSLT_OK;
}

bool tslt_leaf_is_suspect(const tslt_leaf *leaf, size_t group) {
    uint64_t slots = tslt_table_group_rows(leaf->table, group) * leaf->periods[0];
    return slots && leaf->table->reader->is_suspect(leaf->table, leaf->column, group, slots,
                                                    tslt_leaf_takes_nulls(leaf));
}

/* ---- The other rows */

static tslt_status fail_ragged(const tslt_leaf *leaf, uint64_t row, tslt_error *error) {
    return tslt_fail(error, TSLT_ERROR_UNSUPPORTED, "ragged",
                     "the rows are ragged: row %" PRIu64 " does not have the shape %s", row,
                     tslt_shape_text(leaf->lengths, leaf->column->lists).text);
}

static tslt_status check_in_group(const tslt_rows *rows, tslt_error *error) {
    return rows->run.count <= rows->end - rows->slot
               ? TSLT_OK
               : tslt_fail_row_count(error, rows->leaf->table, rows->group);
}

/* All slots before the run are as they should be, so its place tells its row. */
static tslt_status check_run(const tslt_rows *rows, tslt_error *error) {
    const tslt_leaf *leaf = rows->leaf;
    const tslt_slots *run = &rows->run;
    uint64_t row = rows->slot / leaf->periods[0], inside = rows->slot % leaf->periods[0];
    unsigned repeat = 0;
    while (inside && inside % leaf->periods[repeat])
        repeat++;
    if (repeat != (run->count ? run->repeat : 0))
        return fail_ragged(leaf, repeat || !row ? row : row - 1, error);
    if (!run->count != (rows->slot == rows->end))
        return tslt_fail_row_count(error, leaf->table, rows->group);
    if (!run->count)
        return TSLT_OK;
    if (run->kind == TSLT_SLOT_NULL &&
        (run->at->lists < leaf->column->lists || !tslt_leaf_takes_nulls(leaf)))
        return tslt_fail_null(error, row);
    if (run->at->lists != leaf->levels ||
        (run->kind == TSLT_SLOT_EMPTY) != (leaf->levels < leaf->column->lists))
        return fail_ragged(leaf, row, error);
    if (!leaf->levels)
        return check_in_group(rows, error);
    uint64_t length = leaf->periods[leaf->levels - 1];
    return run->count <= length - (inside ? inside % length : 0) ? TSLT_OK
                                                                 : fail_ragged(leaf, row, error);
}

static tslt_status next_run(tslt_rows *rows, tslt_error *error) {
    const tslt_leaf *leaf = rows->leaf;
    const tslt_table_reader *reader = leaf->table->reader;
    if (reader->next_in_rows && leaf->levels && leaf->levels == leaf->column->lists &&
        leaf->periods[0] <= TSLT_SHORT_ROW) {
        TSLT_TRY(reader->next_in_rows(rows->cursor, leaf->periods, rows->slot % leaf->periods[0],
                                      &rows->run, error));
        if (rows->run.count)
            return check_in_group(rows, error);
    }
    TSLT_TRY(reader->next(rows->cursor, &rows->run, error));
    return check_run(rows, error);
}

/* Moves to the slot or to an earlier one. */
static tslt_status jump(tslt_rows *rows, uint64_t slot, tslt_error *error) {
    const tslt_table *table = rows->leaf->table;
    uint64_t row_slots = rows->leaf->periods[0], reached;
    if (!rows->cursor)
        TSLT_TRY(table->reader->open(table, rows->leaf->column, &rows->cursor, error));
    rows->group = tslt_table_group_of(table, slot / row_slots);
    rows->start = tslt_table_first_row(table, rows->group) * row_slots;
    rows->end = table->ends.items[rows->group] * row_slots;
    rows->run = (tslt_slots){.ends_page = true};
    TSLT_TRY(table->reader->seek(rows->cursor, rows->group, slot - rows->start, row_slots, &reached,
                                 error));
    rows->slot = rows->start + reached;
    return TSLT_OK;
}

tslt_status tslt_rows_fill(tslt_rows *rows, tslt_error *error) {
    if (rows->run.count)
        return TSLT_OK;
    TSLT_TRY(next_run(rows, error));
    if (rows->run.count)
        return TSLT_OK;
    TSLT_TRY(jump(rows, rows->slot, error));
    return next_run(rows, error);
}

/* With `in_page`, it stops at the end of the page in hand. */
static tslt_status pass_over(tslt_rows *rows, uint64_t slot, bool in_page, tslt_error *error) {
    const tslt_table_reader *reader = rows->leaf->table->reader;
    while (rows->slot < slot && (rows->run.count || !in_page || !rows->run.ends_page)) {
        if (!rows->run.count)
            TSLT_TRY(next_run(rows, error));
        uint64_t count = tslt_min(rows->run.count, slot - rows->slot);
        if (rows->run.kind == TSLT_SLOT_VALUE)
            TSLT_TRY(reader->take(rows->cursor, count, NULL, error));
        tslt_rows_advance(rows, count);
    }
    return TSLT_OK;
}

tslt_status tslt_rows_seek(tslt_rows *rows, uint64_t slot, tslt_error *error) {
    if (rows->cursor && slot < rows->end && slot - rows->slot <= NEAR_SLOTS) {
        TSLT_TRY(pass_over(rows, slot, true, error));
        if (rows->slot == slot)
            return TSLT_OK;
    }
    TSLT_TRY(jump(rows, slot, error));
    return pass_over(rows, slot, false, error);
}

tslt_status tslt_rows_pause(tslt_rows *rows, tslt_error *error) {
    bool is_free = !rows->run.ends_page || rows->slot == rows->end;
    return !rows->run.count && is_free ? next_run(rows, error) : TSLT_OK;
}

void tslt_rows_close(tslt_rows *rows) {
    if (rows->cursor)
        rows->leaf->table->reader->close(rows->cursor);
    rows->cursor = NULL;
}

/* A search for odd rows, in which each group is cut into `shares` equal runs of slots. */
typedef struct search {
    const tslt_leaf *leaf;
    size_t shares;
    bool is_brief;
} search;

static tslt_status check_share(const search *how, tslt_rows *rows, size_t group, size_t share,
                               tslt_error *error) {
    const tslt_leaf *leaf = how->leaf;
    uint64_t size = tslt_table_group_rows(leaf->table, group) * leaf->periods[0] / how->shares;
    uint64_t first = tslt_table_first_row(leaf->table, group) * leaf->periods[0] + share * size;
    uint64_t end = share + 1 < how->shares ? first + size : UINT64_MAX;
    TSLT_TRY(jump(rows, first, error));
    for (uint64_t runs = 1; rows->slot < end; runs++) {
        TSLT_TRY(next_run(rows, error));
        if (!rows->run.count || (how->is_brief && (rows->run.ends_page || runs == BRIEF_RUNS)))
            return TSLT_OK;
        tslt_rows_advance(rows, rows->run.count);
        if (runs % RUNS_PER_PROGRESS == 0)
            TSLT_TRY(tslt_progress(rows->slot - rows->start, rows->end - rows->start, error));
    }
    return TSLT_OK;
}

static tslt_status search_share(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    const search *how = user;
    size_t group = index / how->shares;
    if (!tslt_table_group_rows(how->leaf->table, group))
        return TSLT_OK;
    tslt_rows rows = {.leaf = how->leaf};
    tslt_status status = check_share(how, &rows, group, index % how->shares, error);
    tslt_rows_close(&rows);
    return status;
}

tslt_status tslt_leaf_check(const tslt_leaf *leaf, size_t group, bool is_brief, tslt_error *error) {
    return search_share(&(search){.leaf = leaf, .shares = 1, .is_brief = is_brief}, group, 0,
                        error);
}

tslt_status tslt_leaf_check_groups(const tslt_leaf *leaf, size_t count, size_t threads,
                                   tslt_error *error) {
    search how = {.leaf = leaf,
                  .shares =
                      count < 4 * threads && !tslt_table_is_remote(leaf->table) ? threads : 1};
    return tslt_parallel_for(count * how.shares, threads, search_share, &how, error);
}
