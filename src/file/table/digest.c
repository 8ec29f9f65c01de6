/* Hashing a column that is no tensor, so that `diff` can compare it. */
#include "base/context.h"
#include "base/text.h"
#include "file/table/table.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define BLOCK_SIZE 65536
#define STEPS_PER_PROGRESS 4096

/* Runs may be cut anywhere, so the structure and the values are hashed apart, and like slots are
 * counted before they are hashed. */
typedef struct hasher {
    XXH3_state_t structure, values;
    uint64_t code, count; /* of the slots not yet hashed */
    uint64_t steps;
    const tslt_table *table;
    uint8_t *block;
} hasher;

static void hash_text(XXH3_state_t *state, tslt_string text) {
    XXH3_128bits_update(state, &text.size, sizeof text.size);
    if (text.size)
        XXH3_128bits_update(state, text.data, text.size);
}

static void flush_slots(hasher *sum) {
    XXH3_128bits_update(&sum->structure, (uint64_t[]){sum->code, sum->count}, 2 * sizeof(uint64_t));
    sum->code = sum->count = 0;
}

static void add_slots(hasher *sum, const tslt_slots *run, unsigned repeat, uint64_t count) {
    uint64_t code = (uint64_t)run->at->depth << 32 | repeat << 2 | run->kind;
    if (count && sum->count && code != sum->code)
        flush_slots(sum);
    if (count)
        sum->code = code;
    sum->count += count;
}

static tslt_status step(hasher *sum, tslt_error *error) {
    return ++sum->steps % STEPS_PER_PROGRESS ? TSLT_OK : tslt_progress(sum->steps, 0, error);
}

static tslt_status hash_strings(hasher *sum, void *cursor, uint64_t count, tslt_error *error) {
    tslt_string texts[TSLT_STRING_BATCH];
    for (size_t taken; count; count -= taken) {
        taken = tslt_min(count, TSLT_STRING_BATCH);
        TSLT_TRY(step(sum, error));
        TSLT_TRY(sum->table->reader->take_strings(cursor, true, &taken, texts, error));
        for (size_t i = 0; i < taken; i++)
            hash_text(&sum->values, texts[i]);
    }
    return TSLT_OK;
}

/* A value too wide for the block is taken as a string. */
static tslt_status hash_values(hasher *sum, void *cursor, const tslt_slots *run,
                               tslt_error *error) {
    uint64_t width = (uint64_t)run->at->size;
    if (tslt_column_has_strings(run->at) || width > BLOCK_SIZE)
        return hash_strings(sum, cursor, run->count, error);
    for (uint64_t left = width ? run->count : 0, count; left; left -= count) {
        count = tslt_min(left, BLOCK_SIZE / width);
        TSLT_TRY(step(sum, error));
        TSLT_TRY(sum->table->reader->take(cursor, count, sum->block, error));
        XXH3_128bits_update(&sum->values, sum->block, count * width);
    }
    return TSLT_OK;
}

static tslt_status hash_group(hasher *sum, void *cursor, size_t group, tslt_error *error) {
    const tslt_table *table = sum->table;
    TSLT_TRY(table->reader->seek(cursor, group, 0, 1, &(uint64_t){0}, error));
    for (uint64_t rows = 0;;) {
        tslt_slots run;
        TSLT_TRY(step(sum, error));
        TSLT_TRY(table->reader->next(cursor, &run, error));
        if (!run.count)
            return rows == tslt_table_group_rows(table, group)
                       ? TSLT_OK
                       : tslt_fail_row_count(error, table, group);
        rows += run.at->lists ? !run.repeat : run.count;
        add_slots(sum, &run, run.repeat, 1);
        add_slots(sum, &run, run.at->lists, run.count - 1);
        if (run.kind == TSLT_SLOT_VALUE)
            TSLT_TRY(hash_values(sum, cursor, &run, error));
    }
}

static tslt_status hash_leaf(hasher *sum, const tslt_column *leaf, tslt_error *error) {
    const tslt_table *table = sum->table;
    void *cursor;
    TSLT_TRY(table->reader->open(table, leaf, &cursor, error));
    tslt_status status = TSLT_OK;
    for (size_t group = 0; status == TSLT_OK && group < table->ends.count; group++)
        if (tslt_table_group_rows(table, group))
            status = hash_group(sum, cursor, group, error);
    table->reader->close(cursor);
    flush_slots(sum);
    return status;
}

static tslt_status hash_field(hasher *sum, const tslt_column *column, tslt_error *error) {
    if (column->kind == TSLT_COLUMN_RUNS)
        return hash_field(sum, &column->children[1], error);
    bool is_number = column->kind == TSLT_COLUMN_VALUES && !column->other_type;
    if (is_number || column->other_type)
        hash_text(&sum->structure,
                  tslt_string_of(is_number ? tslt_dtype_name(column->dtype) : column->other_type));
    for (size_t i = 0; i < column->child_count; i++) {
        if (column->kind == TSLT_COLUMN_STRUCT || column->kind == TSLT_COLUMN_UNION)
            hash_text(&sum->structure, column->children[i].name);
        TSLT_TRY(hash_field(sum, &column->children[i], error));
    }
    return column->child_count ? TSLT_OK : hash_leaf(sum, column, error);
}

tslt_status tslt_table_digest(const tslt_table *table, const tslt_column *column, uint64_t out[2],
                              tslt_error *error) {
    /* Seeded by the library's random load address, so that files cannot be made to collide. */
    uint64_t seed = (uintptr_t)&tslt_table_digest;
    hasher sum = {.table = table, .block = malloc(BLOCK_SIZE)};
    TSLT_NEED(sum.block, error);
    XXH3_128bits_reset_withSeed(&sum.structure, seed);
    XXH3_128bits_reset_withSeed(&sum.values, seed);
    tslt_status status = hash_field(&sum, column, error);
    free(sum.block);
    XXH128_hash_t values = XXH3_128bits_digest(&sum.values);
    XXH3_128bits_update(&sum.structure, &values, sizeof values);
    XXH128_hash_t whole = XXH3_128bits_digest(&sum.structure);
    out[0] = whole.low64;
    out[1] = whole.high64;
    return status;
}
