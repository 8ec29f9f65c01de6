/* Checking a sparse tensor's arrays, and finding whether they are canonical. */
#include "base/text.h"
#include "tensor/sparse/cells.h"

typedef struct survey {
    const tslt_tensor *tensor;
    const tslt_sparse *sparse;
    size_t parts;
    atomic_bool disordered;
    /* The level in hand, except for COO. */
    const tslt_index *indptr, *indices;
    size_t axis;
} survey;

typedef struct tally {
    uint64_t largest;
    uint64_t descents; /* elements that are not above the one before */
} tally;

#define DEFINE_SCAN(name, type)                                                                    \
    TSLT_INLINE tally name(const uint8_t *data, int64_t stride, size_t width, size_t count) {      \
        type largest = (type)tslt_load_unsigned(data, width), descents = 0;                        \
        for (int64_t i = 1; i < (int64_t)count; i++) {                                             \
            type value = (type)tslt_load_unsigned(data + i * stride, width);                       \
            largest = value > largest ? value : largest;                                           \
            descents += value <= (type)tslt_load_unsigned(data + (i - 1) * stride, width);         \
        }                                                                                          \
        return (tally){largest, descents};                                                         \
    }

DEFINE_SCAN(scan_narrow, uint32_t)
DEFINE_SCAN(scan_wide, uint64_t)

/* Takes the integers, of which there is at least one, as unsigned. */
TSLT_INLINE tally scan_body(const tslt_index *index, uint64_t first, size_t count) {
    const uint8_t *data = tslt_index_address(index, first);
    size_t width = tslt_dtype_width(index->dtype);
    if (width == 4 && index->stride == 4 && count <= UINT32_MAX)
        return scan_narrow(data, 4, 4, count);
    if (width == 8 && index->stride == 8)
        return scan_wide(data, 8, 8, count);
    return scan_wide(data, index->stride, width, count);
}

TSLT_KERNEL(tally, scan, (const tslt_index *index, uint64_t first, size_t count),
            (index, first, count))

static tslt_status check_range(const tslt_tensor *tensor, size_t axis, const tslt_index *index,
                               uint64_t first, uint64_t end, uint64_t *descents,
                               tslt_error *error) {
    tally found = first < end ? scan(index, first, end - first) : (tally){0};
    *descents = found.descents;
    uint64_t length = (uint64_t)tensor->shape[axis];
    bool is_signed = tslt_dtype_kind(index->dtype) == TSLT_KIND_SIGNED;
    if (found.largest < length &&
        !(is_signed && found.largest >> (tslt_dtype_bits(index->dtype) - 1)))
        return TSLT_OK;
    for (uint64_t at = first; at < end; at++) {
        uint64_t value = tslt_index_at(index, at);
        bool negative = is_signed && value > INT64_MAX;
        if (value >= length)
            return tslt_fail_invalid(error, "sparse_range",
                                     "index %" PRIu64 " on axis %zu is %s%" PRIu64
                                     ", outside the shape %s",
                                     at, axis, negative ? "-" : "", negative ? -value : value,
                                     tslt_shape_text(tensor->shape, tensor->rank).text);
    }
    return TSLT_OK;
}

/* Whether each of `count` entries after `first` is above the one before. */
TSLT_INLINE bool ascends_body(const tslt_index *indices, size_t rank, uint64_t first,
                              size_t count) {
    int64_t coordinates[TSLT_BLOCK + 1], above[TSLT_BLOCK], all = 1;
    memset(above, 0, count * sizeof *above);
    for (size_t axis = rank; axis--;) {
        tslt_index_copy(&indices[axis], first, count + 1, sizeof *coordinates, coordinates);
        for (size_t i = 0; i < count; i++)
            above[i] = coordinates[i + 1] + above[i] > coordinates[i];
    }
    for (size_t i = 0; i < count; i++)
        all &= above[i];
    return all;
}

TSLT_KERNEL(bool, ascends, (const tslt_index *indices, size_t rank, uint64_t first, size_t count),
            (indices, rank, first, count))

static tslt_status check_coo_part(void *user, size_t part, size_t worker, tslt_error *error) {
    (void)worker;
    survey *work = user;
    const tslt_sparse *sparse = work->sparse;
    size_t rank = work->tensor->rank;
    uint64_t first = tslt_part_start(sparse->nnz, work->parts, part), descents;
    uint64_t end = tslt_min(tslt_part_start(sparse->nnz, work->parts, part + 1) + 1, sparse->nnz);
    for (size_t axis = 0; axis < rank; axis++)
        TSLT_TRY(
            check_range(work->tensor, axis, &sparse->indices[axis], first, end, &descents, error));
    for (; first + 1 < end && !work->disordered; first += TSLT_BLOCK)
        if (!ascends(sparse->indices, rank, first, tslt_min(TSLT_BLOCK, end - first - 1)))
            work->disordered = true;
    return TSLT_OK;
}

