/* The route of a cast. Values pass through float32 where it holds them, otherwise through float64
 * or int64. A step that must round before the last one rounds to odd, which keeps what the last
 * needs to round as if from the exact value. */
#include "tenslate/core/values.h"
#include "tensor/cast/kernels.h"

#include <float.h>
#include <math.h>

#define TO_FLOAT32(type)                                                                           \
    TSLT_MAP(type, float, x)                                                                       \
    break

TSLT_INLINE void integers_to_floats_body(tslt_dtype from, const void *restrict in, size_t count,
                                         void *restrict out) {
    switch (from) {
    case TSLT_BOOL:
        TSLT_MAP(uint8_t, float, x != 0)
        break;
    case TSLT_INT8:
        TO_FLOAT32(int8_t);
    case TSLT_UINT8:
        TO_FLOAT32(uint8_t);
    case TSLT_INT16:
        TO_FLOAT32(int16_t);
    default:
        TO_FLOAT32(uint16_t);
    }
}
TSLT_VOID_KERNEL(integers_to_floats, (tslt_dtype from, const void *in, size_t count, void *out),
                 (from, in, count, out))

/* For types that float32 holds. The result is `in` or `out`. */
static const void *as_floats(tslt_dtype from, const void *in, size_t count, void *out) {
    if (from == TSLT_FLOAT32)
        return in;
    if (tslt_dtype_kind(from) == TSLT_KIND_FLOAT)
        tslt_small_floats_widen(from, in, count, out);
    else
        integers_to_floats(from, in, count, out);
    return out;
}

/* Folds the 11 bits that a double may lack into the one above them. */
TSLT_INLINE uint64_t fold(uint64_t bits) {
    return (bits | ((bits & 0x7FF) + 0x7FF)) & ~(uint64_t)0x7FF;
}

TSLT_INLINE void to_doubles_body(tslt_dtype from, const void *restrict in, size_t count,
                                 bool to_odd, void *restrict out) {
    const int64_t exact = (int64_t)1 << 53;
    if (from == TSLT_FLOAT32)
        TSLT_MAP(float, double, x)
    else if (from == TSLT_INT32)
        TSLT_MAP(int32_t, double, x)
    else if (from == TSLT_UINT32)
        TSLT_MAP(uint32_t, double, x)
    else if (from == TSLT_INT64)
        TSLT_MAP(int64_t, double, to_odd && (x > exact || x < -exact) ? (int64_t)fold(x) : x)
    else
        TSLT_MAP(uint64_t, double, to_odd &&x > (uint64_t)exact ? fold(x) : x)
}
TSLT_VOID_KERNEL(to_doubles,
                 (tslt_dtype from, const void *in, size_t count, bool to_odd, void *out),
                 (from, in, count, to_odd, out))

static const void *as_doubles(tslt_dtype from, const void *in, size_t count, bool to_odd,
                              void *out) {
    float floats[TSLT_BLOCK];
    if (from == TSLT_FLOAT64)
        return in;
    if (tslt_dtype_fits_float32(from))
        to_doubles(TSLT_FLOAT32, as_floats(from, in, count, floats), count, false, out);
    else
        to_doubles(from, in, count, to_odd, out);
    return out;
}

TSLT_INLINE uint32_t round_to_odd(double value) {
    float nearest = (float)value;
    double exact = fabs(value), rounded = fabs((double)nearest);
    return (tslt_load_u32(&nearest) - (rounded > exact)) | (rounded > exact) | (rounded < exact);
}

TSLT_INLINE void doubles_to_odd_body(const void *restrict in, size_t count, void *restrict out) {
    TSLT_MAP(double, uint32_t, round_to_odd(x))
}
TSLT_VOID_KERNEL(doubles_to_odd, (const void *in, size_t count, void *out), (in, count, out))

/* True if the result has an Inf. */
TSLT_INLINE bool doubles_to_nearest_body(const char *restrict in, size_t count,
                                         char *restrict out) {
    uint32_t infinite = 0;
    for (size_t i = 0; i < count; i++) {
        float value = (float)tslt_load_f64(in + 8 * i);
        infinite |= fabsf(value) > FLT_MAX;
        tslt_store_f32(out + 4 * i, value);
    }
    return infinite;
}
TSLT_KERNEL(bool, doubles_to_nearest, (const char *in, size_t count, char *out), (in, count, out))

static size_t doubles_to_floats(const char *in, size_t count, bool saturate, char *out) {
    for (size_t i = doubles_to_nearest(in, count, out) ? 0 : count; i < count; i++) {
        float value = tslt_load_f32(out + 4 * i);
        if (!isinf(value) || isinf(tslt_load_f64(in + 8 * i)))
            continue;
        if (!saturate)
            return i;
        tslt_store_f32(out + 4 * i, copysignf(FLT_MAX, value));
    }
    return count;
}

static size_t doubles_to_booleans(const char *in, size_t count, uint8_t *out) {
    for (size_t i = 0; i < count; i++) {
        double value = tslt_load_f64(in + 8 * i);
        if (!isfinite(value))
            return i;
        out[i] = value != 0;
    }
    return count;
}

