#include "tensor/concatenate.h"

#include "base/bytes.h"
#include "base/text.h"

/* For each position before the axis, a row is one run of bytes from each part. */
typedef struct interleaved {
    tslt_producer producer;
    const tslt_blob *parts;
    size_t count;
    uint64_t rows;
} interleaved;

/* How many bytes before `offset` are of the part whose runs lie `lead` bytes into each row. */
static uint64_t part_offset(uint64_t offset, uint64_t row, uint64_t lead, uint64_t run) {
    uint64_t inside = offset % row;
    return offset / row * run + (inside < lead ? 0 : tslt_min(inside - lead, run));
}

/* A range of the whole takes one range of each part. */
static tslt_status read_interleaved(const tslt_producer *producer, uint64_t offset, size_t size,
                                    void *out, tslt_error *error) {
    const interleaved *self = (const interleaved *)producer;
    uint64_t row = producer->size / self->rows, lead = 0;
    tslt_window window = {0};
    tslt_status status = TSLT_OK;
    for (size_t i = 0; i < self->count && status == TSLT_OK; i++) {
        uint64_t run = self->parts[i].size / self->rows;
        uint64_t first = part_offset(offset, row, lead, run);
        uint64_t end = part_offset(offset + size, row, lead, run);
        if (first < end)
            status = tslt_window_move(&window, &self->parts[i], first, end - first, error);
        for (uint64_t at = first, taken; at < end && status == TSLT_OK; at += taken) {
            taken = tslt_min(run - at % run, end - at);
            memcpy((char *)out + (at / run * row + lead + at % run - offset),
                   window.data + (at - first), taken);
        }
        lead += run;
    }
    tslt_window_close(&window);
    return status;
}

static bool fit_together(const tslt_tensor *a, const tslt_tensor *b, size_t axis) {
    bool fits = a->dtype == b->dtype && a->rank == b->rank;
    for (size_t i = 0; fits && i < a->rank; i++)
        fits = i == axis || a->shape[i] == b->shape[i];
    return fits;
}

static tslt_status interleave(tslt_tensor *whole, const tslt_blob *parts, size_t count, size_t axis,
                              tslt_error *error) {
    interleaved *self = TSLT_NEW(whole->arena, interleaved);
    TSLT_NEED(self, error);
    *self = (interleaved){
        .producer = {.read = read_interleaved, .size = tslt_dtype_size(whole->dtype, whole->count)},
        .parts = parts,
        .count = count,
        .rows = 1};
    for (size_t i = 0; i < axis; i++)
        self->rows *= (uint64_t)whole->shape[i];
    for (size_t i = 0; i < count; i++) {
        self->producer.sequential |= tslt_blob_is_sequential(&parts[i]);
        if (parts[i].producer)
            self->producer.chunk = tslt_max(self->producer.chunk, parts[i].producer->chunk);
    }
    return tslt_tensor_set_bytes(whole, tslt_blob_of_producer(&self->producer), error);
}

tslt_status tslt_tensor_concatenate(tslt_arena *arena, const tslt_tensor *const *parts,
                                    size_t count, size_t axis, const tslt_tensor **out,
                                    tslt_error *error) {
    if (count == 1)
        return tslt_tensor_resolve(parts[0], out, error);
    tslt_tensor *whole = tslt_tensor_new(arena, parts[0]->file);
    tslt_blob *blobs = TSLT_NEW_ARRAY(arena, tslt_blob, count);
    const tslt_check *check = tslt_check_of_parts(arena, parts, count);
    TSLT_NEED(whole && blobs && check, error);
    int64_t shape[TSLT_MAX_RANK];
    tslt_copy(shape, parts[0]->shape, parts[0]->rank * sizeof *shape);
    shape[axis] = 0;
    for (size_t i = 0; i < count; i++) {
        if (!fit_together(parts[0], parts[i], axis) ||
            !tslt_add(shape[axis], parts[i]->shape[axis], &shape[axis]))
            return tslt_fail_argument(error, "%s cannot be joined to %s along axis %zu",
                                      tslt_shape_text(parts[i]->shape, parts[i]->rank).text,
                                      tslt_shape_text(parts[0]->shape, parts[0]->rank).text, axis);
        TSLT_TRY(tslt_tensor_bytes(parts[i], &blobs[i], error));
    }
    TSLT_TRY(tslt_tensor_set_shape(whole, parts[0]->dtype, parts[0]->rank, shape, error));
    whole->name = parts[0]->name;
    whole->check = check;
    *out = whole;
    return interleave(whole, blobs, count, axis, error);
}