/* The descents that are in order, because a new parent begins there. */
TSLT_INLINE uint64_t count_restarts(tslt_index indices, size_t width, const uint64_t *starts,
                                    size_t parents) {
    size_t first = 1, end = parents;
    while (first < end && starts[first] == starts[0])
        first++;
    while (first < end && starts[end - 1] == starts[parents])
        end--;
    uint64_t restarts = 0;
    for (size_t i = first; i < end; i++) {
        const uint8_t *child = tslt_index_address(&indices, starts[i]);
        restarts +=
            (starts[i] != starts[i + 1]) &
            (tslt_load_unsigned(child, width) <= tslt_load_unsigned(child - indices.stride, width));
    }
    return restarts;
}

static tslt_status check_parents(survey *work, uint64_t first, size_t parents, tslt_error *error) {
    const tslt_index *indices = work->indices;
    uint64_t starts[TSLT_BLOCK + 1], descents;
    tslt_index_load(work->indptr, first, parents + 1, starts);
    bool childless = false;
    for (size_t i = 0; i < parents; i++) {
        if (starts[i] > starts[i + 1] || starts[i + 1] > indices->count)
            return tslt_fail_invalid(error, "sparse_indptr",
                                     "indptr goes from %" PRId64 " to %" PRId64
                                     " at element %" PRIu64 ", but must rise from 0 to %" PRIu64,
                                     (int64_t)starts[i], (int64_t)starts[i + 1], first + i + 1,
                                     indices->count);
        childless |= starts[i] == starts[i + 1];
    }
    TSLT_TRY(check_range(work->tensor, work->axis, indices, starts[0], starts[parents], &descents,
                         error));
    if (work->disordered)
        return TSLT_OK;
    uint64_t restarts = 0;
    TSLT_WITH_WIDTH(tslt_dtype_width(indices->dtype),
                    restarts = count_restarts(*indices, WIDTH, starts, parents))
    if (descents != restarts || (childless && work->sparse->layout == TSLT_CSF))
        work->disordered = true;
    return TSLT_OK;
}

static tslt_status check_level_part(void *user, size_t part, size_t worker, tslt_error *error) {
    (void)worker;
    survey *work = user;
    uint64_t parents = work->indptr->count - 1;
    uint64_t end = tslt_part_start(parents, work->parts, part + 1);
    for (uint64_t at = tslt_part_start(parents, work->parts, part); at < end; at += TSLT_BLOCK)
        TSLT_TRY(check_parents(work, at, tslt_min(TSLT_BLOCK, end - at), error));
    return TSLT_OK;
}

static tslt_status run_survey(survey *work, uint64_t size, tslt_task task, tslt_error *error) {
    work->parts = size / TSLT_TASK_ENTRIES + 1;
    /* A scan is so quick that a thread pays only on several times the usual work. */
    return tslt_parallel_for(work->parts, tslt_threads_for(size / 4), task, work, error);
}

static tslt_status check_level(survey *work, uint64_t parents, tslt_error *error) {
    const tslt_index *indptr = work->indptr;
    if (indptr->count != parents + 1)
        return tslt_fail_invalid(error, "sparse_indptr",
                                 "indptr has %" PRIu64 " elements, and needs %" PRIu64,
                                 indptr->count, parents + 1);
    uint64_t first = tslt_index_at(indptr, 0), last = tslt_index_at(indptr, parents);
    if (first != 0 || last != work->indices->count)
        return tslt_fail_invalid(error, "sparse_indptr",
                                 "indptr runs from %" PRId64 " to %" PRId64
                                 ", but must run from 0 to %" PRIu64,
                                 (int64_t)first, (int64_t)last, work->indices->count);
    return run_survey(work, parents + last, check_level_part, error);
}

static tslt_status check_levels(survey *work, tslt_error *error) {
    const tslt_tensor *tensor = work->tensor;
    const tslt_sparse *sparse = work->sparse;
    tslt_arrangement stored = tslt_arrangement_of(sparse->layout, tensor->rank, sparse->axis_order);
    uint64_t parents = (uint64_t)tensor->shape[stored.axes[0]], descents;
    work->indices = sparse->indices;
    if (sparse->layout == TSLT_CSF) {
        parents = work->indices->count;
        TSLT_TRY(
            check_range(tensor, stored.axes[0], work->indices++, 0, parents, &descents, error));
        work->disordered = descents != 0;
    }
    for (size_t level = 1; level < tensor->rank; level++) {
        work->indptr = &sparse->indptr[level - 1];
        work->axis = stored.axes[level];
        TSLT_TRY(check_level(work, parents, error));
        parents = work->indices++->count;
    }
    return TSLT_OK;
}

