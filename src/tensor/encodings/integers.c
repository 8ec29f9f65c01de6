#include "tensor/encodings/integers.h"

#include "base/chunks.h"
#include "base/context.h"
#include "base/limits.h"
#include "tensor/encodings/fields.h"

#include <math.h>
#include <stdlib.h>

#define BLOCK TSLT_INTEGER_BLOCK
/* Elements of a row, and columns of a block, that are worked on in the first-level cache. */
#define PIECE ((size_t)2048)
#define STRIP ((size_t)128)
#define EACH_COLUMN(i) TSLT_ROLLED for (size_t i = 0; i < STRIP; i++)

typedef enum part {
    CODES,
    SCALES,
    ZERO_POINTS
} part;

/* A blob of records of one size, each made from one row or one column of the weight. */
typedef struct lines lines;
struct lines {
    tslt_producer producer;
    tslt_status (*make)(const lines *self, uint64_t first, size_t count, uint8_t *out,
                        tslt_window *window, tslt_error *error);
    size_t record_size;
    tslt_quantised *weight;
    uint64_t rows, columns;
    part part;
    unsigned bits;
    tslt_dtype scale_type;
    const float *column_scales, *column_inverses;
};

static tslt_status read_lines(const tslt_producer *producer, uint64_t offset, size_t size,
                              void *out, tslt_error *error) {
    const lines *self = (const lines *)producer;
    size_t lead = offset % self->record_size,
           count = tslt_divide_up(lead + size, self->record_size);
    uint8_t *whole = count * self->record_size == size ? out : malloc(count * self->record_size);
    TSLT_NEED(whole, error);
    tslt_window window = {0};
    tslt_status status = self->make(self, offset / self->record_size, count, whole, &window, error);
    tslt_window_close(&window);
    if (whole != out) {
        tslt_copy(out, whole + lead, status == TSLT_OK ? size : 0);
        free(whole);
    }
    return tslt_in_tensor(status, self->weight->source, error);
}

/* A chunk has `least` records or more, if they fit, and otherwise stands for a few MiB of input. */
static tslt_status blob_of_lines(tslt_arena *arena, lines model, uint64_t count, uint64_t least,
                                 tslt_blob *out, tslt_error *error) {
    TSLT_INVARIANT(count && model.record_size);
    uint64_t wanted = tslt_max(TSLT_MIB / tslt_max(model.rows * model.columns / count, 1), least);
    uint64_t records =
        tslt_round_up(tslt_max(tslt_min(wanted, 4 * TSLT_MIB / model.record_size), 1), 48);
    model.producer =
        (tslt_producer){.read = read_lines,
                        .size = count * model.record_size,
                        .sequential = tslt_blob_is_sequential(&model.weight->source->bytes),
                        .chunk = tslt_min(records * model.record_size, 8 * TSLT_MIB)};
    const lines *kept = tslt_arena_copy(arena, &model, sizeof model);
    TSLT_NEED(kept, error);
    *out = tslt_blob_of_producer(&kept->producer);
    return TSLT_OK;
}

static lines lines_of(tslt_quantised *weight, tslt_dtype scale_type) {
    uint64_t rows = (uint64_t)weight->source->shape[0];
    return (lines){.weight = weight,
                   .rows = rows,
                   .columns = weight->source->count / rows,
                   .scale_type = scale_type};
}

/* Points the window at `count` elements of the tensor. */
static tslt_status fetch(tslt_window *window, const tslt_tensor *tensor, uint64_t first,
                         uint64_t count, tslt_error *error) {
    size_t width = tslt_dtype_width(tensor->dtype);
    return tslt_window_move(window, &tensor->bytes, first * width, count * width, error);
}

/* A float16 scale is rounded up, so that the largest value stays in reach. */
TSLT_INLINE float stored_scale(float exact, bool is_half) {
    uint32_t half = tslt_half_of(exact);
    return is_half ? tslt_half_value(half + (tslt_half_value(half) < exact)) : exact;
}

TSLT_INLINE float inverse_of(float scale) {
    return scale > 0x1p-120f ? 1 / scale : 0;
}

static void put_scale(uint8_t *out, size_t index, float scale, tslt_dtype type) {
    if (type == TSLT_FLOAT16)
        tslt_store_u16(out + 2 * index, tslt_half_of(scale));
    else
        tslt_store_f32(out + 4 * index, scale);
}

/* ---- In the weight's own order ---- */

