/* The canonical bytes of a leaf's strings, as a blob that decodes any range in bounded memory. */
#include "base/limits.h"
#include "base/parallel.h"
#include "file/table/rows.h"
#include "tensor/string_values.h"

#include <stdlib.h>

#define LENGTH_SIZE sizeof(uint64_t)
#define MARK_SPACING (256 * TSLT_KIB)
#define PARKED_CURSORS 8
#define STRINGS_PER_THREAD 65536
#define LARGEST_TOTAL (INT64_MAX / 2)

/* Where a string starts in the canonical bytes. */
typedef struct mark {
    uint64_t offset, slot;
} mark;

typedef struct string_index {
    const tslt_leaf *leaf;
    TSLT_LIST(mark) marks;
    uint64_t size;
} string_index;

/* Takes at least one string, and none from the slot `end` on. */
static tslt_status take_batch(tslt_rows *rows, uint64_t end, bool are_wanted, tslt_string *out,
                              size_t *count, tslt_error *error) {
    TSLT_TRY(tslt_rows_fill(rows, error));
    *count = tslt_min(tslt_min(rows->run.count, end - rows->slot), TSLT_STRING_BATCH);
    TSLT_TRY(rows->leaf->table->reader->take_strings(rows->cursor, are_wanted, count, out, error));
    tslt_rows_advance(rows, *count);
    return TSLT_OK;
}

/* ---- Reading */

typedef struct cursor {
    tslt_rows rows;
    const string_index *index;
    uint64_t position;
    tslt_string texts[TSLT_STRING_BATCH];
    size_t next, count; /* of those */
    uint64_t start;     /* of the next one, with its length */
} cursor;

static tslt_status open_cursor(const void *input, void **out, tslt_error *error) {
    cursor *at = *out = calloc(1, sizeof *at);
    TSLT_NEED(at, error);
    at->index = input;
    at->rows.leaf = at->index->leaf;
    return TSLT_OK;
}

static void close_cursor(void *owner) {
    tslt_rows_close(&((cursor *)owner)->rows);
    free(owner);
}

static tslt_status seek(void *owner, uint64_t offset, tslt_error *error) {
    cursor *at = owner;
    const mark *marks = at->index->marks.items;
    mark nearest =
        marks[tslt_first_above(&marks->offset, sizeof *marks, at->index->marks.count, offset) - 1];
    at->position = offset;
    if (at->rows.cursor && offset >= at->start && nearest.offset <= at->start)
        return TSLT_OK;
    at->start = nearest.offset;
    at->next = at->count = 0;
    return tslt_rows_seek(&at->rows, nearest.slot, error);
}

static tslt_status refill(cursor *at, tslt_error *error) {
    uint64_t slots = tslt_leaf_slots(at->rows.leaf);
    if (at->rows.slot == slots)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "the strings changed while they were read");
    at->next = 0;
    return take_batch(&at->rows, slots, true, at->texts, &at->count, error);
}

static tslt_status read_strings(void *owner, size_t size, bool is_last, void *to,
                                tslt_error *error) {
    (void)is_last;
    cursor *at = owner;
    uint8_t *out = to;
    uint64_t first = at->position, last = first + size;
    at->position = last;
    while (at->start < last) {
        if (at->next == at->count)
            TSLT_TRY(refill(at, error));
        tslt_string text = at->texts[at->next];
        tslt_strings_copy(text, at->start, first, last, out);
        uint64_t end = at->start + LENGTH_SIZE + text.size;
        if (end > last)
            break;
        at->start = end;
        at->next++;
    }
    return TSLT_OK;
}

/* ---- The index */

/* The slots that one thread measures. Its marks count from its own first string. */
typedef struct share {
    tslt_rows rows;
    uint64_t first, end;
    tslt_buffer marks;
    uint64_t size;
} share;

static tslt_status fail_total(tslt_error *error) {
    return tslt_fail_limit(error, "the strings add up to more than 2^62 bytes");
}

static tslt_status measure(share *part, tslt_error *error) {
    tslt_rows *rows = &part->rows;
    tslt_string texts[TSLT_STRING_BATCH];
    TSLT_TRY(tslt_rows_seek(rows, part->first, error));
    for (uint64_t next_mark = 0; rows->slot < part->end;) {
        mark here = {.offset = part->size, .slot = rows->slot};
        size_t count;
        TSLT_TRY(take_batch(rows, part->end, false, texts, &count, error));
        for (size_t i = 0; i < count; i++, here.slot++) {
            if (here.offset >= next_mark) {
                TSLT_TRY(tslt_progress(here.slot - part->first, part->end - part->first, error));
                tslt_buffer_append(&part->marks, &(mark){here.offset, here.slot}, sizeof here);
                next_mark = here.offset + MARK_SPACING;
            }
            here.offset += LENGTH_SIZE + texts[i].size;
            if (here.offset > LARGEST_TOTAL)
                return fail_total(error);
        }
        part->size = here.offset;
    }
    TSLT_NEED(!part->marks.failed, error);
    return tslt_rows_pause(rows, error);
}

static tslt_status measure_share(void *shares, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    /* A copy, so that threads do not write to one cache line. */
    share part = ((share *)shares)[index];
    tslt_status status = measure(&part, error);
    tslt_rows_close(&part.rows);
    ((share *)shares)[index] = part;
    return status;
}

static tslt_status add_share(tslt_arena *arena, string_index *index, const share *part,
                             tslt_error *error) {
    const mark *marks = (const mark *)part->marks.data;
    for (size_t i = 0; i < part->marks.size / sizeof *marks; i++)
        TSLT_NEED(
            TSLT_PUSH(arena, index->marks, (mark){index->size + marks[i].offset, marks[i].slot}),
            error);
    index->size += part->size;
    return index->size > LARGEST_TOTAL ? fail_total(error) : TSLT_OK;
}

static tslt_status make_index(tslt_arena *arena, string_index *index, tslt_error *error) {
    uint64_t slots = tslt_leaf_slots(index->leaf);
    size_t count = tslt_table_is_remote(index->leaf->table)
                       ? 1
                       : tslt_min(tslt_min(tslt_thread_limit(), PARKED_CURSORS),
                                  tslt_divide_up(slots, STRINGS_PER_THREAD));
    share shares[PARKED_CURSORS];
    for (size_t i = 0; i < count; i++)
        shares[i] = (share){.rows = {.leaf = index->leaf},
                            .first = slots / count * i,
                            .end = i + 1 < count ? slots / count * (i + 1) : slots};
    tslt_status status = tslt_parallel_for(count, count, measure_share, shares, error);
    for (size_t i = 0; i < count; i++) {
        if (status == TSLT_OK)
            status = add_share(arena, index, &shares[i], error);
        tslt_buffer_free(&shares[i].marks);
    }
    return status;
}

tslt_status tslt_leaf_strings(tslt_arena *arena, const tslt_leaf *leaf, tslt_blob *out,
                              tslt_error *error) {
    static const tslt_decoder decoder = {
        .open = open_cursor, .seek = seek, .read = read_strings, .close = close_cursor};
    string_index *index = TSLT_NEW(arena, string_index);
    tslt_cursors *cursors = tslt_cursors_new(arena, PARKED_CURSORS);
    TSLT_NEED(index && cursors, error);
    index->leaf = leaf;
    TSLT_TRY(make_index(arena, index, error));
    return tslt_blob_decoded_among(arena, cursors, &decoder, index, index->size, 1, out, error);
}
