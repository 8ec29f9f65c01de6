/* Each block of values gives a summary, and summaries are merged in the order of the values, so the
 * result is the same however the work was shared. */
#include "tensor/values/statistics.h"

#include "base/cpu.h"
#include "base/float_mode.h"
#include "base/number.h"
#include "tensor/values/walk.h"

#include <float.h>
#include <math.h>

#define BLOCK (4 * TSLT_BLOCK)
#define LANES 8

/* A key is an integer that sorts as its value does. */
typedef struct extremes {
    int64_t low, high;
    uint64_t zeros;
} extremes;

typedef struct summary {
    double count; /* of finite values */
    /* The mean is their sum, and `shift` is tiny. Its extra digits tell two means apart when those
     * dwarf the deviation. */
    double pivot, shift;
    double deviation; /* not its square, which could overflow or vanish */
    extremes range;
    uint64_t nans, infinities;
} summary;

/* Between a float's bits and its key, either way. */
#define FLIP(bits, largest) ((bits) ^ ((bits) < 0 ? (largest) : 0))

static int64_t key_of(double value) {
    int64_t bits = (int64_t)tslt_load_u64(&value);
    return FLIP(bits, INT64_MAX);
}

static double double_of_key(int64_t key) {
    return tslt_load_f64(&(int64_t){FLIP(key, INT64_MAX)});
}

static double float_of_key(int32_t key) {
    return tslt_load_f32(&(int32_t){FLIP(key, INT32_MAX)});
}

#define FIND_EXTREMES(type, largest, key, is_zero)                                                 \
    type low = largest, high = -largest - 1, zeros = 0;                                            \
    for (size_t i = 0; i < count; i++) {                                                           \
        type x;                                                                                    \
        memcpy(&x, in + i * sizeof x, sizeof x);                                                   \
        low = (key) < low ? (key) : low;                                                           \
        high = (key) > high ? (key) : high;                                                        \
        zeros += (is_zero);                                                                        \
    }

/* For float32, float64, int64 and uint64. Both floats get the keys of doubles. */
TSLT_INLINE extremes find_extremes_body(tslt_dtype dtype, const char *in, size_t count) {
    if (dtype == TSLT_FLOAT32) {
        FIND_EXTREMES(int32_t, INT32_MAX, FLIP(x, INT32_MAX), !(x & INT32_MAX))
        return (extremes){key_of(float_of_key(low)), key_of(float_of_key(high)), zeros};
    }
    int64_t flip = dtype == TSLT_FLOAT64 ? INT64_MAX : 0;
    int64_t offset = dtype == TSLT_UINT64 ? INT64_MIN : 0, magnitude = flip ? flip : -1;
    FIND_EXTREMES(int64_t, INT64_MAX, FLIP(x, flip) ^ offset, !(x & magnitude))
    return (extremes){low, high, zeros};
}
TSLT_KERNEL(extremes, find_extremes, (tslt_dtype dtype, const char *in, size_t count),
            (dtype, in, count))

TSLT_INLINE double value_at(bool wide, const char *in, size_t i) {
    return wide ? tslt_load_f64(in + 8 * i) : tslt_load_f32(in + 4 * i);
}

typedef struct sums {
    double plain, squared;
} sums;

typedef double four __attribute__((vector_size(4 * sizeof(double))));

/* The lanes are spelled out, so that every CPU adds in the same order. */
TSLT_INLINE sums sum_lanes(bool wide, const char *in, size_t count, double pivot) {
    four plain[LANES / 4] = {0}, squared[LANES / 4] = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        /* The next block arrives while this one is summed. */
        __builtin_prefetch(in + (i + BLOCK) * (wide ? 8 : 4));
        for (size_t k = 0, at = i; k < LANES / 4; k++, at += 4) {
            four distance = (four){value_at(wide, in, at), value_at(wide, in, at + 1),
                                   value_at(wide, in, at + 2), value_at(wide, in, at + 3)} -
                            pivot;
            plain[k] += distance;
            squared[k] += distance * distance;
        }
    }
    sums total = {0};
    for (size_t lane = 0; lane < LANES; lane++) {
        total.plain += plain[lane / 4][lane % 4];
        total.squared += squared[lane / 4][lane % 4];
    }
    for (; i < count; i++) {
        double distance = value_at(wide, in, i) - pivot;
        total.plain += distance;
        total.squared += distance * distance;
    }
    return total;
}

