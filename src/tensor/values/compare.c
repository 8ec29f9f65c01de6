/* Comparing pairs of tensors. */
#include "tensor/values/compare.h"

#include "base/context.h"
#include "base/origin.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/* Pairs that are shared among threads at a time. */
#define GROUP 4096
#define FIRST_ELEMENTS 32

/* The chunks of a pair are counted in elements. `extent` stands for those, and is never read. */
typedef struct dense_pair {
    tslt_producer extent;
    tslt_comparison *comparison;
    tslt_blob bytes[2];
    tslt_phrase texts[2]; /* at the worst element so far */
} dense_pair;

typedef struct job {
    tslt_arena *arena;
    tslt_tolerance tolerance;
    pthread_mutex_t lock; /* guards the comparisons and their texts */
    dense_pair *pairs;
    tslt_blob *extents;
    size_t pair_count;
    tslt_window *windows; /* each worker's second */
} job;

static tslt_status describe(job *self, tslt_comparison *comparison, const int64_t *place,
                            const tslt_phrase texts[2], tslt_error *error) {
    if (!comparison->mismatch.count)
        return TSLT_OK;
    /* No element that differs has a reference other than zero. */
    if (comparison->mismatch.max_rel == 0 && comparison->mismatch.max_abs > 0)
        comparison->mismatch.max_rel = INFINITY;
    comparison->place =
        tslt_arena_copy(self->arena, place, comparison->sides[0]->rank * sizeof *place);
    for (size_t k = 0; k < 2; k++)
        comparison->texts[k] = tslt_arena_string(self->arena, tslt_string_of(texts[k].text));
    TSLT_NEED(comparison->place && comparison->texts[0].data && comparison->texts[1].data, error);
    return TSLT_OK;
}

static tslt_status describe_dense(job *self, tslt_comparison *comparison,
                                  const tslt_phrase texts[2], tslt_error *error) {
    int64_t place[TSLT_MAX_RANK];
    if (comparison->mismatch.count)
        tslt_element_place(comparison->sides[0], comparison->mismatch.at, place);
    return describe(self, comparison, place, texts, error);
}

static tslt_status compare_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    job *self = user;
    dense_pair *pair = &self->pairs[chunk->index];
    tslt_window *windows[2] = {chunk->window, &self->windows[chunk->worker]};
    tslt_dtype dtypes[2];
    const uint8_t *elements[2];
    for (size_t k = 0; k < 2; k++) {
        const tslt_tensor *side = pair->comparison->sides[k];
        dtypes[k] = side->dtype;
        TSLT_TRY(tslt_in_tensor(tslt_window_move(windows[k], &pair->bytes[k],
                                                 tslt_dtype_size(dtypes[k], chunk->offset),
                                                 tslt_dtype_size(dtypes[k], chunk->size), error),
                                side, error));
        elements[k] = windows[k]->data;
    }
    tslt_mismatch part = tslt_elements_compare(dtypes, elements, chunk->size, self->tolerance);
    size_t worst = part.at;
    part.at += chunk->offset;
    pthread_mutex_lock(&self->lock);
    if (tslt_mismatch_add(&pair->comparison->mismatch, part))
        for (size_t k = 0; k < 2; k++)
            pair->texts[k] = tslt_element_text(dtypes[k], elements[k], worst);
    pthread_mutex_unlock(&self->lock);
    return TSLT_OK;
}

static tslt_status run_group(job *self, tslt_error *error) {
    size_t count = self->pair_count;
    self->pair_count = 0;
    TSLT_TRY(tslt_chunks_for_each(self->extents, count, compare_chunk, self, error));
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(describe_dense(self, self->pairs[i].comparison, self->pairs[i].texts, error));
    return TSLT_OK;
}

static tslt_status queue_dense(job *self, tslt_comparison *comparison, tslt_error *error) {
    dense_pair *pair = &self->pairs[self->pair_count];
    pair->comparison = comparison;
    pair->extent = (tslt_producer){.size = comparison->sides[0]->count, .chunk = SIZE_MAX};
    for (size_t k = 0; k < 2; k++) {
        TSLT_TRY(tslt_tensor_bytes(comparison->sides[k], &pair->bytes[k], error));
        size_t suited = tslt_min(tslt_chunk_size(&pair->bytes[k]), 2 * TSLT_CHUNK);
        size_t width = tslt_max(tslt_dtype_width(comparison->sides[k]->dtype), 1);
        pair->extent.chunk = tslt_min(pair->extent.chunk, suited / width);
        pair->extent.sequential |= tslt_blob_is_sequential(&pair->bytes[k]);
        if (tslt_blob_is_remote(&pair->bytes[k]))
            pair->extent.input = &pair->bytes[k];
    }
    self->extents[self->pair_count++] = tslt_blob_of_producer(&pair->extent);
    return self->pair_count == GROUP ? run_group(self, error) : TSLT_OK;
}

