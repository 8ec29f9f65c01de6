#include "tensor/sparse/builder.h"

#include "tensor/sparse/cells.h"

#include <stdlib.h>

struct tslt_builder {
    tslt_layout layout;
    size_t upper; /* the levels above the last */
    tslt_dtype index_dtype;
    size_t index_width, cell_width;
    uint64_t capacity;
    uint64_t major_length; /* of the first level's axis */
    tslt_scratch *depths;  /* for each worker */
    /* By level. These and `cells` are NULL where there is nothing to write. */
    void *indices[TSLT_MAX_RANK], *indptr[TSLT_MAX_RANK];
    void *cells;
    /* Changed in turn: the nodes on each level so far, and the coordinates of the last run. */
    uint64_t nodes[TSLT_MAX_RANK], last[TSLT_MAX_RANK];
};

/* The nodes that a piece adds to one level. On the last level they are its entries. */
typedef struct span {
    uint64_t first, count;
} span;

static bool is_matrix(const tslt_builder *builder) {
    return builder->layout == TSLT_CSR || builder->layout == TSLT_CSC;
}

TSLT_INLINE uint64_t run_start(const uint32_t *starts, size_t run) {
    return starts ? starts[run] : run;
}

/* A run's depth is the first level on which it differs from the run before. That of the first run
 * is not known yet, so the nodes it begins are not counted. */
TSLT_INLINE void find_depths_body(const tslt_piece *piece, size_t upper, uint8_t *restrict depths,
                                  span *spans) {
    size_t runs = piece->runs;
    memset(depths, (int)upper, runs);
    for (size_t level = upper; level--;) {
        const uint64_t *coordinates = piece->upper + level * piece->stride;
        for (size_t run = 1; run < runs; run++)
            depths[run] = coordinates[run] != coordinates[run - 1] ? (uint8_t)level : depths[run];
    }
    for (size_t level = 0; level < upper; level++) {
        uint64_t count = 0;
        for (size_t run = 1; run < runs; run++)
            count += depths[run] <= (uint8_t)level;
        spans[level].count = count;
    }
}

TSLT_VOID_KERNEL(find_depths, (const tslt_piece *piece, size_t upper, uint8_t *depths, span *spans),
                 (piece, upper, depths, spans))

static void join_trees(tslt_builder *builder, const tslt_piece *piece, uint8_t *depths,
                       span *spans) {
    bool differs = builder->nodes[builder->upper] == 0;
    for (size_t level = 0; level < builder->upper; level++) {
        const uint64_t *coordinates = piece->upper + level * piece->stride;
        differs |= coordinates[0] != builder->last[level];
        depths[0] -= differs;
        spans[level].count += differs;
        builder->last[level] = coordinates[piece->runs - 1];
    }
}

/* The only step that is done in turn. */
static tslt_status claim(tslt_builder *builder, const tslt_piece *piece, uint8_t *depths,
                         span *spans, tslt_error *error) {
    size_t upper = builder->upper;
    if (piece->count > builder->capacity - builder->nodes[upper])
        return tslt_fail_invalid(error, "changed", "the tensor changed while it was read");
    spans[upper].count = piece->count;
    if (is_matrix(builder))
        spans[0].count = piece->upper[piece->runs - 1] + 1 - builder->nodes[0];
    else if (depths)
        join_trees(builder, piece, depths, spans);
    else
        for (size_t level = 0; level < upper; level++)
            spans[level].count = piece->count;
    for (size_t level = 0; level <= upper; level++) {
        spans[level].first = builder->nodes[level];
        builder->nodes[level] += spans[level].count;
    }
    return TSLT_OK;
}

/* Going backwards, a row is left with its first run, and an empty row takes after the next. */
TSLT_INLINE void write_rows(uint8_t *indptr, size_t width, const tslt_piece *piece,
                            const span *spans) {
    const uint64_t *rows = piece->upper;
    const uint32_t *starts = piece->starts;
    uint64_t first_row = spans[0].first, row_count = spans[0].count, first = spans[1].first;
    uint8_t *out = indptr + first_row * width;
    memset(out, 0xff, row_count * width);
    for (size_t run = piece->runs; run-- && rows[run] - first_row < row_count;)
        tslt_store_unsigned(indptr + rows[run] * width, width, first + run_start(starts, run));
    uint64_t next = UINT64_MAX;
    for (uint64_t row = row_count; row--;) {
        next = tslt_min(next, tslt_load_unsigned(out + row * width, width));
        tslt_store_unsigned(out + row * width, width, next);
    }
}

