#include "tensor/strided.h"

#include "base/chunks.h"
#include "base/decoder.h"
#include "base/limits.h"
#include "base/origin.h"
#include "base/sink.h"
#include "base/spool.h"
#include "base/text.h"
#include "tensor/gather.h"

#include <stdlib.h>

/* A transposed chunk takes a piece of every stored row, and larger pieces take fewer reads. */
#define TRANSPOSED_CHUNK (16 * TSLT_MIB)

void tslt_strides_row_major(const int64_t *shape, size_t rank, size_t width, int64_t *out) {
    for (size_t axis = rank, step = width; axis-- > 0; step *= tslt_max((size_t)shape[axis], 1))
        out[axis] = (int64_t)step;
}

void tslt_strides_column_major(const int64_t *shape, size_t rank, size_t width, int64_t *out) {
    for (size_t axis = 0, step = width; axis < rank; step *= tslt_max((size_t)shape[axis++], 1))
        out[axis] = (int64_t)step;
}

bool tslt_strides_reach(const int64_t *shape, const int64_t *strides, size_t rank, size_t width,
                        int64_t *below, int64_t *above) {
    int64_t span;
    *below = 0;
    *above = (int64_t)width;
    for (size_t axis = 0; axis < rank; axis++) {
        int64_t reach;
        if (!tslt_multiply(strides[axis], shape[axis] - 1, &reach) ||
            (reach < 0 ? __builtin_sub_overflow(*below, reach, below)
                       : !tslt_add(*above, reach, above)))
            return false;
    }
    return tslt_add(*below, *above, &span);
}

typedef struct rearranged {
    tslt_producer producer;
    tslt_arrangement stored; /* of rank 0 if the elements are in order */
    size_t swap_unit;        /* 0 if they are little-endian */
} rearranged;

static tslt_status read_rearranged(const tslt_producer *self, uint64_t offset, size_t size,
                                   void *out, tslt_error *error) {
    const rearranged *bytes = (const rearranged *)self;
    TSLT_TRY(bytes->stored.rank ? tslt_gather(&bytes->stored, offset, size, out, error)
                                : tslt_blob_read(&bytes->stored.blob, offset, size, out, error));
    if (bytes->swap_unit)
        tslt_swap_bytes(out, size, bytes->swap_unit);
    return TSLT_OK;
}

/* Gathering jumps about, so a sequential or remote blob is first copied to a spool. */
typedef struct spooled {
    tslt_arena *arena;
    rearranged bytes;
    uint64_t position;
} spooled;

static void close_spooled(void *cursor) {
    tslt_arena_release(((spooled *)cursor)->arena);
}

static tslt_status open_spooled(const void *input, void **cursor, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    spooled *state = TSLT_NEW(arena, spooled);
    *state = (spooled){arena, *(const rearranged *)input};
    tslt_blob *blob = &state->bytes.stored.blob;
    tslt_status status = tslt_blob_spool(arena, *blob, blob, error);
    if (status == TSLT_OK)
        *cursor = state;
    else
        tslt_arena_release(arena);
    return status;
}

static tslt_status read_spooled(void *cursor, size_t size, bool last, void *out,
                                tslt_error *error) {
    (void)last;
    spooled *state = cursor;
    state->position += size;
    return read_rearranged(&state->bytes.producer, state->position - size, size, out, error);
}

static const tslt_decoder spooling = {open_spooled, read_spooled, close_spooled};

/* Drops axes of length 1 and merges neighbours that are stored as one. Returns how many remain. */
static size_t simplify(const tslt_tensor *tensor, const int64_t *strides, tslt_stored_axis *axes) {
    int64_t row_major[TSLT_MAX_RANK];
    tslt_strides_row_major(tensor->shape, tensor->rank, tslt_dtype_width(tensor->dtype), row_major);
    size_t rank = 0;
    for (size_t i = 0; i < tensor->rank; i++) {
        tslt_stored_axis axis = {tensor->shape[i], strides[i], row_major[i]};
        int64_t extent;
        if (axis.count == 1)
            continue;
        if (rank && tslt_multiply(axis.count, axis.from, &extent) && axes[rank - 1].from == extent)
            axis.count *= axes[--rank].count;
        axes[rank++] = axis;
    }
    return rank == 1 && axes[0].from == axes[0].to ? 0 : rank;
}