/* Compares the next string of each reader, and gives the start of both. */
static tslt_status compare_string(tslt_string_cursor readers[2], bool *is_equal,
                                  tslt_phrase *starts, tslt_error *error) {
    for (size_t k = 0; k < 2; k++)
        TSLT_TRY(tslt_string_cursor_next(&readers[k], error));
    *is_equal = readers[0].left == readers[1].left;
    do {
        tslt_string pieces[2];
        for (size_t k = 0; k < 2; k++)
            TSLT_TRY(tslt_string_cursor_take(&readers[k], &pieces[k], error));
        *is_equal = *is_equal && tslt_string_equal(pieces[0], pieces[1]);
        for (size_t k = 0; k < 2 && starts && (!*is_equal || readers[0].left); k++)
            starts[k] = tslt_quote(pieces[k]);
        starts = NULL;
    } while (*is_equal && readers[0].left);
    return TSLT_OK;
}

static tslt_status compare_strings(job *self, tslt_comparison *comparison,
                                   tslt_string_cursor readers[2], tslt_error *error) {
    tslt_mismatch *mismatch = &comparison->mismatch;
    tslt_phrase texts[2];
    for (size_t k = 0; k < 2; k++)
        TSLT_TRY(tslt_tensor_bytes(comparison->sides[k], &readers[k].blob, error));
    for (uint64_t i = 0; i < comparison->sides[0]->count; i++) {
        bool is_equal;
        TSLT_TRY(compare_string(readers, &is_equal, mismatch->count ? NULL : texts, error));
        tslt_mismatch_add(mismatch, (tslt_mismatch){!is_equal, .at = i});
    }
    return describe_dense(self, comparison, texts, error);
}

static tslt_status compare_pair(job *self, tslt_comparison *comparison, tslt_error *error) {
    const tslt_tensor *const *sides = comparison->sides;
    bool has_strings = sides[0]->dtype == TSLT_STRING;
    if (sides[0]->layout != TSLT_DENSE && sides[1]->layout != TSLT_DENSE) {
        int64_t place[TSLT_MAX_RANK];
        tslt_phrase texts[2];
        TSLT_TRY(tslt_sparse_compare(
            comparison, has_strings ? (tslt_tolerance){0} : self->tolerance, place, texts, error));
        return describe(self, comparison, place, texts, error);
    }
    /* Beside a dense tensor, a sparse one is spelled out a chunk at a time. */
    if (!has_strings)
        return queue_dense(self, comparison, error);
    tslt_string_cursor readers[2] = {0};
    tslt_status status = compare_strings(self, comparison, readers, error);
    tslt_window_close(&readers[0].window);
    tslt_window_close(&readers[1].window);
    return status;
}

tslt_status tslt_tensors_compare(tslt_arena *arena, tslt_comparison *comparisons, size_t count,
                                 tslt_tolerance tolerance, tslt_error *error) {
    size_t room = tslt_min(count + 1, GROUP), threads = tslt_chunk_workers();
    job self = {arena,
                tolerance,
                PTHREAD_MUTEX_INITIALIZER,
                malloc(room * sizeof *self.pairs),
                malloc(room * sizeof *self.extents),
                0,
                calloc(threads, sizeof *self.windows)};
    tslt_status status =
        self.pairs && self.extents && self.windows ? TSLT_OK : tslt_fail_memory(error);
    for (size_t i = 0; i < count && status == TSLT_OK; i++)
        status = compare_pair(&self, &comparisons[i], error);
    if (status == TSLT_OK)
        status = run_group(&self, error);
    for (size_t i = 0; self.windows && i < threads; i++)
        tslt_window_close(&self.windows[i]);
    free(self.windows);
    free(self.extents);
    free(self.pairs);
    return status;
}

bool tslt_shapes_are_same(const tslt_tensor *a, const tslt_tensor *b) {
    return a->rank == b->rank &&
           (!a->rank || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
}

static tslt_status start_alike(const tslt_tensor *const sides[2], bool *out, tslt_error *error) {
    uint8_t starts[2][FIRST_ELEMENTS * 16];
    size_t count = tslt_min(sides[0]->count, FIRST_ELEMENTS);
    for (size_t k = 0; k < 2; k++) {
        tslt_blob bytes;
        TSLT_TRY(tslt_tensor_bytes(sides[k], &bytes, error));
        TSLT_TRY(tslt_in_tensor(
            tslt_blob_read(&bytes, 0, tslt_dtype_size(sides[k]->dtype, count), starts[k], error),
            sides[k], error));
    }
    *out = !tslt_elements_compare((tslt_dtype[]){sides[0]->dtype, sides[1]->dtype},
                                  (const uint8_t *[]){starts[0], starts[1]}, count,
                                  (tslt_tolerance){0})
                .count;
    return TSLT_OK;
}

tslt_status tslt_tensors_are_equal(const tslt_tensor *a, const tslt_tensor *b, bool *out,
                                   tslt_error *error) {
    tslt_comparison comparison = {.sides = {a, b}};
    *out = tslt_shapes_are_same(a, b) && (a->dtype == TSLT_STRING) == (b->dtype == TSLT_STRING);
    if (*out && a->dtype != TSLT_STRING && a->layout == TSLT_DENSE && b->layout == TSLT_DENSE)
        TSLT_TRY(start_alike(comparison.sides, out, error));
    if (!*out)
        return TSLT_OK;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_status status = tslt_tensors_compare(arena, &comparison, 1, (tslt_tolerance){0}, error);
    tslt_arena_release(arena);
    *out = !comparison.mismatch.count;
    return status;
}