/* Each run is written to the next free node, which it keeps only if it begins one. */
TSLT_INLINE void write_nodes(const tslt_builder *builder, size_t width, const tslt_piece *piece,
                             size_t level, const uint8_t *depths, const span *spans) {
    const uint64_t *coordinates = piece->upper + level * piece->stride;
    const uint32_t *starts = piece->starts;
    uint8_t *indices = builder->indices[level], *indptr = builder->indptr[level];
    uint64_t node = spans[level].first, end = node + spans[level].count;
    uint64_t child = spans[level + 1].first;
    bool above_leaves = level + 1 == builder->upper;
    for (size_t run = 0; node < end; run++) {
        size_t depth = depths[run];
        tslt_store_unsigned(indices + node * width, width, coordinates[run]);
        tslt_store_unsigned(indptr + node * width, width,
                            above_leaves ? child + run_start(starts, run) : child);
        node += depth <= level;
        child += !above_leaves && depth <= level + 1;
    }
}

TSLT_INLINE void repeat_runs(uint8_t *out, size_t width, const tslt_piece *piece,
                             const uint64_t *coordinates) {
    for (size_t run = 0; run < piece->runs; run++) {
        size_t end = run + 1 < piece->runs ? piece->starts[run + 1] : piece->count;
        uint64_t coordinate = coordinates[run];
        for (size_t i = piece->starts[run]; i < end; i++)
            tslt_store_unsigned(out + i * width, width, coordinate);
    }
}

TSLT_INLINE void write_level(const tslt_builder *builder, size_t width, const tslt_piece *piece,
                             size_t level, const uint8_t *depths, const span *spans) {
    if (is_matrix(builder)) {
        write_rows(builder->indptr[0], width, piece, spans);
    } else if (depths) {
        write_nodes(builder, width, piece, level, depths, spans);
    } else {
        const uint64_t *coordinates = piece->upper + level * piece->stride;
        uint8_t *out = (uint8_t *)builder->indices[level] + spans[level].first * width;
        tslt_index column = tslt_index_of(coordinates, TSLT_UINT64, piece->runs);
        if (piece->starts)
            repeat_runs(out, width, piece, coordinates);
        else
            tslt_index_copy(&column, 0, piece->runs, width, out);
    }
}

TSLT_INLINE void write_piece_body(const tslt_builder *builder, const tslt_piece *piece,
                                  const uint8_t *depths, const span *spans) {
    size_t upper = builder->upper, width = builder->index_width;
    for (size_t level = 0; level < upper; level++)
        if (width == 4)
            write_level(builder, 4, piece, level, depths, spans);
        else
            write_level(builder, 8, piece, level, depths, spans);
    uint64_t first = spans[upper].first;
    if (builder->indices[upper])
        tslt_index_copy(&piece->leaves, 0, piece->count, width,
                        (uint8_t *)builder->indices[upper] + first * width);
    if (builder->cells)
        memcpy((uint8_t *)builder->cells + first * builder->cell_width, piece->cells,
               piece->count * builder->cell_width);
}

TSLT_VOID_KERNEL(write_piece,
                 (const tslt_builder *builder, const tslt_piece *piece, const uint8_t *depths,
                  const span *spans),
                 (builder, piece, depths, spans))

static void look_ahead(void *array, uint64_t capacity, size_t width, span written) {
    if (array)
        tslt_array_look_ahead(array, capacity * width, written.first * width,
                              (written.first + written.count) * width);
}

/* The length for which a level's arrays are reserved. */
static uint64_t most_nodes(const tslt_builder *builder, size_t level) {
    return is_matrix(builder) && level == 0 ? builder->major_length : builder->capacity;
}

tslt_status tslt_builder_add(tslt_builder *builder, const tslt_piece *piece, tslt_turn *turn,
                             tslt_error *error) {
    if (!piece->count)
        return TSLT_OK;
    span spans[TSLT_MAX_RANK];
    uint8_t *depths = NULL;
    if (builder->layout == TSLT_CSF) {
        depths = tslt_scratch_reserve(&builder->depths[turn->worker], piece->runs);
        TSLT_NEED(depths, error);
        find_depths(piece, builder->upper, depths, spans);
    }
    TSLT_TRY(tslt_turn_begin(turn, error));
    TSLT_TRY(claim(builder, piece, depths, spans, error));
    tslt_turn_end(turn);
    write_piece(builder, piece, depths, spans);
    for (size_t level = 0; level <= builder->upper; level++) {
        uint64_t nodes = most_nodes(builder, level);
        look_ahead(builder->indices[level], nodes, builder->index_width, spans[level]);
        look_ahead(builder->indptr[level], nodes, builder->index_width, spans[level]);
    }
    look_ahead(builder->cells, builder->capacity, builder->cell_width, spans[builder->upper]);
    return TSLT_OK;
}

