/* Reading a table: while threads parse one batch of text, one of them fetches the next. */
#include "base/limits.h"
#include "file/text/fields.h"
#include "file/text/parse.h"

#include <stdlib.h>

#define CHUNK_SIZE (128 * TSLT_KIB)
#define BATCH_PER_THREAD (3 * TSLT_MIB)
#define MAX_THREADS 16

typedef struct reading {
    const tslt_text_form *form;
    tslt_text_table *table;
    uint64_t capacity;
    tslt_lines *lines;
    tslt_string batch;
    size_t threads;
    tslt_scratch *scratch; /* for each worker */
} reading;

/* The first start of a line from `offset` on. */
static size_t line_start(tslt_string batch, size_t offset) {
    if (!offset || offset >= batch.size)
        return tslt_min(offset, batch.size);
    tslt_string rest = {batch.data + offset - 1, batch.size - offset + 1};
    tslt_take_line(&rest);
    return batch.size - rest.size;
}

static void add_facts(tslt_text_facts *whole, const tslt_text_facts *part, size_t rank) {
    if (!whole->odd_line && part->odd_line)
        whole->odd_line = whole->lines + part->odd_line;
    for (size_t axis = 0; axis < rank; axis++) {
        whole->largest[axis] = tslt_max(whole->largest[axis], part->largest[axis]);
        if (!whole->zero_lines[axis] && part->zero_lines[axis])
            whole->zero_lines[axis] = whole->lines + part->zero_lines[axis];
    }
    whole->count += part->count;
    whole->lines += part->lines;
    whole->has_large_values |= part->has_large_values;
}

static void copy_entries(const reading *work, const tslt_parsed *parsed, uint64_t first) {
    const tslt_text_form *form = work->form;
    size_t count = parsed->facts.count;
    for (size_t column = 0; column <= form->rank; column++) {
        bool is_index = column < form->rank;
        size_t width = tslt_dtype_width(is_index ? form->index_dtype : form->dtype);
        char *array = is_index ? work->table->indices[column] : work->table->values;
        tslt_index words = tslt_index_of(parsed->indices + column * parsed->stride, TSLT_INT64, 0);
        if (is_index)
            tslt_index_copy(&words, 0, count, width, array + first * width);
        else
            memcpy(array + first * width, parsed->values, count * width);
        tslt_array_look_ahead(array, work->capacity * width, first * width,
                              (first + count) * width);
    }
}

static tslt_status read_chunk(const reading *work, size_t chunk, tslt_turn *turn,
                              tslt_error *error) {
    const tslt_text_form *form = work->form;
    size_t start = line_start(work->batch, chunk * CHUNK_SIZE);
    tslt_string text = {work->batch.data + start,
                        line_start(work->batch, (chunk + 1) * CHUNK_SIZE) - start};
    tslt_parsed parsed = {.stride = tslt_text_bound(form, text.size)};
    parsed.indices = tslt_scratch_reserve(&work->scratch[turn->worker],
                                          parsed.stride * (form->rank + 2) * sizeof(uint64_t));
    TSLT_NEED(parsed.indices, error);
    parsed.values = parsed.indices + form->rank * parsed.stride;
    tslt_status status = tslt_text_parse(form, text, UINT64_MAX, &parsed, error);
    TSLT_TRY(tslt_turn_begin(turn, error));
    tslt_text_facts *facts = &work->table->facts;
    uint64_t first = facts->count;
    if (parsed.facts.count > form->count - first)
        status = tslt_text_parse(form, text, form->count - first, &parsed, error);
    add_facts(facts, &parsed.facts, form->rank);
    if (status != TSLT_OK)
        return tslt_fail_on_line(error, error->code, facts->lines, "%s", error->cause);
    tslt_turn_end(turn);
    copy_entries(work, &parsed, first);
    return TSLT_OK;
}

static tslt_status run_task(void *user, tslt_turn *turn, tslt_error *error) {
    const reading *work = user;
    if (turn->index)
        return read_chunk(work, turn->index - 1, turn, error);
    tslt_turn_end(turn);
    return tslt_lines_refill(work->lines, work->threads * BATCH_PER_THREAD, error);
}

static tslt_status resize(void **array, uint64_t count, uint64_t capacity, tslt_dtype dtype,
                          tslt_error *error) {
    void *resized;
    TSLT_TRY(tslt_array_allocate(&resized, capacity, tslt_dtype_width(dtype), error));
    if (*array)
        memcpy(resized, *array, count * tslt_dtype_width(dtype));
    free(*array);
    *array = resized;
    return TSLT_OK;
}

