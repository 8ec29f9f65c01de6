#include "tensor/encodings/quantisation.h"

#include "base/limits.h"
#include "tensor/cast/cast.h"
#include "tensor/element.h"
#include "tensor/encodings/fields.h"

#include <math.h>

/* Elements that are widened, encoded and measured while they are in the first-level cache. */
#define PIECE ((size_t)2048)
/* Elements that are fetched at a time. */
#define WINDOW (256 * PIECE)
#define SUMS 32

tslt_status tslt_quantisation_add(tslt_quantisation *account, const tslt_tensor *source,
                                  tslt_quantised **out, tslt_error *error) {
    *out = TSLT_NEW(account->arena, tslt_quantised);
    TSLT_NEED(*out && TSLT_PUSH(account->arena, account->tensors, *out), error);
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(source, &bytes, error));
    return tslt_tensor_resolve(source, &(*out)->source, error);
}

/* Gives the largest magnitude, or a NaN, whose bits are above those of every number. */
TSLT_INLINE float copy_floats_body(const tslt_loose_float *in, size_t count, float *out) {
    int32_t top = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)(tslt_float_bits(in[i]) & INT32_MAX);
        top = magnitude > top ? magnitude : top;
        if (out)
            out[i] = in[i];
    }
    return tslt_bits_float((uint32_t)top);
}
TSLT_KERNEL(float, copy_floats, (const void *in, size_t count, float *out), (in, count, out))

static tslt_status refuse_element(const tslt_tensor *source, uint64_t first, const void *elements,
                                  size_t index, tslt_error *error) {
    int64_t place[TSLT_MAX_RANK];
    tslt_element_place(source, first + index, place);
    return tslt_in_tensor(
        tslt_fail_refused(error,
                          "element %s of %s is %s, which cannot be quantised; use --keep to leave "
                          "this tensor as it is",
                          tslt_shape_text(place, source->rank).text, tslt_quote(source->name).text,
                          tslt_element_text(source->dtype, elements, index).text),
        source, error);
}

tslt_status tslt_quantised_widen(const tslt_quantised *tensor, uint64_t first, const void *elements,
                                 size_t count, float *out, float *largest, tslt_error *error) {
    bool is_wide = tensor->source->dtype == TSLT_FLOAT32;
    if (!is_wide)
        tslt_cast_elements(tensor->source->dtype, elements, TSLT_FLOAT32, out, count, true);
    float found = is_wide ? copy_floats(elements, count, out) : copy_floats(out, count, NULL);
    *largest = found > *largest ? found : *largest;
    if (found < TSLT_ENCODABLE_LIMIT)
        return TSLT_OK;
    size_t index = 0;
    while (fabsf(out[index]) < TSLT_ENCODABLE_LIMIT)
        index++;
    return refuse_element(tensor->source, first, elements, index, error);
}

TSLT_INLINE void add_squares_body(tslt_squares *sums, const float *restrict values,
                                  const float *restrict restored, size_t count) {
    float squares[SUMS] = {0}, errors[SUMS] = {0};
    size_t whole = count - count % SUMS;
    for (size_t at = 0; at < whole; at += SUMS) {
        TSLT_ROLLED
        for (size_t i = 0; i < SUMS; i++) {
            float miss = restored[at + i] - values[at + i];
            squares[i] += values[at + i] * values[at + i];
            errors[i] += miss * miss;
        }
    }
    for (size_t i = whole; i < count; i++) {
        squares[0] += values[i] * values[i];
        errors[0] += (restored[i] - values[i]) * (restored[i] - values[i]);
    }
    TSLT_UNROLLED
    for (size_t half = SUMS / 2; half; half /= 2)
        for (size_t i = 0; i < half; i++) {
            squares[i] += squares[half + i];
            errors[i] += errors[half + i];
        }
    sums->values += squares[0];
    sums->errors += errors[0];
}
TSLT_VOID_KERNEL(add_squares,
                 (tslt_squares * sums, const float *values, const float *restored, size_t count),
                 (sums, values, restored, count))

void tslt_squares_add(tslt_squares *sums, const float *values, const float *restored,
                      size_t count) {
    add_squares(sums, values, restored, count);
}

static void add_atomically(_Atomic double *sum, double term) {
    double old = *sum;
    while (!atomic_compare_exchange_weak(sum, &old, old + term)) {
    }
}