/* One scale serves all values if `scales` is NULL. */
TSLT_INLINE void round_run_body(const float *restrict values, size_t count, float scale,
                                const float *restrict scales, const float *restrict inverses,
                                float *restrict restored, uint8_t *restrict out) {
    float inverse = inverse_of(scale);
    for (size_t i = 0; i < count; i++) {
        int32_t bits = tslt_rounded_bits(values[i] * (scales ? inverses[i] : inverse), -127, 127);
        out[i] = (uint8_t)bits;
        restored[i] =
            (tslt_bits_float((uint32_t)bits) - TSLT_ROUNDER) * (scales ? scales[i] : scale);
    }
}
TSLT_VOID_KERNEL(round_run,
                 (const float *values, size_t count, float scale, const float *scales,
                  const float *inverses, float *restored, uint8_t *out),
                 (values, count, scale, scales, inverses, restored, out))

static tslt_status make_row(const lines *self, uint64_t row, const uint8_t *elements, uint8_t *out,
                            tslt_squares *sums, tslt_error *error) {
    _Alignas(64) float values[PIECE], restored[PIECE];
    size_t width = tslt_dtype_width(self->weight->source->dtype);
    float largest = 0;
    for (uint64_t at = 0; !self->column_scales && at < self->columns; at += PIECE)
        TSLT_TRY(tslt_quantised_widen(self->weight, row * self->columns + at, elements + at * width,
                                      tslt_min(PIECE, self->columns - at), values, &largest,
                                      error));
    float scale = stored_scale(largest / 127, self->scale_type == TSLT_FLOAT16);
    if (self->part == SCALES) {
        put_scale(out, 0, scale, self->scale_type);
        return TSLT_OK;
    }
    for (uint64_t at = 0; at < self->columns; at += PIECE) {
        size_t count = tslt_min(PIECE, self->columns - at);
        if (self->column_scales || self->columns > PIECE)
            TSLT_TRY(tslt_quantised_widen(self->weight, row * self->columns + at,
                                          elements + at * width, count, values, &largest, error));
        round_run(values, count, scale, self->column_scales ? self->column_scales + at : NULL,
                  self->column_scales ? self->column_inverses + at : NULL, restored, out + at);
        tslt_squares_add(sums, values, restored, count);
    }
    return TSLT_OK;
}

/* A transposed weight asks for large reads, since each has a short run from every stored row. */
static size_t rows_at_a_time(const lines *self) {
    const tslt_tensor *source = self->weight->source;
    size_t row = self->columns * tslt_dtype_width(source->dtype);
    TSLT_INVARIANT(row);
    return tslt_divide_up(tslt_chunk_size(&source->bytes), row);
}

static tslt_status make_rows(const lines *self, uint64_t first, size_t count, uint8_t *out,
                             tslt_window *window, tslt_error *error) {
    const tslt_tensor *source = self->weight->source;
    size_t step = rows_at_a_time(self), row_size = self->columns * tslt_dtype_width(source->dtype);
    tslt_squares sums = {0};
    for (size_t i = 0; i < count; i++) {
        if (i % step == 0)
            TSLT_TRY(fetch(window, source, (first + i) * self->columns,
                           tslt_min(step, count - i) * self->columns, error));
        TSLT_TRY(make_row(self, first + i, window->data + i % step * row_size,
                          out + i * self->record_size, &sums, error));
    }
    tslt_quantised_add(self->weight, sums);
    return TSLT_OK;
}

tslt_status tslt_quantize_rows(tslt_arena *arena, tslt_quantised *weight, tslt_dtype scale_type,
                               tslt_integer_weight *out, tslt_error *error) {
    lines model = lines_of(weight, scale_type);
    model.make = make_rows;
    model.record_size = model.columns;
    TSLT_TRY(blob_of_lines(arena, model, model.rows, rows_at_a_time(&model), &out->codes, error));
    model.part = SCALES;
    model.record_size = tslt_dtype_width(scale_type);
    return blob_of_lines(arena, model, model.rows, rows_at_a_time(&model), &out->scales, error);
}

TSLT_INLINE void raise_largest_body(float *restrict largest, const float *restrict values,
                                    size_t count) {
    for (size_t i = 0; i < count; i++)
        largest[i] = fabsf(values[i]) > largest[i] ? fabsf(values[i]) : largest[i];
}
TSLT_VOID_KERNEL(raise_largest, (float *largest, const float *values, size_t count),
                 (largest, values, count))