/* Untouched room costs nothing, so only gzipped text of unknown length ever needs this twice. */
static tslt_status make_room(reading *work, tslt_error *error) {
    const tslt_text_form *form = work->form;
    tslt_text_table *table = work->table;
    uint64_t count = table->facts.count;
    uint64_t needed = tslt_min(count + tslt_text_bound(form, work->batch.size), form->count);
    if (table->values && needed <= work->capacity)
        return TSLT_OK;
    bool trusts_count = work->lines->gunzip && form->count != TSLT_ANY_COUNT;
    uint64_t expected = tslt_text_bound(form, form->source->size *
                                                  (trusts_count ? TSLT_GREATEST_DEFLATE_RATIO : 1));
    work->capacity = tslt_min(tslt_max(2 * needed, expected), form->count);
    uint64_t room = work->capacity << form->is_mirrored;
    for (size_t axis = 0; axis < form->rank; axis++)
        TSLT_TRY(resize(&table->indices[axis], count, room, form->index_dtype, error));
    return resize(&table->values, count, room, form->dtype, error);
}

static tslt_status read_batches(void *user, tslt_lines *lines, tslt_error *error) {
    reading *work = user;
    work->lines = lines;
    for (tslt_string line; lines->number < work->form->header_lines;) {
        TSLT_TRY(tslt_lines_next(lines, &line, error));
        if (!line.size)
            break;
    }
    work->table->facts.lines = lines->number;
    do {
        work->batch = lines->batch;
        size_t chunks = tslt_divide_up(work->batch.size, CHUNK_SIZE);
        TSLT_TRY(make_room(work, error));
        TSLT_TRY(tslt_parallel_in_turns(chunks + 1, tslt_min(work->threads, tslt_max(chunks, 1)),
                                        run_task, work, error));
    } while (lines->batch.size);
    return TSLT_OK;
}

static tslt_status fill_table(const tslt_text_form *form, tslt_text_table *table,
                              tslt_error *error) {
    reading work = {form, table, .threads = tslt_min(tslt_thread_limit(), MAX_THREADS)};
    work.scratch = calloc(work.threads, sizeof *work.scratch);
    TSLT_NEED(work.scratch, error);
    tslt_status status = tslt_lines_read(form->source, read_batches, &work, error);
    tslt_scratch_free_all(work.scratch, work.threads);
    return status;
}

void tslt_text_clear(tslt_text_table *table) {
    for (size_t axis = 0; axis < TSLT_MAX_RANK; axis++)
        free(table->indices[axis]);
    free(table->values);
    *table = (tslt_text_table){0};
}

static void release_table(void *table) {
    tslt_text_clear(table);
}

tslt_status tslt_text_read(tslt_arena *arena, const tslt_text_form *form, tslt_text_table **out,
                           tslt_error *error) {
    tslt_text_table *table = *out = TSLT_NEW(arena, tslt_text_table);
    TSLT_NEED(table && tslt_arena_own(arena, release_table, table), error);
    tslt_status status = fill_table(form, table, error);
    if (status == TSLT_OK && form->count != TSLT_ANY_COUNT && table->facts.count < form->count)
        status = tslt_fail_on_line(error, "sparse_count", table->facts.lines,
                                   "the file ends after %" PRIu64 " of the %" PRIu64
                                   " entries declared; it may be truncated",
                                   table->facts.count, form->count);
    if (status != TSLT_OK)
        tslt_text_clear(table);
    return status;
}

tslt_status tslt_text_blame(const tslt_text_form *form, uint64_t entry, const char *code,
                            const char *cause, tslt_error *error) {
    tslt_text_form shorter = *form;
    shorter.count = entry;
    tslt_text_table table = {0};
    tslt_status status = fill_table(&shorter, &table, error);
    uint64_t line = table.facts.lines;
    tslt_text_clear(&table);
    if (status != TSLT_OK && status != TSLT_ERROR_INVALID)
        return status;
    return tslt_fail_on_line(error, code, line, "%s", cause);
}

tslt_status tslt_text_to_coo(const tslt_text_table *table, const tslt_text_form *form,
                             tslt_tensor *tensor, tslt_error *error) {
    uint64_t count = table->facts.count;
    tslt_index indices[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < form->rank; axis++)
        indices[axis] = tslt_index_of(table->indices[axis], form->index_dtype, count);
    tslt_sparse sparse = {TSLT_COO, count, table->values, tslt_dtype_size(form->dtype, count),
                          indices};
    return tslt_tensor_set_sparse(tensor, &sparse, error);
}

static tslt_status find_entry(void *user, tslt_lines *lines, tslt_error *error) {
    char comment = *(const char *)user;
    tslt_string line;
    lines->limit = TSLT_TEXT_PROBE_SIZE;
    do
        TSLT_TRY(tslt_lines_next(lines, &line, error));
    while (line.size && line.data[0] == comment);
    size_t fields = tslt_count_fields(line, comment);
    uint64_t index;
    double value;
    bool fits = fields >= 2;
    for (size_t i = 1; fits && i < fields; i++)
        fits = !tslt_field_size(tslt_take_field(&line, comment), &index);
    return fits && !tslt_field_real(tslt_take_field(&line, comment), &value) ? TSLT_OK
                                                                             : TSLT_ERROR_INVALID;
}

bool tslt_text_is_likely(const tslt_source *source, char comment) {
    return tslt_lines_read(source, find_entry, &comment, NULL) == TSLT_OK;
}
