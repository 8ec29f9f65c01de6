#include "formats/torch/quantised.h"

#include "base/bytes.h"
#include "tensor/cast/cast.h"
#include "tensor/element.h"

typedef struct dequantised {
    tslt_producer producer;
    const tslt_tensor *codes;
    const double *scales, *zero_points;
    uint64_t channels, run; /* `run` neighbours are of one channel */
} dequantised;

static tslt_status read_dequantised(const tslt_producer *producer, uint64_t offset, size_t size,
                                    void *out, tslt_error *error) {
    const dequantised *self = (const dequantised *)producer;
    size_t width = tslt_dtype_width(self->codes->dtype);
    uint8_t codes[4 * TSLT_BLOCK * sizeof(int32_t)];
    float values[4 * TSLT_BLOCK];
    for (size_t done = 0; done < size; done += sizeof values) {
        uint64_t first = (offset + done) / sizeof *values;
        size_t count = tslt_min(size - done, sizeof values) / sizeof *values;
        TSLT_TRY(tslt_blob_read(&self->codes->bytes, first * width, count * width, codes, error));
        tslt_cast_elements(self->codes->dtype, codes, TSLT_FLOAT32, values, count, false);
        for (size_t i = 0; i < count;) {
            uint64_t channel = (first + i) / self->run % self->channels;
            size_t end = tslt_min(count, i + self->run - (first + i) % self->run);
            for (float zero = (float)self->zero_points[channel]; i < end; i++)
                values[i] = (float)((values[i] - zero) * self->scales[channel]);
        }
        memcpy((char *)out + done, values, count * sizeof *values);
    }
    return TSLT_OK;
}

static tslt_status load_quantised(tslt_tensor *tensor, tslt_error *error) {
    const tslt_torch_quantised *parts = tensor->state;
    dequantised *self = TSLT_NEW(tensor->arena, dequantised);
    TSLT_NEED(self, error);
    double *scales, *zero_points;
    TSLT_TRY(tslt_tensor_resolve(parts->codes, &self->codes, error));
    TSLT_TRY(tslt_tensor_doubles(tensor->arena, parts->scales, &scales, error));
    TSLT_TRY(tslt_tensor_doubles(tensor->arena, parts->zero_points, &zero_points, error));
    /* PyTorch rounds a lone scale to float32 first. */
    if (!parts->is_per_channel)
        scales[0] = (float)scales[0];
    self->producer = (tslt_producer){.read = read_dequantised,
                                     .size = tensor->count * sizeof(float),
                                     .grain = sizeof(float),
                                     .sequential = tslt_blob_is_sequential(&self->codes->bytes)};
    self->scales = scales;
    self->zero_points = zero_points;
    self->channels = parts->scales->count;
    self->run = 1;
    for (size_t axis = parts->is_per_channel ? (size_t)parts->axis + 1 : 0; axis < tensor->rank;
         axis++)
        self->run *= (uint64_t)tensor->shape[axis];
    tensor->check = self->codes->check;
    return tslt_tensor_set_bytes(tensor, tslt_blob_of_producer(&self->producer), error);
}

static bool holds_reals(const tslt_tensor *numbers, int64_t count) {
    return numbers->count == (uint64_t)count &&
           (tslt_dtype_is_integer(numbers->dtype) ||
            tslt_dtype_kind(numbers->dtype) == TSLT_KIND_FLOAT);
}

tslt_status tslt_torch_set_quantised(tslt_tensor *tensor, const tslt_torch_quantised *parts,
                                     tslt_error *error) {
    bool has_axis = parts->axis >= 0 && parts->axis < tensor->rank;
    int64_t channels = !parts->is_per_channel ? 1 : has_axis ? tensor->shape[parts->axis] : -1;
    if (!holds_reals(parts->scales, channels) || !holds_reals(parts->zero_points, channels))
        return tslt_fail_invalid(error, "size_mismatch",
                                 "the quantised tensor lacks one scale and one zero point for "
                                 "each channel");
    TSLT_NEED(tensor->state = tslt_arena_copy(tensor->arena, parts, sizeof *parts), error);
    tensor->load = load_quantised;
    return TSLT_OK;
}
