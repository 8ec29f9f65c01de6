/* Between CSR and CSC by counting and scattering. "Row" here is the source's major axis. */
#include "base/memory.h"
#include "tensor/sparse/entries.h"

#include <stdlib.h>

#define CACHED_ENTRIES 32768
#define SAMPLES 16
#define SAMPLE_SIZE 1024

typedef struct transposing {
    const tslt_sparse *source;
    size_t width;
    uint64_t columns;
    size_t parts;
    uint32_t *cursors; /* for each part and each column */
    uint32_t *indices;
    uint8_t *values;
} transposing;

/* Whether most entries fall near a column that was written lately, as in a banded matrix. */
static bool is_local(const tslt_index *indices) {
    uint32_t recent[SAMPLE_SIZE] = {0};
    size_t misses = 0;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        uint64_t first = tslt_part_start(indices->count, SAMPLES, sample);
        for (size_t i = 0; i < SAMPLE_SIZE; i++) {
            uint32_t line = tslt_load_u32(tslt_index_address(indices, first + i)) / 4;
            misses += recent[line % SAMPLE_SIZE] != line;
            recent[line % SAMPLE_SIZE] = line;
        }
    }
    return misses < SAMPLES * SAMPLE_SIZE / 4;
}

static uint64_t column_count(const tslt_tensor *source) {
    return (uint64_t)source->shape[source->layout == TSLT_CSR];
}

bool tslt_sparse_transposes_directly(const tslt_tensor *source, tslt_layout layout) {
    const tslt_sparse *sparse = source->sparse;
    bool flips = (source->layout == TSLT_CSR && layout == TSLT_CSC) ||
                 (source->layout == TSLT_CSC && layout == TSLT_CSR);
    return flips && sparse->canonical && tslt_dtype_width(source->dtype) &&
           tslt_index_dtype_of(source, sparse->nnz) == TSLT_INT32 &&
           tslt_index_is_plain(sparse->indices, TSLT_INT32) &&
           column_count(source) <= 4 * sparse->nnz &&
           (sparse->nnz <= CACHED_ENTRIES || is_local(sparse->indices));
}

static tslt_status count_part(void *user, size_t part, size_t worker, tslt_error *error) {
    (void)worker, (void)error;
    const transposing *work = user;
    const uint8_t *columns = work->source->indices->data;
    uint32_t *counts = work->cursors + part * work->columns;
    uint64_t end = tslt_part_start(work->source->nnz, work->parts, part + 1);
    uint64_t first = tslt_part_start(work->source->nnz, work->parts, part);
#pragma GCC unroll 8
    for (uint64_t at = first; at < end; at++)
        counts[tslt_load_u32(columns + at * 4)]++;
    return TSLT_OK;
}

TSLT_INLINE void scatter_as(const transposing *work, size_t width, size_t part) {
    const tslt_index *indptr = work->source->indptr;
    const uint8_t *columns = work->source->indices->data, *from = work->source->values;
    uint32_t *cursors = work->cursors + part * work->columns, *rows = work->indices;
    uint8_t *to = work->values;
    size_t indptr_width = tslt_dtype_width(indptr->dtype);
    uint64_t at = tslt_part_start(work->source->nnz, work->parts, part);
    uint64_t end = tslt_part_start(work->source->nnz, work->parts, part + 1);
    for (uint64_t row = tslt_node_of_entry(indptr, at); at < end; row++) {
        uint64_t row_end = tslt_load_unsigned(tslt_index_address(indptr, row + 1), indptr_width);
        for (row_end = tslt_min(row_end, end); at < row_end; at++) {
            size_t place = cursors[tslt_load_u32(columns + at * 4)]++;
            rows[place] = (uint32_t)row;
            memcpy(to + place * width, from + at * width, width);
        }
    }
}

static tslt_status scatter_part(void *user, size_t part, size_t worker, tslt_error *error) {
    (void)worker, (void)error;
    const transposing *work = user;
    TSLT_WITH_WIDTH(work->width, scatter_as(work, WIDTH, part))
    return TSLT_OK;
}

static tslt_status count_and_scatter(transposing *work, uint32_t *indptr, tslt_error *error) {
    TSLT_TRY(tslt_parallel_for(work->parts, work->parts, count_part, work, error));
    uint32_t total = 0;
    for (uint64_t column = 0; column < work->columns; column++) {
        indptr[column] = total;
        for (size_t part = 0; part < work->parts; part++) {
            uint32_t *cursor = &work->cursors[part * work->columns + column];
            total += *cursor;
            *cursor = total - *cursor;
        }
    }
    indptr[work->columns] = total;
    return tslt_parallel_for(work->parts, work->parts, scatter_part, work, error);
}

/* In a banded matrix an entry hardly moves, and a store slows down the loads after it that have
 * the same offset in their page. So the array starts half a page from its counterpart. */
static tslt_status allocate_apart(tslt_arena *arena, uint64_t count, size_t width,
                                  const void *counterpart, void **out, tslt_error *error) {
    TSLT_TRY(tslt_sparse_allocate(arena, count * width + TSLT_PAGE, 1, out, error));
    size_t gap = ((uintptr_t)counterpart + TSLT_PAGE / 2 - (uintptr_t)*out) % TSLT_PAGE;
    *out = (char *)*out + gap / 64 * 64;
    return TSLT_OK;
}

tslt_status tslt_sparse_transpose(tslt_tensor *tensor, const tslt_tensor *source,
                                  tslt_error *error) {
    uint64_t nnz = source->sparse->nnz, columns = column_count(source);
    size_t width = tslt_dtype_width(source->dtype);
    void *indptr, *indices, *values;
    TSLT_TRY(tslt_sparse_allocate(tensor->arena, columns + 1, sizeof(int32_t), &indptr, error));
    TSLT_TRY(allocate_apart(tensor->arena, nnz, sizeof(int32_t), source->sparse->indices->data,
                            &indices, error));
    TSLT_TRY(allocate_apart(tensor->arena, nnz, width, source->sparse->values, &values, error));
    /* Each part has a cursor for every column, and these must not outweigh the entries. */
    size_t parts = tslt_min(tslt_threads_for(nnz), nnz / (columns + 1) + 1);
    uint32_t *cursors = tslt_allocate_zeroed(parts * columns * sizeof *cursors);
    TSLT_NEED(cursors, error);
    transposing work = {source->sparse, width, columns, parts, cursors, indices, values};
    tslt_status status = count_and_scatter(&work, indptr, error);
    free(cursors);
    tslt_index arrays[] = {tslt_index_of(indices, TSLT_INT32, nnz),
                           tslt_index_of(indptr, TSLT_INT32, columns + 1)};
    tslt_sparse sparse = {source->layout == TSLT_CSR ? TSLT_CSC : TSLT_CSR,
                          nnz,
                          values,
                          nnz * width,
                          &arrays[0],
                          &arrays[1],
                          .canonical = true};
    return status == TSLT_OK ? tslt_sparse_attach(tensor, &sparse, error) : status;
}