static tslt_status check_arrays(const tslt_index *arrays, size_t count, const char *what,
                                tslt_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!arrays || (arrays[i].count && !arrays[i].data))
            return tslt_fail_argument(error, "an array of %s is missing", what);
        if (!tslt_dtype_is_integer(arrays[i].dtype) || !tslt_dtype_width(arrays[i].dtype))
            return tslt_fail_invalid(error, "sparse_index_type",
                                     "%s must be integers of 8 to 64 bits, not %s", what,
                                     tslt_dtype_name(arrays[i].dtype));
    }
    return TSLT_OK;
}

bool tslt_is_axis_order(const size_t *axis_order, size_t rank) {
    uint64_t seen = 0;
    for (size_t level = 0; level < rank; level++) {
        if (axis_order[level] >= rank || seen >> axis_order[level] & 1)
            return false;
        seen |= (uint64_t)1 << axis_order[level];
    }
    return true;
}

static tslt_status check_description(const tslt_tensor *tensor, const tslt_sparse *sparse,
                                     tslt_error *error) {
    size_t rank = tensor->rank, arrays = tslt_sparse_indices_count(sparse->layout, rank);
    if (sparse->layout == TSLT_DENSE || (unsigned)sparse->layout >= TSLT_LAYOUT_COUNT)
        return tslt_fail_argument(error, "the layout is not a sparse one");
    if (!tslt_layout_suits(sparse->layout, rank))
        return tslt_fail_invalid(error, "sparse_shape", "%s cannot have the shape %s",
                                 tslt_layout_name(sparse->layout),
                                 tslt_shape_text(tensor->shape, rank).text);
    if (sparse->layout == TSLT_CSF && sparse->axis_order &&
        !tslt_is_axis_order(sparse->axis_order, rank))
        return tslt_fail_invalid(error, "sparse_axis_order",
                                 "the axis order does not name each of the %zu axes once", rank);
    TSLT_TRY(check_arrays(sparse->indices, arrays, "indices", error));
    TSLT_TRY(check_arrays(sparse->indptr, tslt_sparse_indptr_count(sparse->layout, rank), "indptr",
                          error));
    for (size_t i = sparse->layout == TSLT_COO ? 0 : arrays - 1; i < arrays; i++)
        if (sparse->indices[i].count != sparse->nnz)
            return tslt_fail_invalid(error, "sparse_count",
                                     "there are %" PRIu64 " indices for %" PRIu64 " values",
                                     sparse->indices[i].count, sparse->nnz);
    return tslt_values_check(tensor->dtype, sparse->values, sparse->values_size, sparse->nnz,
                             error);
}

tslt_status tslt_sparse_attach(tslt_tensor *tensor, const tslt_sparse *sparse, tslt_error *error) {
    tslt_arena *arena = tensor->arena;
    size_t rank = tensor->rank;
    tslt_sparse *copy = tslt_arena_copy(arena, sparse, sizeof *sparse);
    TSLT_NEED(copy, error);
    copy->indices = tslt_arena_copy(
        arena, sparse->indices, tslt_sparse_indices_count(copy->layout, rank) * sizeof(tslt_index));
    copy->indptr = tslt_arena_copy(
        arena, sparse->indptr, tslt_sparse_indptr_count(copy->layout, rank) * sizeof(tslt_index));
    tslt_arrangement stored = tslt_arrangement_of(copy->layout, rank, copy->axis_order);
    copy->axis_order = tslt_arena_copy(arena, stored.axes, rank * sizeof *stored.axes);
    TSLT_NEED(copy->indices && copy->indptr && copy->axis_order, error);
    tensor->layout = copy->layout;
    tensor->nnz = (int64_t)copy->nnz;
    tensor->sparse = copy;
    tensor->stored = NULL;
    return tslt_sparse_set_bytes(tensor, error);
}

tslt_status tslt_tensor_set_sparse(tslt_tensor *tensor, const tslt_sparse *sparse,
                                   tslt_error *error) {
    TSLT_TRY(check_description(tensor, sparse, error));
    survey work = {tensor, sparse};
    TSLT_TRY(sparse->layout == TSLT_COO ? run_survey(&work, sparse->nnz, check_coo_part, error)
                                        : check_levels(&work, error));
    tslt_sparse checked = *sparse;
    checked.canonical = !work.disordered;
    return tslt_sparse_attach(tensor, &checked, error);
}
