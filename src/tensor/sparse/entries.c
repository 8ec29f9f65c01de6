#include "tensor/sparse/entries.h"

#include "base/text.h"

/* Runs are filled in whole steps, which spares a mispredicted branch on each short one. */
#define FILL_STEP 16
#define NODE_BLOCK 128

tslt_arrangement tslt_arrangement_of(tslt_layout layout, size_t rank, const size_t *axis_order) {
    tslt_arrangement arrangement = {layout};
    for (size_t level = 0; level < rank; level++)
        arrangement.axes[level] = layout == TSLT_CSF && axis_order ? axis_order[level]
                                  : layout == TSLT_CSC             ? 1 - level
                                                                   : level;
    return arrangement;
}

bool tslt_arrangement_is_row_major(const tslt_arrangement *arrangement, size_t rank) {
    for (size_t level = 0; level < rank; level++)
        if (arrangement->axes[level] != level)
            return false;
    return true;
}

/* Turns pointers to the nodes of the level below into pointers to entries. */
static tslt_status point_to_entries(tslt_arena *arena, const tslt_index *indptr,
                                    const tslt_index *below, tslt_index *out, tslt_error *error) {
    void *memory;
    TSLT_TRY(tslt_sparse_allocate(arena, indptr->count, sizeof(uint64_t), &memory, error));
    uint64_t *starts = memory;
    size_t width = tslt_dtype_width(below->dtype);
    tslt_index_copy(indptr, 0, indptr->count, sizeof *starts, starts);
    for (uint64_t i = 0; i < indptr->count; i++)
        starts[i] = tslt_load_unsigned(tslt_index_address(below, starts[i]), width);
    *out = tslt_index_of(starts, TSLT_UINT64, indptr->count);
    return TSLT_OK;
}

tslt_status tslt_entries_open(tslt_arena *arena, const tslt_tensor *tensor, tslt_entries *out,
                              tslt_error *error) {
    static const int64_t one = 1, zero = 0;
    const tslt_sparse *sparse = tensor->sparse;
    size_t rank = tslt_max(tensor->rank, 1);
    *out = (tslt_entries){sparse->nnz, rank, tensor->rank ? tensor->shape : &one,
                          tslt_arrangement_of(sparse->layout, rank, sparse->axis_order),
                          TSLT_NEW_ARRAY(arena, tslt_axis_nodes, rank)};
    TSLT_NEED(out->axes, error);
    if (!tensor->rank) {
        out->axes[0].coordinates = (tslt_index){&zero, TSLT_INT64, sparse->nnz, 0};
        return TSLT_OK;
    }
    const size_t *axes = out->stored.axes;
    size_t implicit = rank - tslt_sparse_indices_count(sparse->layout, rank);
    for (size_t level = implicit; level < rank; level++)
        out->axes[axes[level]].coordinates = sparse->indices[level - implicit];
    for (size_t level = tslt_sparse_indptr_count(sparse->layout, rank); level--;) {
        tslt_index *starts = &out->axes[axes[level]].starts;
        *starts = sparse->indptr[level];
        if (level + 2 < rank)
            TSLT_TRY(point_to_entries(arena, &sparse->indptr[level],
                                      &out->axes[axes[level + 1]].starts, starts, error));
    }
    return TSLT_OK;
}

uint64_t tslt_node_of_entry(const tslt_index *starts, uint64_t entry) {
    size_t width = tslt_dtype_width(starts->dtype);
    uint64_t node = 0;
    for (uint64_t end = starts->count - 1; end - node > 1;) {
        uint64_t middle = node + (end - node) / 2;
        if (tslt_load_unsigned(tslt_index_address(starts, middle), width) <= entry)
            node = middle;
        else
            end = middle;
    }
    return node;
}

TSLT_INLINE void expand_body(const tslt_axis_nodes *axis, uint64_t first, size_t count,
                             uint64_t *out) {
    uint64_t ends[NODE_BLOCK], coordinates[NODE_BLOCK], node_count = axis->starts.count - 1;
    size_t done = 0;
    for (uint64_t node = tslt_node_of_entry(&axis->starts, first);
         done < count && node < node_count; node += NODE_BLOCK) {
        size_t nodes = tslt_min(NODE_BLOCK, node_count - node);
        tslt_index_copy(&axis->starts, node + 1, nodes, sizeof *ends, ends);
        if (axis->coordinates.dtype)
            tslt_index_copy(&axis->coordinates, node, nodes, sizeof *coordinates, coordinates);
        for (size_t i = 0; i < nodes && done < count; i++) {
            uint64_t coordinate = axis->coordinates.dtype ? coordinates[i] : node + i;
            size_t end = tslt_min(ends[i] - first, count);
            if (end + FILL_STEP <= count)
                do {
                    for (size_t k = 0; k < FILL_STEP; k++)
                        out[done + k] = coordinate;
                    done += FILL_STEP;
                } while (done < end);
            for (; done < end; done++)
                out[done] = coordinate;
            done = end;
        }
    }
}

TSLT_VOID_KERNEL(expand, (const tslt_axis_nodes *axis, uint64_t first, size_t count, uint64_t *out),
                 (axis, first, count, out))