/* Between two different real types, neither of them packed. */
static size_t cast_unpacked(tslt_dtype from, const void *in, tslt_dtype to, void *out, size_t count,
                            bool saturate) {
    float floats[TSLT_BLOCK];
    double doubles[TSLT_BLOCK];
    bool to_integer = tslt_dtype_is_integer(to), is_narrow = tslt_dtype_fits_float32(from);
    if (to_integer && tslt_dtype_kind(from) != TSLT_KIND_FLOAT)
        return tslt_integers_cast(from, in, to, out, count, saturate);
    if (to_integer)
        return tslt_integers_round(as_doubles(from, in, count, false, doubles), to, out, count,
                                   saturate);
    if (to == TSLT_BOOL)
        return doubles_to_booleans(as_doubles(from, in, count, false, doubles), count, out);
    if (to == TSLT_FLOAT64)
        as_doubles(from, in, count, false, out);
    else if (to == TSLT_FLOAT32 && is_narrow)
        as_floats(from, in, count, out);
    else if (to == TSLT_FLOAT32)
        return doubles_to_floats(as_doubles(from, in, count, true, doubles), count, saturate, out);
    else if (is_narrow)
        return tslt_small_floats_narrow(to, as_floats(from, in, count, floats), count, saturate,
                                        out);
    else {
        doubles_to_odd(as_doubles(from, in, count, true, doubles), count, floats);
        return tslt_small_floats_narrow(to, floats, count, saturate, out);
    }
    return count;
}

static size_t cast_real(tslt_dtype from, const void *in, tslt_dtype to, void *out, size_t count,
                        bool saturate) {
    uint8_t unpacked[TSLT_BLOCK], to_pack[TSLT_BLOCK];
    unsigned from_bits = tslt_dtype_bits(from), to_bits = tslt_dtype_bits(to);
    if (from == to) {
        memcpy(out, in, tslt_dtype_size(from, count));
        return count;
    }
    if (from_bits < 8) {
        tslt_bits_unpack(in, count, from_bits, unpacked);
        in = unpacked;
        if (tslt_dtype_kind(from) == TSLT_KIND_SIGNED)
            tslt_integers_extend(unpacked, count, from_bits);
        if (tslt_dtype_is_integer(from))
            from = TSLT_INT8;
    }
    size_t done = cast_unpacked(from, in, to, to_bits < 8 ? to_pack : out, count, saturate);
    if (to_bits < 8)
        tslt_bits_pack(to_pack, done, to_bits, out);
    return done;
}

static size_t real_to_complex(tslt_dtype from, const void *in, tslt_dtype part, void *out,
                              size_t count, bool saturate) {
    char reals[TSLT_BLOCK * sizeof(double)];
    size_t width = tslt_dtype_width(part), done = cast_real(from, in, part, reals, count, saturate);
    memset(out, 0, 2 * width * count);
    for (size_t i = 0; i < done; i++)
        memcpy((char *)out + 2 * width * i, reals + width * i, width);
    return done;
}

/* An imaginary part does not fit in a real type. */
static size_t complex_to_real(tslt_dtype part, const void *pairs, tslt_dtype to, void *out,
                              size_t count, bool saturate) {
    char reals[TSLT_BLOCK * sizeof(double)];
    size_t width = tslt_dtype_width(part), taken = 0;
    for (const char *in = pairs; taken < count; taken++, in += 2 * width) {
        if ((part == TSLT_FLOAT32 ? tslt_load_f32(in + width) : tslt_load_f64(in + width)) != 0)
            break;
        memcpy(reals + width * taken, in, width);
    }
    return cast_real(part, reals, to, out, taken, saturate);
}

size_t tslt_cast_elements(tslt_dtype from, const void *in, tslt_dtype to, void *out, size_t count,
                          bool saturate) {
    tslt_dtype from_part = tslt_dtype_part(from), to_part = tslt_dtype_part(to);
    if (from_part != from && to_part != to)
        return tslt_cast_elements(from_part, in, to_part, out, 2 * count, saturate) / 2;
    size_t from_bits = tslt_dtype_bits(from), to_bits = tslt_dtype_bits(to);
    for (size_t at = 0; at < count; at += TSLT_BLOCK) {
        const char *source = (const char *)in + at / 8 * from_bits;
        char *target = (char *)out + at / 8 * to_bits;
        size_t size = tslt_min(TSLT_BLOCK, count - at);
        size_t done =
            (from_part != from ? complex_to_real
             : to_part != to   ? real_to_complex
                               : cast_real)(from_part, source, to_part, target, size, saturate);
        if (done < size)
            return at + done;
    }
    return count;
}

bool tslt_any_nonzero(tslt_dtype dtype, const void *in, size_t count) {
    const uint8_t *bytes = in;
    count *= tslt_dtype_part_count(dtype);
    dtype = tslt_dtype_part(dtype);
    if (!count || dtype == TSLT_FLOAT8_E8M0FNU)
        return count;
    if (!bytes[0] && memcmp(bytes, bytes + 1, tslt_dtype_size(dtype, count) - 1) == 0)
        return false;
    double values[64];
    for (size_t at = 0; at < count; at += 64, bytes += tslt_dtype_size(dtype, 64)) {
        size_t size = tslt_min(64, count - at);
        tslt_to_doubles(dtype, bytes, size, values);
        for (size_t i = 0; i < size; i++)
            if (values[i] != 0)
                return true;
    }
    return false;
}
