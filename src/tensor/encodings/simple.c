/* Decoding the blocks that have one scale. */
#include "tensor/encodings/catalogue.h"
#include "tensor/encodings/fields.h"

/* For codes in a plain bit stream: one bit means -1 or 1, and two bits mean -1 to 2. */
TSLT_INLINE void stream_values(const uint8_t *restrict field, unsigned bits, size_t count,
                               float scale, tslt_loose_float *restrict out) {
    TSLT_ROLLED
    for (size_t byte = 0; byte < count * bits / 8; byte++) {
        TSLT_UNROLLED
        for (size_t i = 0; i < 8 / bits; i++) {
            int code = field[byte] >> i * bits & ((1 << bits) - 1);
            out[byte * (8 / bits) + i] = scale * (float)(bits == 1 ? 2 * code - 1 : code - 1);
        }
    }
}

/* scale, signs 16 */
TSLT_VALUES(q1_0) {
    stream_values(block + 2, 1, 128, tslt_load_half(block), out);
}
TSLT_ENCODING(q1_0, 128, 18, .half_count = 1)

/* scale, codes 16 */
TSLT_VALUES(q2_0) {
    stream_values(block + 2, 2, 64, tslt_load_half(block), out);
}
TSLT_ENCODING(q2_0, 64, 18, .half_count = 1)

/* For 32 codes of `bits` 4 or 5, whose fifth bits come first. A block has an offset to add, or else
 * its codes are centred on zero. */
TSLT_INLINE void nibble_values(const uint8_t *restrict block, unsigned bits, bool has_offset,
                               tslt_loose_float *restrict out) {
    static const uint32_t places[16] = {1,     2,     4,     8,     0x10,   0x20,   0x40,   0x80,
                                        0x100, 0x200, 0x400, 0x800, 0x1000, 0x2000, 0x4000, 0x8000};
    float scale = tslt_load_half(block), offset = has_offset ? tslt_load_half(block + 2) : 0;
    const uint8_t *codes = block + (has_offset ? 4 : 2);
    uint32_t fifths = bits == 5 ? tslt_load_u32(codes) : 0;
    codes += bits == 5 ? 4 : 0;
    TSLT_ROLLED
    for (size_t i = 0; i < 16; i++) {
        TSLT_UNROLLED
        for (size_t half = 0; half < 2; half++) {
            int code = (codes[i] >> 4 * half & 15) + (fifths >> 16 * half & places[i] ? 16 : 0);
            out[16 * half + i] = has_offset ? scale * (float)code + offset
                                            : scale * (float)(code - (1 << (bits - 1)));
        }
    }
}

/* scale, codes 16 */
TSLT_VALUES(q4_0) {
    nibble_values(block, 4, false, out);
}
TSLT_ENCODING(q4_0, 32, 18, .half_count = 1, .encode = tslt_encode_q4_0)

/* scale, offset, codes 16 */
TSLT_VALUES(q4_1) {
    nibble_values(block, 4, true, out);
}
TSLT_ENCODING(q4_1, 32, 20, .half_count = 2, .encode = tslt_encode_q4_1)

/* scale, fifth bits 4, codes 16 */
TSLT_VALUES(q5_0) {
    nibble_values(block, 5, false, out);
}
TSLT_ENCODING(q5_0, 32, 22, .half_count = 1, .has_words = true, .encode = tslt_encode_q5_0)

/* scale, offset, fifth bits 4, codes 16 */
TSLT_VALUES(q5_1) {
    nibble_values(block, 5, true, out);
}
TSLT_ENCODING(q5_1, 32, 24, .half_count = 2, .has_words = true, .encode = tslt_encode_q5_1)

/* scale, codes 32 */
TSLT_VALUES(q8_0) {
    tslt_scale_levels(block + 2, 32, tslt_load_half(block), 0, out);
}
TSLT_ENCODING(q8_0, 32, 34, .half_count = 1, .encode = tslt_encode_q8_0)

/* scale, sum 2, codes 32 */
TSLT_VALUES(q8_1) {
    tslt_scale_levels(block + 4, 32, tslt_load_half(block), 0, out);
}
TSLT_ENCODING(q8_1, 32, 36, .half_count = 2)

static bool is_bad_q8_k(const uint8_t *block) {
    return !__builtin_isfinite(tslt_load_f32(block));
}

/* float32 scale 4, codes 256, sums 32 */
TSLT_VALUES(q8_k) {
    tslt_scale_levels(block + 4, 256, tslt_load_f32(block), 0, out);
}
TSLT_ENCODING(q8_k, 256, 292, .has_words = true, .has_bad_scale = is_bad_q8_k)

/* A byte is a fraction in base 3. All bytes give their first digit, then all their second. */
TSLT_INLINE void ternary_values(const uint8_t *restrict field, size_t size, size_t digits,
                                float scale, tslt_loose_float *restrict out) {
    uint8_t power = 1;
    for (size_t digit = 0; digit < digits; digit++, power *= 3) {
        TSLT_ROLLED
        for (size_t i = 0; i < size; i++)
            out[digit * size + i] = scale * (float)(((uint8_t)(field[i] * power) * 3 >> 8) - 1);
    }
}

/* digits 32, 16 and 4, scale */
TSLT_VALUES(tq1_0) {
    float scale = tslt_load_half(block + 52);
    ternary_values(block, 32, 5, scale, out);
    ternary_values(block + 32, 16, 5, scale, out + 160);
    ternary_values(block + 48, 4, 4, scale, out + 240);
}
TSLT_ENCODING(tq1_0, 256, 54, .halves_at = 52, .half_count = 1)

/* codes 64, scale */
TSLT_VALUES(tq2_0) {
    int8_t levels[256];
    memset(levels, -1, sizeof levels);
    tslt_add_codes(levels, block, 2, 32, 256, 0);
    tslt_scale_levels(levels, 256, tslt_load_half(block + 64), 0, out);
}
TSLT_ENCODING(tq2_0, 256, 66, .halves_at = 64, .half_count = 1)