static tslt_status measure_columns(const lines *self, float *largest, tslt_window *window,
                                   tslt_error *error) {
    const tslt_tensor *source = self->weight->source;
    size_t step = rows_at_a_time(self), width = tslt_dtype_width(source->dtype);
    _Alignas(64) float values[PIECE], unused = 0;
    for (uint64_t row = 0; row < self->rows; row++) {
        if (row % step == 0) {
            TSLT_TRY(tslt_progress(row, self->rows, error));
            TSLT_TRY(fetch(window, source, row * self->columns,
                           tslt_min(step, self->rows - row) * self->columns, error));
        }
        for (uint64_t at = 0; at < self->columns; at += PIECE) {
            size_t count = tslt_min(PIECE, self->columns - at);
            TSLT_TRY(tslt_quantised_widen(self->weight, row * self->columns + at,
                                          window->data + (row % step * self->columns + at) * width,
                                          count, values, &unused, error));
            raise_largest(largest + at, values, count);
        }
    }
    return TSLT_OK;
}

tslt_status tslt_quantize_columns(tslt_arena *arena, tslt_quantised *weight,
                                  tslt_integer_weight *out, tslt_error *error) {
    lines model = lines_of(weight, TSLT_FLOAT32);
    float *scales = TSLT_NEW_ARRAY(arena, float, 2 * model.columns);
    TSLT_NEED(scales, error);
    tslt_window window = {0};
    tslt_status status = measure_columns(&model, scales, &window, error);
    tslt_window_close(&window);
    TSLT_TRY(tslt_in_tensor(status, weight->source, error));
    for (uint64_t i = 0; i < model.columns; i++) {
        scales[i] /= 127;
        scales[model.columns + i] = inverse_of(scales[i]);
    }
    model.make = make_rows;
    model.record_size = model.columns;
    model.column_scales = scales;
    model.column_inverses = scales + model.columns;
    out->scales = tslt_blob_of_memory(scales, model.columns * sizeof *scales);
    return blob_of_lines(arena, model, model.rows, rows_at_a_time(&model), &out->codes, error);
}

/* ---- In blocks down the columns. Each vector lane has a column, and only the packed codes are
 * transposed. ---- */

typedef struct tile {
    _Alignas(64) float values[BLOCK][STRIP];
    float scales[STRIP], zero_points[STRIP];
    float squares[STRIP], errors[STRIP];
    uint32_t words[BLOCK / 4][STRIP];
} tile;

TSLT_INLINE void measure_tile_body(tile *restrict t, unsigned bits, bool is_half) {
    EACH_COLUMN(i) {
        float least = 0, most = 0;
        TSLT_UNROLLED
        for (size_t row = 0; row < BLOCK; row++) {
            least = t->values[row][i] < least ? t->values[row][i] : least;
            most = t->values[row][i] > most ? t->values[row][i] : most;
        }
        float exact = bits == 4 ? (most - least) / 15 : (most > -least ? most : -least) / 127;
        t->scales[i] = stored_scale(exact, is_half);
        t->zero_points[i] =
            bits == 4 ? tslt_rounded(-least * inverse_of(t->scales[i]), 0, 15) : 128;
    }
}
TSLT_VOID_KERNEL(measure_tile, (tile * t, unsigned bits, bool is_half), (t, bits, is_half))

TSLT_INLINE void pack_codes(tile *restrict t, unsigned bits) {
    size_t per_word = 32 / bits;
    for (size_t word = 0; word < bits; word++) {
        EACH_COLUMN(i) {
            float scale = t->scales[i], inverse = inverse_of(scale), zero = t->zero_points[i];
            float squares = 0, errors = 0;
            uint32_t packed = 0;
            TSLT_UNROLLED
            for (size_t k = 0; k < per_word; k++) {
                float value = t->values[word * per_word + k][i];
                uint32_t code =
                    (uint32_t)tslt_rounded_bits(value * inverse + zero, 0, (1 << bits) - 1);
                float miss = (tslt_bits_float(code) - TSLT_ROUNDER - zero) * scale - value;
                packed |= (code & 0xFF) << k * bits;
                squares += value * value;
                errors += miss * miss;
            }
            t->words[word][i] = packed;
            t->squares[i] += squares;
            t->errors[i] += errors;
        }
    }
}

TSLT_INLINE void pack_tile_body(tile *t, unsigned bits) {
    if (bits == 4)
        pack_codes(t, 4);
    else
        pack_codes(t, 8);
}
TSLT_VOID_KERNEL(pack_tile, (tile * t, unsigned bits), (t, bits))

