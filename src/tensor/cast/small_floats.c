/* Between float32 and the float types of 16 bits or fewer. */
#include "tensor/cast/kernels.h"

#if TSLT_X86
#include <immintrin.h>
#endif

#define SIGN 0x80000000u
#define INFINITE 0x7F800000u
#define QUIET 0x00400000u

/* All but `sign` are codes without their sign, and 0 where the type has none. */
typedef struct encoding {
    uint32_t mantissa_bits, bias, sign;
    uint32_t largest, infinity, nan;
} encoding;

static const encoding encodings[TSLT_DTYPE_COUNT] = {
    [TSLT_FLOAT16] = {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00},
    [TSLT_BFLOAT16] = {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0},
    [TSLT_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7E, 0, 0x7F},
    [TSLT_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7F, 0, 0x80},
    [TSLT_FLOAT8_E5M2] = {2, 15, 0x80, 0x7B, 0x7C, 0x7E},
    [TSLT_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7F, 0, 0x80},
    [TSLT_FLOAT6_E2M3FN] = {3, 1, 0x20, 0x1F, 0, 0},
    [TSLT_FLOAT6_E3M2FN] = {2, 3, 0x20, 0x1F, 0, 0},
    [TSLT_FLOAT4_E2M1FN] = {1, 1, 0x08, 0x07, 0, 0},
};

/* Each case compiles `work` with its encoding's numbers as constants. */
#define FOR_ENCODING(dtype, work)                                                                  \
    switch (dtype) {                                                                               \
        ENCODING_CASE(TSLT_FLOAT16, uint16_t, work)                                                \
        ENCODING_CASE(TSLT_BFLOAT16, uint16_t, work)                                               \
        ENCODING_CASE(TSLT_FLOAT8_E4M3FN, uint8_t, work)                                           \
        ENCODING_CASE(TSLT_FLOAT8_E4M3FNUZ, uint8_t, work)                                         \
        ENCODING_CASE(TSLT_FLOAT8_E5M2, uint8_t, work)                                             \
        ENCODING_CASE(TSLT_FLOAT8_E5M2FNUZ, uint8_t, work)                                         \
        ENCODING_CASE(TSLT_FLOAT6_E2M3FN, uint8_t, work)                                           \
        ENCODING_CASE(TSLT_FLOAT6_E3M2FN, uint8_t, work)                                           \
        ENCODING_CASE(TSLT_FLOAT4_E2M1FN, uint8_t, work)                                           \
    default:                                                                                       \
        break;                                                                                     \
    }
#define ENCODING_CASE(dtype, type, work)                                                           \
    case dtype:                                                                                    \
        work(&encodings[dtype], type) break;

TSLT_INLINE uint32_t bits_of(float value) {
    return tslt_load_u32(&value);
}

TSLT_INLINE float float_of(uint32_t bits) {
    return tslt_load_f32(&bits);
}

/* Such a type spends the code of -0.0 on its NaN. */
TSLT_INLINE bool has_one_zero(const encoding *e) {
    return e->nan == e->sign;
}

TSLT_INLINE uint32_t widen_normal(const encoding *e, uint32_t magnitude) {
    return (magnitude << (23 - e->mantissa_bits)) + ((127 - e->bias) << 23);
}

TSLT_INLINE uint32_t widen_one(const encoding *e, uint32_t code) {
    if (e->bias == 127)
        return code << 16;
    int32_t magnitude = (int32_t)(code & (e->sign - 1));
    float least = float_of((128 - e->bias - e->mantissa_bits) << 23);
    uint32_t subnormal = bits_of((float)magnitude * least);
    uint32_t bits = magnitude < 1 << e->mantissa_bits ? subnormal : widen_normal(e, magnitude);
    uint32_t payload = e->sign == 0x8000 ? (uint32_t)magnitude << 13 : 0;
    bool is_nan = has_one_zero(e) ? code == e->nan : e->nan && magnitude > (int32_t)e->largest;
    bits = is_nan ? INFINITE | QUIET | payload : bits;
    bits = e->infinity && magnitude == (int32_t)e->infinity ? INFINITE : bits;
    return bits | (code & e->sign) << __builtin_clz(e->sign);
}

#define WIDEN(e, type) TSLT_MAP(type, uint32_t, widen_one(e, x))

TSLT_INLINE void widen_body(tslt_dtype from, const void *restrict in, size_t count,
                            void *restrict out) {
    if (from == TSLT_FLOAT8_E8M0FNU)
        TSLT_MAP(uint8_t, uint32_t, (uint32_t)x << 23 | (x == 0 || x == 0xFF ? QUIET : 0))
    FOR_ENCODING(from, WIDEN)
}
TSLT_VOID_KERNEL(widen, (tslt_dtype from, const void *in, size_t count, void *out),
                 (from, in, count, out))

/* Clamps what is too large, Inf and NaN too, and raises `*top` to the magnitude's bits. */
TSLT_INLINE uint32_t narrow_one(const encoding *e, uint32_t bits, int32_t *top) {
    int32_t magnitude = (int32_t)(bits & ~SIGN), largest = (int32_t)widen_normal(e, e->largest);
    *top = magnitude > *top ? magnitude : *top;
    magnitude = magnitude < largest ? magnitude : largest;
    uint32_t shift = 23 - e->mantissa_bits, code;
    if (e->bias == 127) {
        code = (uint32_t)(magnitude + 0x7FFF + (magnitude >> 16 & 1)) >> 16;
    } else {
        /* Adding a power of two whose last place is the target's makes the processor round, and
         * leaves the target's significand in the low bits. */
        int32_t exponent = magnitude & (int32_t)INFINITE, least = (int32_t)(128 - e->bias) << 23;
        exponent = exponent > least ? exponent : least;
        uint32_t rounder = (uint32_t)exponent + (shift << 23);
        code = bits_of(float_of(magnitude) + float_of(rounder)) - rounder +
               ((uint32_t)(exponent - least) >> shift);
    }
    /* Joined at the top of the word, or the compiler would narrow each term by itself. */
    int spare = __builtin_clz(e->sign);
    uint32_t joined = code << spare | (bits & SIGN);
    return (has_one_zero(e) && joined == SIGN ? 0 : joined) >> spare;
}