void tslt_entries_load(const tslt_entries *entries, size_t axis, uint64_t first, size_t count,
                       uint64_t *out) {
    const tslt_axis_nodes *nodes = &entries->axes[axis];
    if (nodes->starts.dtype)
        expand(nodes, first, count, out);
    else
        tslt_index_copy(&nodes->coordinates, first, count, sizeof *out, out);
}

TSLT_INLINE void descend_body(uint64_t *restrict positions, uint64_t length,
                              const uint64_t *coordinates, size_t count) {
    for (size_t i = 0; i < count; i++)
        positions[i] = positions[i] * length + coordinates[i];
}

TSLT_VOID_KERNEL(descend,
                 (uint64_t * positions, uint64_t length, const uint64_t *coordinates, size_t count),
                 (positions, length, coordinates, count))

void tslt_entries_positions(const tslt_entries *entries, uint64_t first, size_t count,
                            uint64_t *out) {
    uint64_t coordinates[TSLT_BLOCK];
    tslt_entries_load(entries, 0, first, count, out);
    for (size_t axis = 1; axis < entries->rank; axis++) {
        tslt_entries_load(entries, axis, first, count, coordinates);
        descend(out, (uint64_t)entries->shape[axis], coordinates, count);
    }
}

typedef struct positions {
    tslt_producer producer;
    tslt_entries entries;
} positions;

static tslt_status read_positions(const tslt_producer *self, uint64_t offset, size_t size,
                                  void *out, tslt_error *error) {
    (void)error;
    uint64_t block[TSLT_BLOCK];
    for (size_t done = 0; done < size; done += sizeof block) {
        size_t taken = tslt_min(sizeof block, size - done);
        tslt_entries_positions(&((const positions *)self)->entries, (offset + done) / sizeof *block,
                               taken / sizeof *block, block);
        memcpy((char *)out + done, block, taken);
    }
    return TSLT_OK;
}

tslt_status tslt_sparse_positions_blob(tslt_arena *arena, const tslt_tensor *tensor, tslt_blob *out,
                                       tslt_error *error) {
    if (tensor->count > INT64_MAX)
        return tslt_fail_refused(error, "positions in the shape %s do not fit in 64 bits",
                                 tslt_shape_text(tensor->shape, tensor->rank).text);
    positions *array = TSLT_NEW(arena, positions);
    TSLT_NEED(array, error);
    array->producer =
        (tslt_producer){read_positions, tensor->sparse->nnz * sizeof(int64_t), sizeof(int64_t)};
    *out = tslt_blob_of_producer(&array->producer);
    return tslt_entries_open(arena, tensor, &array->entries, error);
}

typedef struct unravelling {
    const tslt_tensor *tensor;
    const tslt_index *positions;
    const tslt_index *indices;
} unravelling;

static tslt_status unravel_block(const unravelling *work, uint64_t first, size_t count,
                                 tslt_error *error) {
    const tslt_tensor *tensor = work->tensor;
    uint64_t rest[TSLT_BLOCK];
    tslt_index_load(work->positions, first, count, rest);
    for (size_t i = 0; i < count; i++)
        if (rest[i] >= tensor->count || rest[i] > INT64_MAX)
            return tslt_fail_invalid(
                error, "sparse_range",
                "entry %" PRIu64 " has the position %" PRId64 ", outside the shape %s", first + i,
                (int64_t)rest[i], tslt_shape_text(tensor->shape, tensor->rank).text);
    for (size_t axis = tensor->rank; axis--;) {
        size_t width = (size_t)work->indices[axis].stride;
        uint8_t *out = (uint8_t *)tslt_index_address(&work->indices[axis], first);
        uint64_t length = (uint64_t)tensor->shape[axis];
        for (size_t i = 0; i < count; i++) {
            uint64_t above = axis ? rest[i] / length : 0;
            tslt_store_unsigned(out + i * width, width, rest[i] - above * length);
            rest[i] = above;
        }
    }
    return TSLT_OK;
}

static tslt_status unravel_part(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    const unravelling *work = user;
    uint64_t end = tslt_min((index + 1) * TSLT_TASK_ENTRIES, work->positions->count);
    for (uint64_t first = index * TSLT_TASK_ENTRIES; first < end; first += TSLT_BLOCK)
        TSLT_TRY(unravel_block(work, first, tslt_min(TSLT_BLOCK, end - first), error));
    return TSLT_OK;
}

tslt_status tslt_sparse_unravel(tslt_tensor *tensor, const tslt_index *linear, tslt_index *indices,
                                tslt_error *error) {
    uint64_t count = linear->count;
    tslt_dtype dtype = tslt_index_dtype_of(tensor, count);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        void *array;
        TSLT_TRY(
            tslt_sparse_allocate(tensor->arena, count, tslt_dtype_width(dtype), &array, error));
        indices[axis] = tslt_index_of(array, dtype, count);
    }
    return tslt_parallel_for(tslt_divide_up(count, TSLT_TASK_ENTRIES), tslt_threads_for(count),
                             unravel_part, &(unravelling){tensor, linear, indices}, error);
}
