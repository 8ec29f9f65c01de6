/* The canonical bytes of a sparse tensor, any range at a time. */
#include "tensor/sparse/cells.h"
#include "tensor/sparse/entries.h"

/* Elements are cleared this many bytes at a time, so that they are cached when they are set. */
#define CLEARING_SIZE 65536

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
    uint64_t low = 0;
    for (uint64_t high = place ? state->entries.count : 0; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (place_of(state, middle) < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void place_strings(const ordered *state, uint64_t offset, size_t size, uint8_t *out) {
    memset(out, 0, size);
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

/* A range of elements that is being filled. */
typedef struct filling {
    uint8_t *out;
    uint64_t first, count;
    const uint8_t *values;
} filling;

/* These two return how many of the positions lie in the range. */
TSLT_INLINE size_t place_whole(filling range, size_t width, uint64_t entry,
                               const uint64_t *positions, size_t count) {
    size_t i = 0;
    for (; i < count && positions[i] - range.first < range.count; i++)
        memcpy(range.out + (positions[i] - range.first) * width, range.values + (entry + i) * width,
               width);
    return i;
}

static size_t place_packed(filling range, unsigned bits, uint64_t entry, const uint64_t *positions,
                           size_t count) {
    size_t i = 0;
    for (; i < count && positions[i] - range.first < range.count; i++)
        tslt_packed_set(range.out, bits, positions[i] - range.first,
                        tslt_packed_get(range.values, bits, entry + i));
    return i;
}

static void place_numbers(const ordered *state, unsigned bits, uint64_t offset, size_t size,
                          uint8_t *out) {
    filling range = {out, (uint64_t)((unsigned __int128)offset * 8 / bits), size * 8 / bits,
                     state->values};
    uint64_t positions[TSLT_BLOCK], entry = first_entry_from(state, range.first);
    size_t cleared = 0;
    for (size_t placed = TSLT_BLOCK; placed == TSLT_BLOCK && entry < state->entries.count;
         entry += placed) {
        size_t count = tslt_min(TSLT_BLOCK, state->entries.count - entry);
        tslt_entries_positions(&state->entries, entry, count, positions);
        uint64_t reach = tslt_min(positions[count - 1] - range.first, range.count);
        size_t needed = tslt_min(tslt_round_up((reach + 8) * bits / 8, CLEARING_SIZE), size);
        if (needed > cleared) {
            memset(out + cleared, 0, needed - cleared);
            cleared = needed;
        }
        if (bits < 8)
            placed = place_packed(range, bits, entry, positions, count);
        TSLT_WITH_WIDTH(bits / 8, placed = place_whole(range, WIDTH, entry, positions, count))
    }
    memset(out + cleared, 0, size - cleared);
}

static tslt_status read_dense(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                              tslt_error *error) {
    const tslt_tensor *sorted;
    TSLT_TRY(tslt_tensor_resolve(&((const densifier *)self)->sorted, &sorted, error));
    if (sorted->dtype == TSLT_STRING)
        place_strings(sorted->state, offset, size, out);
    else
        place_numbers(sorted->state, tslt_dtype_bits(sorted->dtype), offset, size, out);
    return TSLT_OK;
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
    if (!producer || producer->read != read_dense)
        return TSLT_OK;
    return tslt_in_tensor(
        tslt_tensor_resolve(&((const densifier *)producer)->sorted, &sorted, error), tensor, error);
}
