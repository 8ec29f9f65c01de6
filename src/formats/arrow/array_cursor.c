/* Going through the slots of one leaf, for every type of array. */
#include "base/bytes.h"
#include "formats/arrow/schema.h"
#include "formats/arrow/step.h"

#include <stdlib.h>

/* Runs, dictionaries of lists and list views let a few bytes stand for any number of items. A batch
 * may have this many, and more for each bit that the leaf's arrays can hold. */
#define FREE_ITEMS ((uint64_t)1 << 24)
#define LIKELY_BEST_RATIO 1024

/* What is left of the rows, or of a list. */
typedef struct frame {
    size_t step; /* the items' */
    const tslt_column_data *array;
    uint64_t next, end;
} frame;

typedef struct cursor {
    const tslt_table *table;
    tslt_array_step *steps; /* from the top-level column down to the leaf */
    size_t step_count;
    tslt_array_step *run_ends; /* for each step; used by those that are runs */
    frame *frames;             /* the rows, and then each list */
    unsigned level;            /* of the innermost frame in use */
    uint64_t item;             /* the leaf's next value */
    uint64_t allowance;
} cursor;

/* Like items of one array. */
typedef struct place {
    const tslt_column_data *array;
    uint64_t item, count;
    bool are_null;
} place;

static void close_cursor(void *owner) {
    cursor *at = owner;
    for (size_t i = 0; at->steps && i < 2 * at->step_count; i++)
        tslt_array_step_close(&at->steps[i]);
    free(at->steps);
    free(at->frames);
    free(at);
}

static tslt_status open_cursor(const tslt_table *table, const tslt_column *leaf, void **out,
                               tslt_error *error) {
    cursor *at = calloc(1, sizeof *at);
    TSLT_NEED(at, error);
    size_t count = tslt_column_height(leaf) + 1;
    *at = (cursor){.table = table,
                   .steps = calloc(2 * count, sizeof *at->steps),
                   .step_count = count,
                   .frames = calloc(leaf->lists + 1, sizeof *at->frames)};
    if (!at->steps || !at->frames) {
        close_cursor(at);
        return tslt_fail_memory(error);
    }
    at->run_ends = at->steps + count;
    bool is_big_endian = ((const tslt_arrays *)table)->is_big_endian;
    for (const tslt_column *column = leaf; count--; column = column->parent) {
        at->steps[count] = (tslt_array_step){.column = column, .is_big_endian = is_big_endian};
        at->run_ends[count] =
            (tslt_array_step){.column = column->children, .is_big_endian = is_big_endian};
    }
    *out = at;
    return TSLT_OK;
}

static uint64_t allowance_of(const cursor *at, size_t batch) {
    uint64_t allowance = FREE_ITEMS;
    for (size_t i = 0; i < at->step_count; i++) {
        const tslt_column_data *array = tslt_array_of(at->table, at->steps[i].column, batch);
        for (size_t j = 0; array && j < array->buffer_count; j++)
            allowance += tslt_min(array->buffers[j].size, UINT32_MAX * (uint64_t)256) * 8 *
                         (array->codec ? LIKELY_BEST_RATIO : 1);
    }
    return allowance;
}

static tslt_status seek(void *owner, size_t batch, uint64_t slot, uint64_t row_slots,
                        uint64_t *reached, tslt_error *error) {
    (void)error;
    cursor *at = owner;
    at->level = 0;
    at->frames[0] = (frame){.array = tslt_array_of(at->table, at->steps[0].column, batch),
                            .next = slot / row_slots,
                            .end = tslt_table_group_rows(at->table, batch)};
    at->allowance = allowance_of(at, batch);
    *reached = slot - slot % row_slots;
    return TSLT_OK;
}

/* Fields that share a dictionary may disagree about its type. */
static tslt_status enter_child(place *items, size_t child, tslt_error *error) {
    if (child >= items->array->child_count)
        return tslt_fail_invalid(error, "bad_batch", "a dictionary does not have its field's type");
    items->array = &items->array->children[child];
    return TSLT_OK;
}

static tslt_status enter_dictionary(tslt_array_step *step, place *items, tslt_error *error) {
    const tslt_dictionary *dictionary = items->array->dictionary;
    uint64_t index;
    TSLT_TRY(tslt_array_step_integer(step, TSLT_BUFFER_VALUES, step->column->dtype, items->item,
                                     &index, error));
    size_t count = dictionary ? dictionary->ends.count : 0;
    uint64_t entries = count ? dictionary->ends.items[count - 1] : 0;
    if (index >= entries)
        return tslt_fail_invalid(error, "dictionary_range",
                                 "an index is %" PRId64 ", and the dictionary has %" PRIu64
                                 " entries",
                                 (int64_t)index, entries);
    size_t part = tslt_first_above(dictionary->ends.items, sizeof index, count, index);
    *items = (place){.array = &dictionary->parts.items[part],
                     .item = index - (part ? dictionary->ends.items[part - 1] : 0),
                     .count = 1};
    return TSLT_OK;
}

static tslt_status enter_run(tslt_array_step *ends, place *items, tslt_error *error) {
    place first = *items;
    TSLT_TRY(enter_child(&first, 0, error));
    TSLT_TRY(tslt_array_locate(first.array, &(uint64_t){0}, 0, error));
    TSLT_TRY(tslt_array_step_bind(ends, first.array, error));
    uint64_t low = 0;
    for (uint64_t high = (uint64_t)first.array->length, end; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        TSLT_TRY(tslt_array_step_integer(ends, TSLT_BUFFER_VALUES, ends->column->dtype, middle,
                                         &end, error));
        if (end > items->item)
            high = middle;
        else
            low = middle + 1;
    }
    items->item = low;
    items->count = 1;
    return enter_child(items, 1, error);
}

