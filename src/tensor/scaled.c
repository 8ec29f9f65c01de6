#include "tensor/scaled.h"

#include "base/limits.h"
#include "tensor/cast/cast.h"
#include "tensor/encodings/fields.h"

/* The elements that are fetched at a time. */
#define WINDOW TSLT_MIB

typedef struct scaled {
    tslt_producer producer;
    const tslt_tensor *values, *scales;
    const uint64_t *blocks;
} scaled;

/* The first run has `first` elements, and each other `block`. */
TSLT_INLINE void multiply_body(tslt_loose_float *restrict values, size_t count, size_t first,
                               size_t block, const float *restrict scales) {
    for (size_t at = 0, end = first; at < count; at = end, end += block, scales++)
        for (size_t i = at, last = tslt_min(end, count); i < last; i++)
            values[i] *= *scales;
}
TSLT_VOID_KERNEL(multiply,
                 (void *values, size_t count, size_t first, size_t block, const float *scales),
                 (values, count, first, block, scales))

static uint64_t scale_index(const scaled *self, uint64_t element) {
    uint64_t index = 0, stride = 1;
    for (size_t axis = self->values->rank; axis-- > 0;) {
        uint64_t length = (uint64_t)self->values->shape[axis];
        index += element % length / self->blocks[axis] * stride;
        stride *= tslt_divide_up(length, self->blocks[axis]);
        element /= length;
    }
    return index;
}

/* Applies the scales to elements that have been widened. */
static tslt_status apply(const scaled *self, uint64_t first, size_t count, char *out,
                         tslt_window *window, tslt_error *error) {
    size_t rank = self->values->rank, width = tslt_dtype_width(self->scales->dtype);
    uint64_t row = rank ? (uint64_t)self->values->shape[rank - 1] : 1;
    uint64_t block = rank ? self->blocks[rank - 1] : 1;
    float scales[TSLT_BLOCK];
    for (size_t at = 0, run; at < count; at += run) {
        uint64_t column = (first + at) % row, head = block - column % block;
        run = tslt_min(tslt_min(count - at, row - column), head + (TSLT_BLOCK - 1) * block);
        size_t needed = tslt_divide_up(column % block + run, block);
        TSLT_TRY(tslt_window_move(window, &self->scales->bytes,
                                  scale_index(self, first + at) * width, needed * width, error));
        tslt_cast_elements(self->scales->dtype, window->data, TSLT_FLOAT32, scales, needed, true);
        multiply(out + at * sizeof(float), run, head, block, scales);
    }
    return TSLT_OK;
}

static tslt_status read_scaled(const tslt_producer *producer, uint64_t offset, size_t size,
                               void *out, tslt_error *error) {
    const scaled *self = (const scaled *)producer;
    size_t width = tslt_dtype_width(self->values->dtype), total = size / sizeof(float);
    tslt_window values = {0}, scales = {0};
    tslt_status status = TSLT_OK;
    for (size_t done = 0; done < total && status == TSLT_OK; done += WINDOW) {
        uint64_t first = offset / sizeof(float) + done;
        size_t count = tslt_min(WINDOW, total - done);
        char *to = (char *)out + done * sizeof(float);
        status =
            tslt_window_move(&values, &self->values->bytes, first * width, count * width, error);
        if (status != TSLT_OK)
            break;
        tslt_cast_elements(self->values->dtype, values.data, TSLT_FLOAT32, to, count, true);
        status = apply(self, first, count, to, &scales, error);
    }
    tslt_window_close(&values);
    tslt_window_close(&scales);
    return status;
}

tslt_status tslt_tensor_scaled(tslt_arena *arena, const tslt_tensor *values,
                               const tslt_tensor *scales, const uint64_t *blocks,
                               const tslt_tensor **out, tslt_error *error) {
    scaled *self = TSLT_NEW(arena, scaled);
    TSLT_NEED(self, error);
    TSLT_TRY(tslt_tensor_resolve(values, &self->values, error));
    TSLT_TRY(tslt_tensor_resolve(scales, &self->scales, error));
    self->blocks = tslt_arena_copy(arena, blocks, values->rank * sizeof *blocks);
    const tslt_check *check =
        tslt_check_of_parts(arena, (const tslt_tensor *[]){self->values, self->scales}, 2);
    self->producer = (tslt_producer){.read = read_scaled,
                                     .size = values->count * sizeof(float),
                                     .grain = sizeof(float),
                                     .sequential = tslt_blob_is_sequential(&self->values->bytes)};
    tslt_tensor *tensor = tslt_tensor_copy_in(arena, self->values);
    TSLT_NEED(tensor && self->blocks && check, error);
    tensor->dtype = TSLT_FLOAT32;
    tensor->check = check;
    *out = tensor;
    return tslt_tensor_set_bytes(tensor, tslt_blob_of_producer(&self->producer), error);
}