TSLT_INLINE sums sum_distances_body(bool wide, const char *in, size_t count, double pivot) {
    return wide ? sum_lanes(true, in, count, pivot) : sum_lanes(false, in, count, pivot);
}
TSLT_KERNEL(sums, sum_distances, (bool wide, const char *in, size_t count, double pivot),
            (wide, in, count, pivot))

/* Adds to the mean, and leaves in `shift` only what `pivot` has no digits for. */
static void move_mean(summary *self, double step) {
    double shift = self->shift + step, mean = self->pivot + shift, taken = mean - self->pivot;
    self->shift = (self->pivot - (mean - taken)) + (shift - taken);
    self->pivot = mean;
}

/* hypot, whose last bit would depend on the CPU. */
static double root_of_squares(double a, double b) {
    double top = fmax(fabs(a), fabs(b));
    double scale = top > 0x1p400 ? 0x1p600 : top < 0x1p-400 ? 0x1p-600 : 1;
    return sqrt((a / scale) * (a / scale) + (b / scale) * (b / scale)) * scale;
}

static void merge(summary *into, const summary *part) {
    into->nans += part->nans;
    into->infinities += part->infinities;
    if (part->count == 0)
        return;
    if (into->count == 0 || part->range.low < into->range.low)
        into->range.low = part->range.low;
    if (into->count == 0 || part->range.high > into->range.high)
        into->range.high = part->range.high;
    into->range.zeros += part->range.zeros;
    double count = into->count + part->count, own = into->count / count,
           other = part->count / count;
    /* Halves are taken so that nothing overflows, unless they would lose a subnormal's last bit. */
    double unit = fmax(fabs(into->pivot), fabs(part->pivot)) > 1 ? 2 : 1;
    double gap = (part->pivot / unit - into->pivot / unit) + (part->shift - into->shift) / unit;
    into->deviation =
        root_of_squares(root_of_squares(into->deviation * sqrt(own), part->deviation * sqrt(other)),
                        gap * sqrt(own * other) * unit);
    /* The step starts from the larger side, whose mean a few outliers must not swamp. */
    if (other > own) {
        into->pivot = part->pivot;
        into->shift = part->shift;
    }
    move_mean(into, gap * (other > own ? -own : other) * unit);
    into->count = count;
}

/* Real values as float32 or, if `wide`, as float64. */
typedef struct block {
    bool wide;
    const char *values;
    size_t count;
    double scratch[BLOCK];
} block;

static void load_magnitudes(block *self, tslt_dtype dtype, const uint8_t *data) {
    bool wide = dtype == TSLT_COMPLEX128;
    for (size_t i = 0; i < self->count; i++)
        self->scratch[i] = hypot(value_at(wide, (const char *)data, 2 * i),
                                 value_at(wide, (const char *)data, 2 * i + 1));
}

/* Loads the block that starts `at` values into the run, and returns its stored bytes. */
static const uint8_t *load(block *self, const tslt_run *run, size_t at) {
    tslt_dtype dtype = run->tensor->dtype;
    const uint8_t *data = run->data + tslt_dtype_size(dtype, at);
    self->wide = !tslt_dtype_fits_float32(dtype);
    self->count = tslt_min(BLOCK, run->count - at);
    self->values = (const char *)self->scratch;
    if (dtype == TSLT_FLOAT32 || dtype == TSLT_FLOAT64)
        self->values = (const char *)data;
    else if (tslt_dtype_kind(dtype) == TSLT_KIND_COMPLEX)
        load_magnitudes(self, dtype, data);
    else
        tslt_cast_elements(dtype, data, self->wide ? TSLT_FLOAT64 : TSLT_FLOAT32, self->scratch,
                           self->count, false);
    return data;
}

static void keep_finite(block *self, summary *counts) {
    size_t width = self->wide ? 8 : 4, kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        double value = value_at(self->wide, self->values, i);
        counts->nans += isnan(value) != 0;
        counts->infinities += isinf(value) != 0;
        if (isfinite(value))
            memmove((char *)self->scratch + width * kept++, self->values + width * i, width);
    }
    self->values = (const char *)self->scratch;
    self->count = kept;
}