#define NARROW(e, type) TSLT_MAP(uint32_t, type, narrow_one(e, x, &top))

TSLT_INLINE uint32_t narrow_body(tslt_dtype to, const void *restrict in, size_t count,
                                 void *restrict out) {
    int32_t top = 0;
    FOR_ENCODING(to, NARROW)
    return (uint32_t)top;
}
TSLT_KERNEL(uint32_t, narrow, (tslt_dtype to, const void *in, size_t count, void *out),
            (to, in, count, out))

#if TSLT_X86
/* Compilers do not find the float16 instructions by themselves. `count` is a multiple of 8. */
TSLT_AVX2 static void widen_float16(const char *in, size_t count, char *out) {
    for (size_t i = 0; i < count; i += 8)
        _mm256_storeu_ps((float *)(out + 4 * i),
                         _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)(in + 2 * i))));
}

TSLT_AVX2 static uint32_t narrow_float16(const char *in, size_t count, char *out) {
    const __m256 largest = _mm256_set1_ps(65504), lowest = _mm256_set1_ps(-65504);
    __m256i tops = _mm256_setzero_si256();
    for (size_t i = 0; i < count; i += 8) {
        /* The processor does not look ahead across the pages of a mapped file. */
        __builtin_prefetch(in + 4 * i + 2048);
        __m256i bits = _mm256_loadu_si256((const __m256i_u *)(in + 4 * i));
        tops = _mm256_max_epi32(tops, _mm256_and_si256(bits, _mm256_set1_epi32(~SIGN)));
        __m256 value = _mm256_max_ps(_mm256_min_ps(_mm256_castsi256_ps(bits), largest), lowest);
        _mm_storeu_si128((__m128i_u *)(out + 2 * i),
                         _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
    }
    uint32_t lanes[8], top = 0;
    memcpy(lanes, &tops, sizeof lanes);
    for (size_t i = 0; i < 8; i++)
        top = lanes[i] > top ? lanes[i] : top;
    return top;
}

static bool has_instructions(tslt_dtype dtype, size_t count) {
    return dtype == TSLT_FLOAT16 && count % 8 == 0 && tslt_cpu_level() >= TSLT_CPU_AVX2;
}
#endif

void tslt_small_floats_widen(tslt_dtype from, const void *in, size_t count, void *out) {
#if TSLT_X86
    if (has_instructions(from, count)) {
        widen_float16(in, count, out);
        return;
    }
#endif
    widen(from, in, count, out);
}

static uint32_t narrow_clamping(tslt_dtype to, const void *in, size_t count, void *out) {
#if TSLT_X86
    if (has_instructions(to, count))
        return narrow_float16(in, count, out);
#endif
    return narrow(to, in, count, out);
}

/* E8M0 holds only the powers of two from 2^-127 to 2^127, and NaN. A tie goes up. */
static size_t narrow_to_powers(const char *in, size_t count, bool saturate, uint8_t *out) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = tslt_load_u32(in + 4 * i), magnitude = bits & ~SIGN;
        uint32_t code = bits < 0x00600000 ? 0 : (magnitude + 0x00400000) >> 23;
        bool is_low = bits == 0 || bits & SIGN;
        if (magnitude > INFINITE)
            out[i] = 0xFF;
        else if (magnitude == INFINITE || (!saturate && (is_low || code > 0xFE)))
            return i;
        else
            out[i] = is_low ? 0 : (uint8_t)tslt_min(code, 0xFE);
    }
    return count;
}

/* Writes Inf and NaN over their clamped codes, and stops at what does not fit. */
static size_t mend(const encoding *e, const char *in, size_t count, uint32_t limit, uint8_t *out) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = tslt_load_u32(in + 4 * i), magnitude = bits & ~SIGN;
        if (magnitude <= limit)
            continue;
        uint32_t code = magnitude > INFINITE ? e->nan : magnitude == INFINITE ? e->infinity : 0;
        if (!code)
            return i;
        if (e == &encodings[TSLT_FLOAT16])
            code |= magnitude >> 13 & 0x3FF;
        code |= bits & SIGN ? e->sign : 0;
        if (e->sign == 0x8000)
            tslt_store_u16(out + 2 * i, (uint16_t)code);
        else
            out[i] = (uint8_t)code;
    }
    return count;
}

size_t tslt_small_floats_narrow(tslt_dtype to, const void *in, size_t count, bool saturate,
                                void *out) {
    if (to == TSLT_FLOAT8_E8M0FNU)
        return narrow_to_powers(in, count, saturate, out);
    const encoding *e = &encodings[to];
    /* Half a step past the largest value is a tie, which goes down if that value is even. */
    uint32_t tie = widen_normal(e, e->largest) + (1u << (22 - e->mantissa_bits));
    uint32_t limit = saturate ? INFINITE - 1 : tie - (e->largest & 1);
    return narrow_clamping(to, in, count, out) <= limit ? count : mend(e, in, count, limit, out);
}