static tslt_status set_rearranged(tslt_tensor *tensor, const tslt_strided *stored,
                                  const tslt_stored_axis *axes, size_t rank, tslt_error *error) {
    size_t width = tslt_dtype_width(tensor->dtype);
    size_t unit = tslt_dtype_kind(tensor->dtype) == TSLT_KIND_COMPLEX ? width / 2 : width;
    rearranged *bytes = TSLT_NEW(tensor->arena, rearranged);
    const tslt_stored_axis *kept = tslt_arena_copy(tensor->arena, axes, rank * sizeof *axes);
    TSLT_NEED(bytes && kept, error);
    bool sequential = tslt_blob_is_sequential(&stored->blob);
    bool in_memory = stored->blob.data && !tslt_blob_is_mapped(&stored->blob);
    size_t chunk = rank > 1 && !in_memory ? TRANSPOSED_CHUNK : 0;
    *bytes =
        (rearranged){{read_rearranged, tensor->count * width, (unsigned)width, sequential, chunk},
                     {stored->blob, (int64_t)stored->first, width, rank, kept},
                     stored->big_endian ? unit : 0};
    tensor->bytes = tslt_blob_of_producer(&bytes->producer);
    bytes->producer.input = &bytes->stored.blob;
    if (rank && (sequential || tslt_blob_is_remote(&stored->blob))) {
        TSLT_TRY(tslt_blob_decoded(tensor->arena, &spooling, bytes, bytes->producer.size,
                                   (unsigned)width, &tensor->bytes, error));
        ((tslt_producer *)tensor->bytes.producer)->chunk = chunk;
    }
    return TSLT_OK;
}

tslt_status tslt_tensor_set_strided(tslt_tensor *tensor, const tslt_strided *stored,
                                    tslt_error *error) {
    size_t width = tslt_dtype_width(tensor->dtype);
    if (!width)
        return tslt_fail_argument(error, "%s elements cannot have strides",
                                  tslt_dtype_name(tensor->dtype));
    if (!tensor->count)
        return tslt_tensor_set_bytes(tensor, (tslt_blob){0}, error);
    int64_t row_major[TSLT_MAX_RANK], below, above;
    const int64_t *strides = stored->strides ? stored->strides : row_major;
    tslt_strides_row_major(tensor->shape, tensor->rank, width, row_major);
    if (!tslt_strides_reach(tensor->shape, strides, tensor->rank, width, &below, &above) ||
        (uint64_t)below > stored->first ||
        !tslt_range_fits(stored->first, (uint64_t)above, stored->blob.size))
        return tslt_fail_invalid(error, "size_mismatch",
                                 "%s%s with byte strides %s reaches outside its %" PRIu64 " bytes",
                                 tslt_dtype_name(tensor->dtype),
                                 tslt_shape_text(tensor->shape, tensor->rank).text,
                                 tslt_shape_text(strides, tensor->rank).text, stored->blob.size);
    tslt_blob used =
        tslt_blob_slice(stored->blob, stored->first - (uint64_t)below, (uint64_t)(below + above));
    tslt_stored_axis axes[TSLT_MAX_RANK];
    size_t rank = simplify(tensor, strides, axes);
    bool swapped = stored->big_endian && width > 1;
    if (!rank && !swapped)
        return tslt_tensor_set_bytes(tensor, used, error);
    tslt_strided *kept = TSLT_NEW(tensor->arena, tslt_strided);
    strides = tslt_arena_copy(tensor->arena, strides, tensor->rank * sizeof *strides);
    TSLT_NEED(kept && strides, error);
    *kept = (tslt_strided){used, (uint64_t)below, strides, swapped};
    tensor->stored = kept;
    return set_rearranged(tensor, kept, axes, rank, error);
}

/* Reading the bytes as if they were big-endian swaps them. */
tslt_status tslt_tensor_swapped_bytes(tslt_arena *arena, const tslt_tensor *tensor, tslt_blob bytes,
                                      tslt_blob *out, tslt_error *error) {
    tslt_tensor *swapped = tslt_tensor_new(arena, NULL);
    TSLT_NEED(swapped, error);
    TSLT_TRY(tslt_tensor_set_shape(swapped, tensor->dtype, tensor->rank, tensor->shape, error));
    TSLT_TRY(tslt_tensor_set_strided(swapped, &(tslt_strided){.blob = bytes, .big_endian = true},
                                     error));
    *out = swapped->bytes;
    return TSLT_OK;
}