/* Brings doubles whose squares would overflow or vanish near 1, and returns what undoes that. */
static double rescale(block *self, extremes range) {
    double top = fmax(fabs(double_of_key(range.low)), fabs(double_of_key(range.high)));
    if (top == 0 || (top > 0x1p-400 && top < 0x1p400))
        return 1;
    double scale = top > 1 ? 0x1p600 : 0x1p-600;
    for (size_t i = 0; i < self->count; i++)
        self->scratch[i] = value_at(true, self->values, i) / scale;
    self->values = (const char *)self->scratch;
    return scale;
}

static summary summarise(block *self) {
    tslt_dtype dtype = self->wide ? TSLT_FLOAT64 : TSLT_FLOAT32;
    summary result = {.range = find_extremes(dtype, self->values, self->count)};
    if (!isfinite(double_of_key(result.range.low)) || !isfinite(double_of_key(result.range.high))) {
        keep_finite(self, &result);
        if (!self->count)
            return result;
        result.range = find_extremes(dtype, self->values, self->count);
    }
    double scale = rescale(self, result.range);
    /* Distances from one of the values keep their digits when the mean dwarfs the deviation. */
    double pivot = value_at(self->wide, self->values, 0);
    sums total = sum_distances(self->wide, self->values, self->count, pivot);
    result.count = (double)self->count;
    double shift = total.plain / result.count;
    result.pivot = pivot;
    move_mean(&result, shift);
    result.pivot *= scale;
    result.shift *= scale;
    result.deviation = sqrt(fmax(total.squared - total.plain * shift, 0) / result.count) * scale;
    return result;
}

static bool has_integer_keys(tslt_dtype dtype) {
    return dtype == TSLT_INT64 || dtype == TSLT_UINT64;
}

/* `user` holds, for each tensor, an array of one summary for each chunk. */
static void summarise_run(void *user, const tslt_run *run) {
    summary total = {0};
    block values;
    for (size_t at = 0; at < run->count; at += BLOCK) {
        const uint8_t *data = load(&values, run, at);
        summary part = summarise(&values);
        if (has_integer_keys(run->tensor->dtype))
            part.range = find_extremes(run->tensor->dtype, (const char *)data, values.count);
        merge(&total, &part);
    }
    ((summary **)user)[run->index][run->chunk] = total;
}

static double spell_extreme(tslt_dtype dtype, int64_t key, char text[static TSLT_NUMBER_SIZE]) {
    double value = double_of_key(key) + 0.0;
    uint64_t element = (uint64_t)key ^ (uint64_t)(dtype == TSLT_UINT64) << 63;
    dtype = tslt_dtype_part(dtype);
    if (has_integer_keys(dtype))
        tslt_to_doubles(dtype, &element, 1, &value);
    else if (dtype == TSLT_BOOL || !tslt_from_doubles(dtype, &value, 1, &element))
        tslt_from_doubles(dtype = TSLT_FLOAT64, &value, 1, &element);
    strcpy(text, tslt_element_text(dtype, &element, 0).text);
    return value;
}

static void add_implied_zeros(summary *total, const tslt_tensor *tensor) {
    double cells = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        cells = fmin(cells * (double)tensor->shape[axis], DBL_MAX);
    /* The count stops at UINT64_MAX. */
    uint64_t zeros = tensor->count - tensor->sparse->nnz;
    cells = tensor->count == UINT64_MAX ? cells : (double)zeros;
    int64_t key = tensor->dtype == TSLT_UINT64 ? INT64_MIN : 0;
    merge(total, &(summary){.count = cells, .range = {key, key, zeros}});
}

static tslt_statistics conclude(const tslt_tensor *tensor, const summary *parts, size_t count) {
    summary total = {0};
    for (size_t i = 0; i < count; i++)
        merge(&total, &parts[i]);
    if (tensor->sparse && tensor->dtype != TSLT_STRING)
        add_implied_zeros(&total, tensor);
    tslt_statistics result = {
        tensor->count, total.range.zeros, total.nans, total.infinities, NAN, NAN, NAN, NAN, "nan",
        "nan"};
    if (total.count == 0)
        return result;
    result.minimum = spell_extreme(tensor->dtype, total.range.low, result.minimum_text);
    result.maximum = spell_extreme(tensor->dtype, total.range.high, result.maximum_text);
    result.mean = fmin(fmax(total.pivot, result.minimum), result.maximum);
    bool is_constant = result.minimum == result.maximum;
    result.deviation = is_constant ? 0 : total.deviation;
    return result;
}

