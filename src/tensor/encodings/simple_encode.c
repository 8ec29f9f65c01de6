/* Encoding the blocks of 32 that have one scale. Other programs must get the same bytes, so the
 * arithmetic is fixed: values are multiplied by the reciprocal of the unrounded scale. */
#include "tensor/encodings/catalogue.h"
#include "tensor/encodings/fields.h"

#include <math.h>

/* Each step is done for this many blocks, so that their divisions are vector code too. */
#define BATCH 16

/* An integer that orders as the float does, and the reverse. */
TSLT_INLINE int32_t ordered(int32_t bits) {
    return bits ^ (bits >> 31 & INT32_MAX);
}

TSLT_INLINE int32_t magnitude_bits(float value) {
    return (int32_t)(tslt_float_bits(value) & INT32_MAX);
}

TSLT_INLINE float largest_magnitude(const float *values) {
    int32_t top = 0;
    TSLT_ROLLED
    for (size_t i = 0; i < 32; i++)
        top = magnitude_bits(values[i]) > top ? magnitude_bits(values[i]) : top;
    return tslt_bits_float((uint32_t)top);
}

typedef struct range {
    float least, most;
} range;

TSLT_INLINE range range_of(const float *values) {
    int32_t least = INT32_MAX, most = INT32_MIN;
    TSLT_ROLLED
    for (size_t i = 0; i < 32; i++) {
        int32_t key = ordered((int32_t)tslt_float_bits(values[i]));
        least = key < least ? key : least;
        most = key > most ? key : most;
    }
    return (range){.least = tslt_bits_float((uint32_t)ordered(least)),
                   .most = tslt_bits_float((uint32_t)ordered(most))};
}

/* The first value of this magnitude, which gives a tie its sign. */
static float first_of(const float *values, float magnitude) {
    while (fabsf(*values) != magnitude)
        values++;
    return *values;
}

/* What the codes of a block count from, and the value that the last code is to reach from there. */
TSLT_INLINE void measure(const float *values, unsigned bits, bool has_offset, float *origin,
                         float *reach) {
    *origin = 0;
    if (bits == 8) {
        *reach = largest_magnitude(values);
        return;
    }
    range found = range_of(values);
    if (has_offset) {
        *origin = found.least == 0 ? first_of(values, 0) : found.least;
        *reach = found.most == *origin ? 0 : found.most - *origin;
    } else if (found.most == -found.least) {
        *reach = found.most == 0 ? 0 : first_of(values, found.most);
    } else {
        *reach = found.most > -found.least ? found.most : found.least;
    }
}

TSLT_INLINE void round_codes(const float *restrict values, unsigned bits, bool has_offset,
                             float origin, float inverse, uint8_t *restrict codes) {
    int top = (1 << bits) - 1;
    float bias = has_offset ? 0.5f : (float)(1 << (bits - 1)) + 0.5f;
    TSLT_ROLLED
    for (size_t i = 0; i < 32; i++) {
        float scaled = (has_offset ? values[i] - origin : values[i]) * inverse;
        /* Adding the float just below a half rounds halves away from zero. */
        int code = (int)(scaled + (bits == 8 ? copysignf(0x1.fffffep-2f, scaled) : bias));
        codes[i] = (uint8_t)(bits == 8 || code < top ? code : top);
    }
}

/* Bit 4 of each of eight bytes, gathered in one. */
TSLT_INLINE uint8_t fifth_bits(const uint8_t *codes) {
    uint64_t bits = tslt_load_u64(codes) >> 4 & UINT64_C(0x0101010101010101);
    return (uint8_t)(bits * UINT64_C(0x0102040810204080) >> 56);
}

TSLT_INLINE uint8_t *put_codes(uint8_t *restrict out, unsigned bits,
                               const uint8_t *restrict codes) {
    if (bits == 8) {
        memcpy(out, codes, 32);
        return out + 32;
    }
    for (size_t k = 0; bits == 5 && k < 4; k++)
        *out++ = fifth_bits(codes + 8 * k);
    tslt_pack_codes(out, 4, 16, codes, 32, 0);
    return out + 16;
}

TSLT_INLINE void encode_blocks(const float *restrict values, size_t count, uint8_t *restrict out,
                               unsigned bits, bool has_offset) {
    float last_code = bits == 8 ? 127 : has_offset ? (1 << bits) - 1 : -(1 << (bits - 1));
    for (; count; values += 32 * BATCH) {
        size_t taken = tslt_min(count, BATCH);
        float origins[BATCH] = {0}, reaches[BATCH] = {0}, inverses[BATCH];
        uint16_t scales[BATCH], offsets[BATCH];
        uint8_t codes[BATCH][32];
        for (size_t k = 0; k < taken; k++)
            measure(values + 32 * k, bits, has_offset, &origins[k], &reaches[k]);
        TSLT_ROLLED
        for (size_t k = 0; k < BATCH; k++) {
            float scale = reaches[k] / last_code;
            /* The reciprocal of a smaller scale would be infinite. */
            inverses[k] = fabsf(scale) > 0x1p-128f ? 1 / scale : 0;
            scales[k] = tslt_half_of(scale);
            offsets[k] = tslt_half_of(origins[k]);
        }
        for (size_t k = 0; k < taken; k++)
            round_codes(values + 32 * k, bits, has_offset, origins[k], inverses[k], codes[k]);
        for (size_t k = 0; k < taken; k++) {
            tslt_store_u16(out, scales[k]);
            if (has_offset)
                tslt_store_u16(out + 2, offsets[k]);
            out = put_codes(out + (has_offset ? 4 : 2), bits, codes[k]);
        }
        count -= taken;
    }
}

#define ENCODER(name, bits, has_offset)                                                            \
    TSLT_INLINE void name##_body(const float *values, size_t count, void *blocks) {                \
        encode_blocks(values, count, blocks, bits, has_offset);                                    \
    }                                                                                              \
    TSLT_ENCODER(name)

ENCODER(q4_0, 4, false)
ENCODER(q4_1, 4, true)
ENCODER(q5_0, 5, false)
ENCODER(q5_1, 5, true)
ENCODER(q8_0, 8, false)
