/* The parts' groups of rows, end to end. The columns are those of the first part. */
#include "file/table/parts.h"

#include "base/text.h"
#include "file/collection/collection.h"
#include "file/metadata.h"
#include "file/table/table.h"

#include <stdlib.h>

typedef struct joined {
    tslt_table table;
    tslt_companion **parts;
    uint64_t *group_ends; /* for each part */
    size_t count;
} joined;

/* A group and a field as the part that holds them has them. */
typedef struct place {
    const tslt_file *part;
    const tslt_table *table;
    const tslt_column *column;
    size_t group;
} place;

typedef struct cursor {
    const joined *whole;
    const tslt_column *leaf;
    place in;
    void *inner;
} cursor;

/* The field of `other` that stands where `column` does in `table`. */
static const tslt_column *counterpart(const tslt_table *table, const tslt_column *column,
                                      const tslt_table *other) {
    const tslt_column *parent = column->parent;
    return parent ? &counterpart(table, parent, other)->children[column - parent->children]
                  : &other->columns[column - table->columns];
}

static place place_of(const tslt_table *table, const tslt_column *column, size_t group) {
    const joined *whole = (const joined *)table;
    size_t index = tslt_first_above(whole->group_ends, sizeof(uint64_t), whole->count, group);
    const tslt_file *part = whole->parts[index]->part;
    return (place){.part = part,
                   .table = part->table,
                   .column = counterpart(table, column, part->table),
                   .group = group - (index ? whole->group_ends[index - 1] : 0)};
}

static tslt_status open_cursor(const tslt_table *table, const tslt_column *leaf, void **out,
                               tslt_error *error) {
    cursor *at = *out = calloc(1, sizeof *at);
    TSLT_NEED(at, error);
    *at = (cursor){.whole = (const joined *)table, .leaf = leaf};
    return TSLT_OK;
}

static void leave_part(cursor *at) {
    if (at->inner)
        at->in.table->reader->close(at->inner);
    at->inner = NULL;
}

static void close_cursor(void *owner) {
    leave_part(owner);
    free(owner);
}

static tslt_status seek(void *owner, size_t group, uint64_t slot, uint64_t row_slots,
                        uint64_t *reached, tslt_error *error) {
    cursor *at = owner;
    place next = place_of(&at->whole->table, at->leaf, group);
    if (next.part != at->in.part)
        leave_part(at);
    at->in = next;
    const tslt_table_reader *reader = next.table->reader;
    if (!at->inner)
        TSLT_TRY(reader->open(next.table, next.column, &at->inner, error));
    return tslt_in_file(reader->seek(at->inner, next.group, slot, row_slots, reached, error),
                        next.part->name, error);
}

static tslt_status next(void *owner, tslt_slots *out, tslt_error *error) {
    cursor *at = owner;
    return tslt_in_file(at->in.table->reader->next(at->inner, out, error), at->in.part->name,
                        error);
}

static tslt_status next_in_rows(void *owner, const uint64_t *periods, uint64_t inside,
                                tslt_slots *out, tslt_error *error) {
    cursor *at = owner;
    const tslt_table_reader *reader = at->in.table->reader;
    out->count = 0;
    return reader->next_in_rows
               ? tslt_in_file(reader->next_in_rows(at->inner, periods, inside, out, error),
                              at->in.part->name, error)
               : TSLT_OK;
}

static tslt_status take(void *owner, size_t count, void *out, tslt_error *error) {
    cursor *at = owner;
    return tslt_in_file(at->in.table->reader->take(at->inner, count, out, error), at->in.part->name,
                        error);
}

static tslt_status take_strings(void *owner, bool are_wanted, size_t *count, tslt_string *out,
                                tslt_error *error) {
    cursor *at = owner;
    return tslt_in_file(
        at->in.table->reader->take_strings(at->inner, are_wanted, count, out, error),
        at->in.part->name, error);
}

static bool is_suspect(const tslt_table *table, const tslt_column *leaf, size_t group,
                       uint64_t slots, bool takes_nulls) {
    place in = place_of(table, leaf, group);
    return in.table->reader->is_suspect(in.table, in.column, in.group, slots, takes_nulls);
}

static tslt_status view(const tslt_table *table, const tslt_column *leaf, size_t group,
                        const int64_t *lengths, tslt_unpacker *unpacker, tslt_blob *out,
                        tslt_error *error) {
    place in = place_of(table, leaf, group);
    return tslt_in_file(
        in.table->reader->view(in.table, in.column, in.group, lengths, unpacker, out, error),
        in.part->name, error);
}