void tslt_quantised_add(tslt_quantised *tensor, tslt_squares sums) {
    add_atomically(&tensor->values, sums.values);
    add_atomically(&tensor->errors, sums.errors);
}

const tslt_tensor *tslt_quantisation_worst(const tslt_quantisation *account, double *ratio) {
    const tslt_tensor *worst = NULL;
    *ratio = 0;
    for (size_t i = 0; i < account->tensors.count; i++) {
        const tslt_quantised *tensor = account->tensors.items[i];
        double own = tensor->values > 0 ? sqrt(tensor->errors / tensor->values) : 0;
        if (!worst || own > *ratio) {
            worst = tensor->source;
            *ratio = own;
        }
    }
    return worst;
}

typedef struct encoder {
    tslt_producer producer;
    const tslt_encoding *encoding;
    tslt_quantised *tensor;
} encoder;

static tslt_status encode_piece(const encoder *self, uint64_t first, const uint8_t *elements,
                                size_t count, uint8_t *out, tslt_squares *sums, tslt_error *error) {
    _Alignas(64) float values[PIECE], restored[PIECE];
    size_t blocks = count / self->encoding->block_elements;
    float largest = 0;
    TSLT_TRY(tslt_quantised_widen(self->tensor, first, elements, count, values, &largest, error));
    self->encoding->encode(values, blocks, out);
    self->encoding->decode(out, blocks, restored);
    add_squares(sums, values, restored, count);
    if (isfinite(sums->errors))
        return TSLT_OK;
    /* A scale has overflowed float16, and the largest value is to blame. */
    size_t index = 0;
    while (fabsf(values[index]) != largest)
        index++;
    return refuse_element(self->tensor->source, first, elements, index, error);
}

static tslt_status encode_window(const encoder *self, tslt_window *window, uint64_t first,
                                 size_t count, uint8_t *out, tslt_error *error) {
    const tslt_tensor *source = self->tensor->source;
    tslt_squares sums = {0};
    TSLT_TRY(tslt_in_tensor(tslt_window_move(window, &source->bytes,
                                             tslt_dtype_size(source->dtype, first),
                                             tslt_dtype_size(source->dtype, count), error),
                            source, error));
    for (size_t at = 0; at < count; at += PIECE)
        TSLT_TRY(encode_piece(self, first + at, window->data + tslt_dtype_size(source->dtype, at),
                              tslt_min(PIECE, count - at),
                              out + tslt_encoding_size(self->encoding, at), &sums, error));
    tslt_quantised_add(self->tensor, sums);
    return TSLT_OK;
}

static tslt_status read_blocks(const tslt_producer *producer, uint64_t offset, size_t size,
                               void *out, tslt_error *error) {
    const encoder *self = (const encoder *)producer;
    uint64_t first = offset / producer->grain * self->encoding->block_elements;
    uint64_t count = size / producer->grain * self->encoding->block_elements;
    tslt_window window = {0};
    tslt_status status = TSLT_OK;
    for (uint64_t at = 0; at < count && status == TSLT_OK; at += WINDOW)
        status = encode_window(self, &window, first + at, tslt_min(WINDOW, count - at),
                               (uint8_t *)out + tslt_encoding_size(self->encoding, at), error);
    tslt_window_close(&window);
    return status;
}

tslt_status tslt_tensor_encode(tslt_quantisation *account, const tslt_tensor *source,
                               const tslt_encoding *encoding, const tslt_tensor **out,
                               tslt_error *error) {
    encoder *self = TSLT_NEW(account->arena, encoder);
    TSLT_NEED(self, error);
    TSLT_TRY(tslt_quantisation_add(account, source, &self->tensor, error));
    source = self->tensor->source;
    self->encoding = encoding;
    /* Three windows make a chunk that is a multiple of 48, so none ends inside a block. */
    self->producer = (tslt_producer){.read = read_blocks,
                                     .size = tslt_encoding_size(encoding, source->count),
                                     .grain = encoding->block_bytes,
                                     .sequential = tslt_blob_is_sequential(&source->bytes),
                                     .chunk = tslt_encoding_size(encoding, 3 * WINDOW)};
    tslt_tensor *tensor = tslt_tensor_copy_in(account->arena, source);
    TSLT_NEED(tensor, error);
    tensor->dtype = TSLT_FLOAT32;
    *out = tensor;
    return tslt_tensor_set_encoded(tensor, encoding, tslt_blob_of_producer(&self->producer), error);
}