/* An item of another member counts as null on the way to this leaf. */
static tslt_status enter_union(tslt_array_step *step, size_t member, place *items,
                               tslt_error *error) {
    const tslt_arrow_union *type = tslt_arrow_field_type(step->column->own);
    uint64_t id;
    TSLT_TRY(tslt_array_step_integer(step, TSLT_BUFFER_VALUES, TSLT_INT8, items->item, &id, error));
    items->count = 1;
    items->are_null = id != (tslt_arrow_union_type_ids_count(type)
                                 ? (uint64_t)tslt_arrow_union_type_ids(type, member)
                                 : member);
    if (items->are_null)
        return TSLT_OK;
    if (tslt_arrow_union_mode(type) == TSLT_ARROW_UNION_MODE_DENSE)
        TSLT_TRY(tslt_array_step_integer(step, TSLT_BUFFER_SECOND, TSLT_INT32, items->item,
                                         &items->item, error));
    return enter_child(items, member, error);
}

/* Follows the items from step `*index` down to a null, a list or the leaf. */
static tslt_status descend(cursor *at, size_t *index, place *items, tslt_error *error) {
    for (;; ++*index) {
        tslt_array_step *step = &at->steps[*index];
        const tslt_column *column = step->column;
        TSLT_TRY(tslt_array_locate(items->array, &items->item, items->count, error));
        TSLT_TRY(tslt_array_step_bind(step, items->array, error));
        TSLT_TRY(tslt_array_step_nulls(step, items->item, &items->count, &items->are_null, error));
        if (items->are_null || !column->child_count || tslt_column_is_list(column))
            return TSLT_OK;
        size_t member = (size_t)(step[1].column - column->children);
        if (column->kind == TSLT_COLUMN_DICTIONARY)
            TSLT_TRY(enter_dictionary(step, items, error));
        else if (column->kind == TSLT_COLUMN_RUNS)
            TSLT_TRY(enter_run(&at->run_ends[*index], items, error));
        else if (column->kind == TSLT_COLUMN_UNION)
            TSLT_TRY(enter_union(step, member, items, error));
        else
            TSLT_TRY(enter_child(items, member, error));
        if (items->are_null)
            return TSLT_OK;
    }
}

static tslt_status find_list(tslt_array_step *step, place *items, tslt_error *error) {
    if (step->column->kind == TSLT_COLUMN_LIST) {
        TSLT_TRY(tslt_array_step_range(step, items->item, &items->item, &items->count, error));
    } else {
        items->count = (uint64_t)step->column->size;
        if (!tslt_multiply(items->item, items->count, &items->item) || items->item > INT64_MAX)
            return tslt_fail_invalid(error, "bad_length", "the lists hold more than 2^63 items");
    }
    return enter_child(items, 0, error);
}

static tslt_status next(void *owner, tslt_slots *out, tslt_error *error) {
    cursor *at = owner;
    while (at->level && at->frames[at->level].next == at->frames[at->level].end)
        at->level--;
    *out = (tslt_slots){.repeat = at->level};
    if (at->frames[at->level].next == at->frames[at->level].end)
        return TSLT_OK;
    if (!at->allowance--)
        return tslt_fail_limit(error, "a batch has more items than the limit for its size");
    for (;;) {
        frame *from = &at->frames[at->level];
        size_t index = from->step;
        place items = {.array = from->array, .item = from->next, .count = from->end - from->next};
        TSLT_TRY(descend(at, &index, &items, error));
        out->at = at->steps[index].column;
        bool is_list = !items.are_null && tslt_column_is_list(out->at);
        out->count = is_list ? 1 : items.count;
        out->kind = is_list ? TSLT_SLOT_EMPTY : items.are_null ? TSLT_SLOT_NULL : TSLT_SLOT_VALUE;
        from->next += out->count;
        at->item = items.item;
        if (is_list)
            TSLT_TRY(find_list(&at->steps[index], &items, error));
        if (!is_list || !items.count)
            return TSLT_OK;
        at->frames[++at->level] = (frame){.step = index + 1,
                                          .array = items.array,
                                          .next = items.item,
                                          .end = items.item + items.count};
    }
}

static tslt_status take(void *owner, size_t count, void *out, tslt_error *error) {
    cursor *at = owner;
    at->item += count;
    return out ? tslt_array_step_values(&at->steps[at->step_count - 1], at->item - count, count,
                                        out, error)
               : TSLT_OK;
}

/* One at a time, since the next may move the cache that it lies in. */
static tslt_status take_strings(void *owner, bool are_wanted, size_t *count, tslt_string *out,
                                tslt_error *error) {
    cursor *at = owner;
    *count = 1;
    return tslt_array_step_string(&at->steps[at->step_count - 1], at->item++, are_wanted, out,
                                  error);
}

const tslt_table_reader tslt_array_reader = {
    .open = open_cursor,
    .seek = seek,
    .next = next,
    .take = take,
    .take_strings = take_strings,
    .close = close_cursor,
    .is_suspect = tslt_array_is_suspect,
    .view = tslt_array_view,
};