/* `out` is the record of the tile's first column. */
static void put_tile(const lines *self, tile *t, size_t block, size_t columns, uint8_t *out) {
    measure_tile(t, self->bits, self->scale_type == TSLT_FLOAT16);
    if (self->part == CODES)
        pack_tile(t, self->bits);
    for (size_t i = 0; i < columns; i++, out += self->record_size) {
        if (self->part == SCALES)
            put_scale(out, block, t->scales[i], self->scale_type);
        else if (self->part == ZERO_POINTS)
            out[block / 2] = (uint8_t)(block % 2 ? out[block / 2] | (int)t->zero_points[i] << 4
                                                 : (int)t->zero_points[i]);
        else
            for (size_t word = 0; word < self->bits; word++)
                tslt_store_u32(out + 4 * (block * self->bits + word), t->words[word][i]);
    }
}

static bool is_transposed(const tslt_tensor *matrix) {
    const int64_t *strides = matrix->stored ? matrix->stored->strides : NULL;
    return strides && llabs(strides[0]) < llabs(strides[1]);
}

/* `band` has the weight's columns from `first` on. Rows and columns past its end count as zeros. */
static tslt_status make_band(const lines *self, const tslt_tensor *band, uint64_t first,
                             uint8_t *out, tslt_window *window, tslt_error *error) {
    size_t count = (size_t)band->shape[1], width = tslt_dtype_width(band->dtype);
    size_t step =
        tslt_round_up(tslt_divide_up(is_transposed(band) ? TSLT_MIB : TSLT_MIB / 8, count), BLOCK);
    tslt_squares sums = {0};
    tile t;
    float unused = 0;
    for (uint64_t top = 0; top < self->rows; top += BLOCK) {
        if (top % step == 0)
            TSLT_TRY(
                fetch(window, band, top * count, tslt_min(step, self->rows - top) * count, error));
        memset(t.squares, 0, sizeof t.squares);
        memset(t.errors, 0, sizeof t.errors);
        for (size_t left = 0; left < count; left += STRIP) {
            size_t rows = tslt_min(BLOCK, self->rows - top),
                   columns = tslt_min(STRIP, count - left);
            if (rows < BLOCK || columns < STRIP)
                memset(t.values, 0, sizeof t.values);
            for (size_t row = 0; row < rows; row++)
                TSLT_TRY(
                    tslt_quantised_widen(self->weight, (top + row) * self->columns + first + left,
                                         window->data + ((top % step + row) * count + left) * width,
                                         columns, t.values[row], &unused, error));
            put_tile(self, &t, top / BLOCK, columns, out + left * self->record_size);
        }
        for (size_t i = 0; self->part == CODES && i < STRIP; i++) {
            sums.values += t.squares[i];
            sums.errors += t.errors[i];
        }
    }
    tslt_quantised_add(self->weight, sums);
    return TSLT_OK;
}

static tslt_status make_columns(const lines *self, uint64_t first, size_t count, uint8_t *out,
                                tslt_window *window, tslt_error *error) {
    tslt_range ranges[2] = {{.count = (int64_t)self->rows, .step = 1},
                            {.start = (int64_t)first, .count = (int64_t)count, .step = 1}};
    tslt_tensor *band;
    TSLT_TRY(tslt_tensor_slice(self->weight->source, ranges, &band, error));
    tslt_status status = make_band(self, band, first, out, window, error);
    tslt_window_close(window);
    tslt_tensor_release(band);
    return status;
}

tslt_status tslt_quantize_blocks(tslt_arena *arena, tslt_quantised *weight, unsigned bits,
                                 tslt_dtype scale_type, tslt_integer_weight *out,
                                 tslt_error *error) {
    lines model = lines_of(weight, scale_type);
    size_t blocks = tslt_divide_up(model.rows, BLOCK);
    const size_t sizes[] = {[CODES] = blocks * BLOCK * bits / 8,
                            [SCALES] = blocks * tslt_dtype_width(scale_type),
                            [ZERO_POINTS] = tslt_divide_up(blocks, 2)};
    tslt_blob *blobs[] = {&out->codes, &out->scales, &out->zero_points};
    /* Bands are cut so that they are read in long runs. */
    uint64_t least_columns = is_transposed(weight->source) ? STRIP : model.columns;
    model.make = make_columns;
    model.bits = bits;
    for (model.part = CODES; model.part <= (bits == 4 ? ZERO_POINTS : SCALES); model.part++) {
        model.record_size = sizes[model.part];
        TSLT_TRY(
            blob_of_lines(arena, model, model.columns, least_columns, blobs[model.part], error));
    }
    return TSLT_OK;
}