static size_t chunk_count(const tslt_blob *blob) {
    return tslt_divide_up(blob->size, tslt_chunk_size(blob));
}

static tslt_status gather(const tslt_walk *walk, tslt_statistics *out, tslt_error *error) {
    size_t total = 1;
    for (size_t i = 0; i < walk->count; i++)
        TSLT_NEED(tslt_add(total, chunk_count(&walk->blobs[i]), &total), error);
    summary *all = TSLT_NEW_ARRAY(walk->arena, summary, total);
    TSLT_NEED(all, error);
    summary **parts = TSLT_NEW_ARRAY(walk->arena, summary *, walk->count);
    TSLT_NEED(parts, error);
    for (size_t i = 0; i < walk->count; all += chunk_count(&walk->blobs[i++]))
        parts[i] = all;
    TSLT_TRY(tslt_walk_run(walk, summarise_run, parts, error));
    for (size_t i = 0; i < walk->count; i++)
        out[i] = conclude(walk->tensors[i], parts[i], chunk_count(&walk->blobs[i]));
    return TSLT_OK;
}

tslt_status tslt_tensor_statistics(const tslt_tensor *const *tensors, size_t count,
                                   tslt_statistics *out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_walk walk;
    tslt_status status = tslt_walk_open(&walk, tensors, count, error);
    if (status == TSLT_OK)
        status = gather(&walk, out, error);
    tslt_walk_close(&walk);
    return status;
}

/* What is not finite goes to a bin past the last. Halves are taken so that nothing overflows. */
TSLT_INLINE void find_bins_body(const block *self, double low, double high,
                                uint8_t *restrict bins) {
    double span = high / 2 - low / 2, scale = span > 0x1p-1000 ? TSLT_BINS / span : 0;
    const char *values = self->values;
    bool wide = self->wide;
    for (size_t i = 0, count = self->count; i < count; i++) {
        double value = value_at(wide, values, i), place = (value / 2 - low / 2) * scale;
        place = place < TSLT_BINS - 1 ? place : TSLT_BINS - 1;
        place = place > 0 ? place : 0;
        bins[i] = (uint8_t)(int32_t)(fabs(value) < INFINITY ? place : TSLT_BINS);
    }
}
TSLT_VOID_KERNEL(find_bins, (const block *self, double low, double high, uint8_t *bins),
                 (self, low, high, bins))

typedef struct binning {
    const tslt_statistics *statistics;
    tslt_histogram *histograms;
} binning;

static void bin_run(void *user, const tslt_run *run) {
    const binning *job = user;
    const tslt_statistics *about = &job->statistics[run->index];
    /* Neighbours count apart, so that one need not wait for the other. */
    uint32_t counts[4][TSLT_BINS + 1] = {0};
    uint8_t bins[BLOCK];
    block values;
    for (size_t at = 0; at < run->count; at += BLOCK) {
        load(&values, run, at);
        find_bins(&values, about->minimum, about->maximum, bins);
        size_t whole = values.count / 4 * 4;
        for (size_t i = 0; i < whole; i += 4)
            for (size_t lane = 0; lane < 4; lane++)
                counts[lane][bins[i + lane]]++;
        for (size_t i = whole; i < values.count; i++)
            counts[0][bins[i]]++;
    }
    for (size_t bin = 0; bin < TSLT_BINS; bin++)
        job->histograms[run->index].bins[bin] +=
            counts[0][bin] + counts[1][bin] + counts[2][bin] + counts[3][bin];
}

tslt_status tslt_tensor_histograms(const tslt_tensor *const *tensors,
                                   const tslt_statistics *statistics, size_t count,
                                   tslt_histogram *out, tslt_error *error) {
    tslt_walk walk;
    tslt_status status = tslt_walk_open(&walk, tensors, count, error);
    if (status == TSLT_OK)
        status = tslt_walk_run(&walk, bin_run, &(binning){statistics, out}, error);
    tslt_walk_close(&walk);
    return status;
}