static const tslt_table_reader reader = {
    .open = open_cursor,
    .seek = seek,
    .next = next,
    .next_in_rows = next_in_rows,
    .take = take,
    .take_strings = take_strings,
    .close = close_cursor,
    .is_suspect = is_suspect,
    .view = view,
};

/* ---- Opening */

/* Offsets and indices may differ in width, and list items in name. */
static bool have_one_type(const tslt_column *a, const tslt_column *b) {
    bool is_named = !a->parent || !tslt_column_is_list(a->parent);
    bool is_equal =
        a->kind == b->kind && a->child_count == b->child_count &&
        (a->kind == TSLT_COLUMN_DICTIONARY || a->size == b->size) &&
        (a->kind != TSLT_COLUMN_VALUES || a->dtype == b->dtype) &&
        tslt_string_equal(tslt_string_of(a->other_type), tslt_string_of(b->other_type)) &&
        tslt_string_equal(tslt_column_value(a, TSLT_KEY_PARAMETERS),
                          tslt_column_value(b, TSLT_KEY_PARAMETERS)) &&
        (!is_named || tslt_string_equal(a->name, b->name));
    for (size_t i = 0; is_equal && i < a->child_count; i++)
        is_equal = have_one_type(&a->children[i], &b->children[i]);
    return is_equal;
}

static tslt_status check_schema(const tslt_companion *first, const tslt_companion *other,
                                tslt_error *error) {
    const tslt_table *a = first->part->table, *b = other->part->table;
    size_t same = 0, count = tslt_min(a->column_count, b->column_count);
    while (same < count && have_one_type(&a->columns[same], &b->columns[same]))
        same++;
    if (same == a->column_count && same == b->column_count)
        return TSLT_OK;
    return tslt_fail_invalid(
        error, "bad_schema", "the parts %s and %s have different schemas, from the column %s on",
        tslt_quote(first->about.location).text, tslt_quote(other->about.location).text,
        tslt_quote((same < a->column_count ? a : b)->columns[same].name).text);
}

tslt_status tslt_table_verify_parts(const tslt_file *file, tslt_findings *findings,
                                    tslt_error *error) {
    const joined *whole = (const joined *)file->table;
    for (size_t i = 0; i < whole->count; i++)
        TSLT_TRY(tslt_file_verify_format(whole->parts[i]->part, findings, error));
    return TSLT_OK;
}

static tslt_status join(tslt_file *file, joined *whole, tslt_error *error) {
    for (size_t i = 0; i < whole->count; i++) {
        const tslt_companion *part = whole->parts[i];
        if (!part->part)
            return tslt_fault_raise(&part->fault, error);
        TSLT_TRY(check_schema(whole->parts[0], part, error));
        const tslt_table *table = part->part->table;
        for (size_t group = 0; group < table->ends.count; group++)
            TSLT_TRY(tslt_table_add_group(file->arena, &whole->table,
                                          (int64_t)tslt_table_group_rows(table, group), error));
        whole->group_ends[i] = whole->table.ends.count;
    }
    const tslt_file *first = whole->parts[0]->part;
    whole->table.columns = first->table->columns;
    whole->table.column_count = first->table->column_count;
    whole->table.origin = first->table->origin;
    whole->table.has_views = first->table->has_views;
    /* As in pyarrow's datasets, the first part's metadata stands for all. */
    return tslt_file_copy_metadata(file, first, error);
}

tslt_status tslt_table_open_folder(tslt_file *file, const tslt_store_entries *entries,
                                   tslt_error *error) {
    joined *whole = TSLT_NEW(file->arena, joined);
    TSLT_NEED(whole, error);
    tslt_string *names;
    TSLT_TRY(tslt_table_find_parts(file, entries, &names, &whole->count, error));
    whole->parts = TSLT_NEW_ARRAY(file->arena, tslt_companion *, whole->count);
    whole->group_ends = TSLT_NEW_ARRAY(file->arena, uint64_t, whole->count);
    TSLT_NEED(whole->parts && whole->group_ends, error);
    TSLT_TRY(tslt_file_add_parts(file, file->format, names, whole->count, whole->parts, error));
    whole->table.reader = &reader;
    TSLT_TRY(join(file, whole, error));
    file->table = &whole->table;
    for (size_t i = 0; i < whole->table.column_count; i++)
        TSLT_TRY(tslt_table_list_column(file, &whole->table, i, error));
    return TSLT_OK;
}
