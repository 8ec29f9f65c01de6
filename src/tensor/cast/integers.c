/* Casts that end in an integer type. Vector code does the usual work and notices what is unusual,
 * which plain code then handles. */
#include "tensor/cast/kernels.h"

#include <math.h>

/* The top of uint64 is cut to that of int64. */
typedef struct range {
    int64_t low, high;
} range;

static range range_of(tslt_dtype dtype) {
    bool is_signed = tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED;
    int64_t high = INT64_MAX >> (63 - tslt_min(tslt_dtype_bits(dtype) - is_signed, 63));
    return (range){is_signed ? -high - 1 : 0, high};
}

TSLT_INLINE void extend_body(uint8_t *bytes, size_t count, uint8_t sign) {
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)((bytes[i] ^ sign) - sign);
}
TSLT_VOID_KERNEL(extend, (uint8_t * bytes, size_t count, uint8_t sign), (bytes, count, sign))

void tslt_integers_extend(uint8_t *bytes, size_t count, unsigned bits) {
    extend(bytes, count, (uint8_t)(1u << (bits - 1)));
}

/* A range holds a power of two of values, so a value is outside if its distance from the bottom has
 * a bit that the span lacks. */
TSLT_INLINE bool load_body(tslt_dtype from, const void *restrict in, size_t count, range fit,
                           int64_t *restrict out) {
    switch (from) {
    case TSLT_BOOL:
        TSLT_MAP(uint8_t, int64_t, x != 0)
        break;
    case TSLT_INT8:
        TSLT_MAP(uint8_t, int64_t, (x ^ 0x80) - 0x80)
        break;
    case TSLT_UINT8:
        TSLT_MAP(uint8_t, int64_t, x)
        break;
    case TSLT_INT16:
        TSLT_MAP(int16_t, int64_t, x)
        break;
    case TSLT_UINT16:
        TSLT_MAP(uint16_t, int64_t, x)
        break;
    case TSLT_INT32:
        TSLT_MAP(int32_t, int64_t, x)
        break;
    case TSLT_UINT32:
        TSLT_MAP(uint32_t, int64_t, x)
        break;
    default:
        memcpy(out, in, count * sizeof *out);
    }
    uint64_t distances = 0;
    for (size_t i = 0; i < count; i++)
        distances |= (uint64_t)out[i] - (uint64_t)fit.low;
    return distances <= (uint64_t)fit.high - (uint64_t)fit.low;
}
TSLT_KERNEL(bool, load, (tslt_dtype from, const void *in, size_t count, range fit, int64_t *out),
            (from, in, count, fit, out))

TSLT_INLINE void store_body(unsigned bits, const int64_t *restrict in, size_t count,
                            void *restrict out) {
    if (bits <= 8)
        TSLT_MAP(int64_t, uint8_t, x)
    else if (bits == 16)
        TSLT_MAP(int64_t, uint16_t, x)
    else if (bits == 32)
        TSLT_MAP(int64_t, uint32_t, x)
    else
        memcpy(out, in, count * sizeof *in);
}
TSLT_VOID_KERNEL(store, (unsigned bits, const int64_t *in, size_t count, void *out),
                 (bits, in, count, out))

TSLT_INLINE bool copy_bytes_body(const uint8_t *restrict in, size_t count, range fit,
                                 uint8_t *restrict out) {
    uint8_t distances = 0, low = (uint8_t)fit.low;
    for (size_t i = 0; i < count; i++) {
        out[i] = in[i];
        distances |= (uint8_t)(in[i] - low);
    }
    return distances <= fit.high - fit.low;
}
TSLT_KERNEL(bool, copy_bytes, (const uint8_t *in, size_t count, range fit, uint8_t *out),
            (in, count, fit, out))

size_t tslt_integers_cast(tslt_dtype from, const void *in, tslt_dtype to, void *out, size_t count,
                          bool saturate) {
    range fit = range_of(to), held = range_of(from);
    fit = (range){fit.low > held.low ? fit.low : held.low,
                  fit.high < held.high ? fit.high : held.high};
    if ((from == TSLT_INT8 || from == TSLT_UINT8) && tslt_dtype_bits(to) <= 8 &&
        copy_bytes(in, count, fit, out))
        return count;
    int64_t values[TSLT_BLOCK];
    for (size_t i = load(from, in, count, fit, values) ? count : 0; i < count; i++) {
        bool is_high = values[i] > fit.high || (from == TSLT_UINT64 && values[i] < 0);
        if (!is_high && values[i] >= fit.low)
            continue;
        if (!saturate)
            return i;
        values[i] = is_high ? fit.high : fit.low;
    }
    store(tslt_dtype_bits(to), values, count, out);
    return count;
}

/* Adding 1.5 * 2^52 rounds a value under 2^51, and leaves it in the low bits. Anything larger, and
 * NaN, lands outside `fit`. */
TSLT_INLINE bool round_small_body(const char *restrict in, size_t count, range fit,
                                  uint64_t *restrict out) {
    const double rounder = 0x1.8p52;
    uint64_t distances = 0;
    for (size_t i = 0; i < count; i++) {
        double sum = tslt_load_f64(in + 8 * i) + rounder;
        out[i] = tslt_load_u64(&sum) - tslt_load_u64(&rounder);
        distances |= out[i] - (uint64_t)fit.low;
    }
    return distances <= (uint64_t)(fit.high - fit.low);
}
TSLT_KERNEL(bool, round_small, (const char *in, size_t count, range fit, uint64_t *out),
            (in, count, fit, out))

static size_t round_any(const char *in, tslt_dtype to, size_t count, bool saturate, uint64_t *out) {
    range fit = range_of(to);
    uint64_t high = to == TSLT_UINT64 ? UINT64_MAX : (uint64_t)fit.high;
    double past = (double)(high / 2 + 1) * 2; // NOLINT(bugprone-integer-division)
    for (size_t i = 0; i < count; i++) {
        double value = nearbyint(tslt_load_f64(in + 8 * i));
        if (value >= (double)fit.low && value < past)
            out[i] = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        else if (saturate && isfinite(value))
            out[i] = value < 0 ? (uint64_t)fit.low : high;
        else
            return i;
    }
    return count;
}

size_t tslt_integers_round(const void *doubles, tslt_dtype to, void *out, size_t count,
                           bool saturate) {
    uint64_t values[TSLT_BLOCK];
    range small = range_of(to);
    if (tslt_dtype_bits(to) == 64)
        small = (range){small.low / 8192, small.high / 8192};
    size_t done = round_small(doubles, count, small, values)
                      ? count
                      : round_any(doubles, to, count, saturate, values);
    store(tslt_dtype_bits(to), (const int64_t *)values, done, out);
    return done;
}
