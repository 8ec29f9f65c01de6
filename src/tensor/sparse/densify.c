/* The canonical bytes of a sparse tensor, any range at a time. */
#include "base/memory.h"
#include "tensor/sparse/cells.h"
#include "tensor/sparse/entries.h"

typedef struct densifier {
    tslt_producer producer;
    /* Loads as the tensor in row-major order, with an `ordered` for its state. */
    tslt_tensor sorted;
} densifier;

typedef struct ordered {
    tslt_entries entries;
    const uint8_t *values;
    /* Strings only: where each starts in `values`, then the end. */
    const uint64_t *offsets;
} ordered;

static tslt_status find_strings(tslt_tensor *tensor, ordered *state, tslt_error *error) {
    uint64_t count = state->entries.count;
    void *memory;
    TSLT_TRY(tslt_sparse_allocate(tensor->arena, count + 1, sizeof(uint64_t), &memory, error));
    uint64_t *offsets = memory;
    offsets[0] = 0;
    for (uint64_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + 8 + tslt_load_u64(state->values + offsets[i]);
    state->offsets = offsets;
    return TSLT_OK;
}

static tslt_status load_sorted(tslt_tensor *tensor, tslt_error *error) {
    const tslt_sparse *sparse = tensor->sparse;
    tslt_arrangement stored = tslt_arrangement_of(sparse->layout, tensor->rank, sparse->axis_order);
    if (!sparse->canonical || !tslt_arrangement_is_row_major(&stored, tensor->rank)) {
        bool few_rows = tensor->rank == 2 && (uint64_t)tensor->shape[0] <= sparse->nnz;
        tslt_arrangement wanted =
            tslt_arrangement_of(few_rows ? TSLT_CSR : TSLT_COO, tensor->rank, NULL);
        TSLT_TRY(tslt_sparse_rearrange(tensor, tensor->state, &wanted, error));
    }
    if (!tslt_dtype_has_zero(tensor->dtype) && tensor->sparse->nnz != tensor->count)
        return tslt_fail_refused(error, "%s has no zero for the elements that are not stored",
                                 tslt_dtype_name(tensor->dtype));
    ordered *state = TSLT_NEW(tensor->arena, ordered);
    TSLT_NEED(state, error);
    tensor->state = state;
    state->values = tensor->sparse->values;
    TSLT_TRY(tslt_entries_open(tensor->arena, tensor, &state->entries, error));
    return tensor->dtype == TSLT_STRING ? find_strings(tensor, state, error) : TSLT_OK;
}

/* An entry's position; for a string, the offset of its end in the canonical bytes, less one. */
static uint64_t place_of(const ordered *state, uint64_t entry) {
    uint64_t position;
    tslt_entries_positions(&state->entries, entry, 1, &position);
    return state->offsets ? (position - entry) * 8 + state->offsets[entry + 1] - 1 : position;
}

static uint64_t first_entry_from(const ordered *state, uint64_t place) {
    uint64_t low = 0, high = place ? state->entries.count : 0;
    if (high && place_of(state, high - 1) < place)
        return high;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (place_of(state, middle) < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void place_strings(const ordered *state, uint64_t offset, size_t size, uint8_t *out) {
    for (uint64_t entry = first_entry_from(state, offset); entry < state->entries.count; entry++) {
        uint64_t end = place_of(state, entry) + 1;
        uint64_t start = end - (state->offsets[entry + 1] - state->offsets[entry]);
        uint64_t from = tslt_max(start, offset), to = tslt_min(end, offset + size);
        if (from >= to)
            break;
        memcpy(out + (from - offset), state->values + state->offsets[entry] + (from - start),
               to - from);
    }
}

/* Entries `entry` to `end` go to `out`, which starts at the element `first`. */
typedef struct filling {
    uint8_t *out;
    uint64_t first, entry, end;
    const uint8_t *values;
} filling;

TSLT_INLINE void place_rows(const tslt_entries *entries, filling range, size_t width) {
    /* Copies, which the stores below cannot change. */
    const tslt_index indptr = entries->axes[0].starts;
    const uint64_t row_length = (uint64_t)entries->shape[1];
    const uint8_t *columns = entries->axes[1].coordinates.data;
    size_t indptr_width = tslt_dtype_width(indptr.dtype);
    for (uint64_t row = tslt_node_of_entry(&entries->axes[0].starts, range.entry);
         range.entry < range.end; row++) {
        uint64_t end = tslt_load_unsigned(tslt_index_address(&indptr, row + 1), indptr_width);
        uint64_t start = row * row_length - range.first;
#pragma GCC unroll 2
        for (end = tslt_min(end, range.end); range.entry < end; range.entry++)
            memcpy(range.out + (start + tslt_load_u32(columns + range.entry * 4)) * width,
                   range.values + range.entry * width, width);
    }
}

TSLT_INLINE void place_block(filling range, size_t width, const uint64_t *positions, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy(range.out + (positions[i] - range.first) * width,
               range.values + (range.entry + i) * width, width);
}

static void place_numbers(const ordered *state, unsigned bits, uint64_t offset, size_t size,
                          uint8_t *out) {
    const tslt_entries *entries = &state->entries;
    uint64_t first = (uint64_t)((unsigned __int128)offset * 8 / bits), positions[TSLT_BLOCK];
    filling range = {out, first, first_entry_from(state, first),
                     first_entry_from(state, first + size * 8 / bits), state->values};
    if (bits >= 8 && entries->stored.layout == TSLT_CSR &&
        tslt_index_is_plain(&entries->axes[1].coordinates, TSLT_INT32)) {
        TSLT_WITH_WIDTH(bits / 8, place_rows(entries, range, WIDTH))
        return;
    }
    for (; range.entry < range.end; range.entry += TSLT_BLOCK) {
        size_t count = tslt_min(TSLT_BLOCK, range.end - range.entry);
        tslt_entries_positions(entries, range.entry, count, positions);
        for (size_t i = 0; bits < 8 && i < count; i++)
            tslt_packed_set(out, bits, positions[i] - first,
                            tslt_packed_get(range.values, bits, range.entry + i));
        TSLT_WITH_WIDTH(bits / 8, place_block(range, WIDTH, positions, count))
    }
}

static tslt_status place_among_zeros(const tslt_producer *self, uint64_t offset, size_t size,
                                     void *out, tslt_error *error) {
    const tslt_tensor *sorted;
    TSLT_TRY(tslt_tensor_resolve(&((const densifier *)self)->sorted, &sorted, error));
    if (sorted->dtype == TSLT_STRING)
        place_strings(sorted->state, offset, size, out);
    else
        place_numbers(sorted->state, tslt_dtype_bits(sorted->dtype), offset, size, out);
    return TSLT_OK;
}

static tslt_status read_dense(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                              tslt_error *error) {
    return place_among_zeros(self, offset, size, memset(out, 0, size), error);
}

bool tslt_blob_is_densified(const tslt_blob *blob) {
    return blob->producer && blob->producer->read == read_dense &&
           blob->size == blob->producer->size;
}

typedef struct scattering {
    const tslt_producer *producer;
    uint8_t *zeros;
} scattering;

/* Tasks meet where huge pages do, so that no two threads clear the same one. */
static uint64_t page_start(const scattering *work, size_t page) {
    uint64_t start = page ? page * TSLT_HUGE_PAGE - (uintptr_t)work->zeros % TSLT_HUGE_PAGE : 0;
    return tslt_min(tslt_round_up(start, tslt_max(work->producer->grain, 1)), work->producer->size);
}

static tslt_status scatter_page(void *user, size_t page, size_t worker, tslt_error *error) {
    (void)worker;
    const scattering *work = user;
    uint64_t start = page_start(work, page), size = page_start(work, page + 1) - start;
    return size ? place_among_zeros(work->producer, start, size, work->zeros + start, error)
                : TSLT_OK;
}

tslt_status tslt_sparse_scatter(const tslt_blob *densified, void *zeros, tslt_error *error) {
    uint64_t size = densified->size;
    if (size < TSLT_HUGE_PAGE)
        return size ? place_among_zeros(densified->producer, 0, size, zeros, error) : TSLT_OK;
    return tslt_parallel_for(size / TSLT_HUGE_PAGE + 2, tslt_thread_limit(), scatter_page,
                             &(scattering){densified->producer, zeros}, error);
}

/* The size depends on which duplicates remain. */
static tslt_status measure_strings(const tslt_tensor *tensor, densifier *dense, tslt_error *error) {
    if (!tensor->sparse->canonical)
        TSLT_TRY(tslt_tensor_resolve(&dense->sorted, &tensor, error));
    int64_t size;
    bool fits = tslt_multiply(tensor->count - tensor->sparse->nnz, 8, &size) &&
                tslt_add(size, tensor->sparse->values_size, &size);
    dense->producer.size = fits ? (uint64_t)size : UINT64_MAX;
    return TSLT_OK;
}

tslt_status tslt_sparse_set_bytes(tslt_tensor *tensor, tslt_error *error) {
    densifier *dense = TSLT_NEW(tensor->arena, densifier);
    TSLT_NEED(dense, error);
    unsigned bits = tslt_dtype_bits(tensor->dtype);
    uint64_t size =
        tensor->count == UINT64_MAX ? UINT64_MAX : tslt_dtype_size(tensor->dtype, tensor->count);
    dense->producer = (tslt_producer){read_dense, size, .grain = bits < 8 ? bits : bits / 8};
    dense->sorted = (tslt_tensor){tensor->arena,           .offset = TSLT_NO_OFFSET,
                                  .dtype = tensor->dtype,  .layout = tensor->layout,
                                  .rank = tensor->rank,    .shape = tensor->shape,
                                  .count = tensor->count,  .load = load_sorted,
                                  .state = &dense->sorted, .sparse = tensor->sparse};
    if (tensor->dtype == TSLT_STRING)
        TSLT_TRY(measure_strings(tensor, dense, error));
    tensor->bytes = tslt_blob_of_producer(&dense->producer);
    return TSLT_OK;
}

tslt_status tslt_sparse_prepare_bytes(const tslt_tensor *tensor, tslt_error *error) {
    const tslt_producer *producer = tensor->bytes.producer;
    const tslt_tensor *sorted;
    if (!tslt_blob_is_densified(&tensor->bytes))
        return TSLT_OK;
    return tslt_in_tensor(
        tslt_tensor_resolve(&((const densifier *)producer)->sorted, &sorted, error), tensor, error);
}