static void free_builder(void *owner) {
    tslt_builder *builder = owner;
    for (size_t level = 0; level <= builder->upper; level++) {
        free(builder->indices[level]);
        free(builder->indptr[level]);
    }
    free(builder->cells);
    free(builder);
}

/* Arrays are reserved for the most that they can hold. Pages that stay untouched cost nothing. */
static tslt_status reserve_arrays(tslt_builder *builder, const tslt_index *shared_leaves,
                                  bool shares_values, tslt_error *error) {
    size_t width = builder->index_width;
    uint64_t capacity = builder->capacity;
    for (size_t level = 0; level < builder->upper; level++) {
        uint64_t nodes = most_nodes(builder, level);
        if (builder->layout != TSLT_COO)
            TSLT_TRY(tslt_array_allocate(&builder->indptr[level], nodes + 1, width, error));
        if (!is_matrix(builder))
            TSLT_TRY(tslt_array_allocate(&builder->indices[level], nodes, width, error));
    }
    if (!shared_leaves || !tslt_index_is_plain(shared_leaves, builder->index_dtype))
        TSLT_TRY(tslt_array_allocate(&builder->indices[builder->upper], capacity, width, error));
    return shares_values
               ? TSLT_OK
               : tslt_array_allocate(&builder->cells, capacity, builder->cell_width, error);
}

static void *trim(void **array, uint64_t size) {
    void *trimmed = realloc(*array, tslt_max(size, 1));
    return *array = trimmed ? trimmed : *array;
}

static tslt_index finish_index(const tslt_builder *builder, void **array, uint64_t count) {
    return tslt_index_of(trim(array, count * builder->index_width), builder->index_dtype, count);
}

static tslt_index finish_indptr(tslt_builder *builder, size_t level) {
    size_t width = builder->index_width;
    uint64_t nodes = is_matrix(builder) ? builder->major_length : builder->nodes[level];
    for (uint64_t node = builder->nodes[level]; node <= nodes; node++)
        tslt_store_unsigned((uint8_t *)builder->indptr[level] + node * width, width,
                            builder->nodes[level + 1]);
    return finish_index(builder, &builder->indptr[level], nodes + 1);
}

static tslt_status finish(tslt_builder *builder, tslt_tensor *tensor, const tslt_build_plan *plan,
                          const tslt_index *shared_leaves, tslt_error *error) {
    tslt_index indices[TSLT_MAX_RANK], indptr[TSLT_MAX_RANK];
    for (size_t level = 0; level <= builder->upper; level++) {
        if (builder->indices[level])
            indices[level] = finish_index(builder, &builder->indices[level], builder->nodes[level]);
        else if (shared_leaves)
            indices[level] = *shared_leaves;
        if (builder->indptr[level])
            indptr[level] = finish_indptr(builder, level);
    }
    tslt_sparse sparse = {builder->layout,
                          builder->nodes[builder->upper],
                          .indices = indices + is_matrix(builder),
                          .indptr = indptr,
                          .axis_order = plan->arrangement->axes,
                          .canonical = true};
    if (plan->shared) {
        sparse.values = plan->shared->values;
        sparse.values_size = plan->shared->values_size;
    } else {
        TSLT_TRY(tslt_cells_to_values(tensor->arena, tensor->dtype,
                                      trim(&builder->cells, sparse.nnz * builder->cell_width),
                                      &sparse, error));
    }
    return tslt_sparse_attach(tensor, &sparse, error);
}

tslt_status tslt_sparse_build(tslt_tensor *tensor, const tslt_build_plan *plan, tslt_error *error) {
    size_t rank = tensor->rank;
    tslt_dtype index_dtype = tslt_index_dtype_of(tensor, plan->capacity);
    tslt_builder *builder = malloc(sizeof *builder);
    TSLT_NEED(builder, error);
    *builder = (tslt_builder){plan->arrangement->layout,
                              rank ? rank - 1 : 0,
                              index_dtype,
                              tslt_dtype_width(index_dtype),
                              tslt_cell_width(tensor->dtype),
                              plan->capacity,
                              rank ? (uint64_t)tensor->shape[plan->arrangement->axes[0]] : 1};
    TSLT_NEED(tslt_arena_own(tensor->arena, free_builder, builder), error);
    const tslt_sparse *shared = plan->shared;
    const tslt_index *leaves =
        shared ? &shared->indices[tslt_sparse_indices_count(shared->layout, rank) - 1] : NULL;
    TSLT_TRY(reserve_arrays(builder, leaves, shared, error));
    builder->depths = calloc(plan->threads, sizeof *builder->depths);
    TSLT_NEED(builder->depths, error);
    tslt_status status = plan->fill(plan->user, builder, error);
    tslt_scratch_free_all(builder->depths, plan->threads);
    return status == TSLT_OK ? finish(builder, tensor, plan, leaves, error) : status;
}
