/* Slices and transposes of sparse tensors, at the cost of their entries and not of their shape. */
#include "tensor/sparse/select.h"

#include "base/chunks.h"
#include "base/context.h"
#include "tensor/sparse/cells.h"
#include "tensor/sparse/entries.h"

#define OUTSIDE UINT64_MAX

typedef struct selection {
    const tslt_tensor *parent;
    const tslt_axis_walk *walks;
    tslt_entries entries;
    uint64_t first, end; /* no entry outside these is chosen */
    uint64_t count;
    /* Where the chosen entries go. While `cells` is NULL they are only counted. */
    tslt_index indices[TSLT_MAX_RANK];
    const uint8_t *parent_cells;
    uint8_t *cells;
} selection;

static uint64_t place_in(tslt_range range, uint64_t coordinate) {
    int64_t place = (int64_t)coordinate - range.start;
    if (range.count > 1 && range.step != 1)
        place = place % range.step ? -1 : place / range.step;
    return place >= 0 && place < range.count ? (uint64_t)place : OUTSIDE;
}

static uint64_t first_entry_from(const tslt_entries *entries, size_t axis, int64_t coordinate) {
    uint64_t low = 0, high = entries->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2, found;
        tslt_entries_load(entries, axis, middle, 1, &found);
        if ((int64_t)found < coordinate)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Where the first level is in order, a few rows cost only their own entries. */
static void narrow(selection *work) {
    const tslt_sparse *sparse = work->parent->sparse;
    bool is_ordered = sparse->canonical || sparse->layout == TSLT_CSR || sparse->layout == TSLT_CSC;
    work->end = sparse->nnz;
    for (size_t i = 0; is_ordered && i < work->parent->rank; i++) {
        size_t axis = work->walks[i].parent_axis;
        tslt_range range = work->walks[i].range;
        if (axis != work->entries.stored.axes[0] || !range.count)
            continue;
        int64_t last = range.start + (range.count - 1) * range.step;
        bool rises = range.start <= last;
        work->first = first_entry_from(&work->entries, axis, rises ? range.start : last);
        work->end = first_entry_from(&work->entries, axis, (rises ? last : range.start) + 1);
    }
}

static void load_places(const selection *work, size_t walk, uint64_t first, size_t count,
                        uint64_t *places) {
    tslt_entries_load(&work->entries, work->walks[walk].parent_axis, first, count, places);
    for (size_t i = 0; i < count; i++)
        places[i] = place_in(work->walks[walk].range, places[i]);
}

static void store_chosen(const selection *work, uint64_t first, size_t count, const size_t *chosen,
                         size_t chosen_count) {
    uint64_t places[TSLT_BLOCK];
    const tslt_index *index = work->indices;
    for (size_t walk = 0; walk < work->parent->rank; walk++) {
        if (work->walks[walk].range.drop)
            continue;
        load_places(work, walk, first, count, places);
        for (size_t i = 0; i < chosen_count; i++)
            tslt_store_unsigned((void *)tslt_index_address(index, work->count + i),
                                (size_t)index->stride, places[chosen[i]]);
        index++;
    }
    size_t width = tslt_cell_width(work->parent->dtype);
    for (size_t i = 0; i < chosen_count; i++)
        memcpy(work->cells + (work->count + i) * width,
               work->parent_cells + (first + chosen[i]) * width, width);
}

static void choose_in_block(selection *work, uint64_t first, size_t count) {
    uint64_t places[TSLT_BLOCK];
    bool outside[TSLT_BLOCK] = {0};
    for (size_t walk = 0; walk < work->parent->rank; walk++) {
        load_places(work, walk, first, count, places);
        for (size_t i = 0; i < count; i++)
            outside[i] |= places[i] == OUTSIDE;
    }
    size_t chosen[TSLT_BLOCK], chosen_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!outside[i])
            chosen[chosen_count++] = i;
    if (work->cells && chosen_count)
        store_chosen(work, first, count, chosen, chosen_count);
    work->count += chosen_count;
}

static tslt_status choose(selection *work, tslt_error *error) {
    work->count = 0;
    for (uint64_t first = work->first; first < work->end; first += TSLT_BLOCK) {
        if ((first - work->first) % TSLT_TASK_ENTRIES == 0)
            TSLT_TRY(tslt_progress(first, work->end, error));
        choose_in_block(work, first, tslt_min(TSLT_BLOCK, work->end - first));
    }
    return TSLT_OK;
}

static tslt_status make_room(selection *work, const tslt_tensor *tensor, tslt_error *error) {
    const tslt_sparse *sparse = work->parent->sparse;
    tslt_arena *arena = tensor->arena;
    tslt_dtype index_dtype = tslt_index_dtype_of(tensor, work->count);
    void *memory;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        TSLT_TRY(tslt_sparse_allocate(arena, work->count, tslt_dtype_width(index_dtype), &memory,
                                      error));
        work->indices[axis] = tslt_index_of(memory, index_dtype, work->count);
    }
    TSLT_TRY(
        tslt_sparse_allocate(arena, work->count, tslt_cell_width(tensor->dtype), &memory, error));
    work->cells = memory;
    tslt_blob cells = tslt_blob_of_memory(sparse->values, sparse->values_size);
    TSLT_TRY(tslt_cells_of_values(arena, tensor->dtype, sparse->nnz, &cells, error));
    return tslt_blob_hold(arena, &cells, &work->parent_cells, error);
}

/* As in SciPy, the transpose of CSR is CSC. A layout that the rank does not suit becomes COO. */
static tslt_arrangement arrangement_after(const selection *work, size_t rank) {
    const tslt_arrangement *stored = &work->entries.stored;
    size_t new_axes[TSLT_MAX_RANK], order[TSLT_MAX_RANK] = {0}, levels = 0;
    for (size_t i = 0, axis = 0; i < work->parent->rank; i++)
        new_axes[work->walks[i].parent_axis] = work->walks[i].range.drop ? rank : axis++;
    for (size_t level = 0; level < work->parent->rank; level++)
        if (new_axes[stored->axes[level]] < rank)
            order[levels++] = new_axes[stored->axes[level]];
    tslt_layout layout = tslt_layout_suits(stored->layout, rank) ? stored->layout : TSLT_COO;
    if (layout == TSLT_CSR || layout == TSLT_CSC)
        layout = order[0] ? TSLT_CSC : TSLT_CSR;
    return tslt_arrangement_of(layout, rank, order);
}

tslt_status tslt_sparse_select(tslt_tensor *tensor, const tslt_tensor *parent,
                               const tslt_axis_walk *walks, tslt_error *error) {
    selection work = {parent, walks};
    TSLT_TRY(tslt_entries_open(tensor->arena, parent, &work.entries, error));
    narrow(&work);
    TSLT_TRY(choose(&work, error));
    TSLT_TRY(make_room(&work, tensor, error));
    TSLT_TRY(choose(&work, error));
    tslt_sparse chosen = {TSLT_COO, work.count, .indices = work.indices,
                          .duplicates = parent->sparse->duplicates};
    TSLT_TRY(tslt_cells_to_values(tensor->arena, tensor->dtype, work.cells, &chosen, error));
    tslt_tensor unsorted = *tensor;
    TSLT_TRY(tslt_tensor_set_sparse(&unsorted, &chosen, error));
    tslt_arrangement wanted = arrangement_after(&work, tensor->rank);
    return tslt_sparse_rearrange(tensor, &unsorted, &wanted, error);
}
