/* Decoding the blocks whose codes index a table. Each looks up the int8 levels of the whole block
 * first, and then scales them. */
#include "tensor/encodings/code_books.h"

#include "tensor/encodings/catalogue.h"
#include "tensor/encodings/fields.h"

TSLT_INLINE float odd(unsigned sub_scale) {
    return (float)(2 * (int)sub_scale + 1);
}

/* Negates the bytes, none of them zero, whose bits are set in `signs`. */
TSLT_INLINE uint64_t with_signs(uint64_t levels, unsigned signs) {
    uint64_t ones = tslt_spread_bits(signs);
    return (levels ^ ones * 0xFF) + ones;
}

/* Seven signs are stored, and the eighth makes their parity even. */
TSLT_INLINE unsigned even_signs(uint32_t stored) {
    return (stored & 127) | (unsigned)__builtin_parity(stored & 127) << 7;
}

/* scale, then 8 times: indices 4, a word of four times 7 signs and a sub-scale */
TSLT_VALUES(iq2_xxs) {
    uint64_t levels[32];
    float steps[8], scale = tslt_load_half(block) / 8;
    for (size_t sub = 0; sub < 8; sub++) {
        const uint8_t *indices = block + 2 + 8 * sub;
        uint32_t word = tslt_load_u32(indices + 4);
        steps[sub] = scale * odd(word >> 28);
        for (size_t k = 0; k < 4; k++)
            levels[4 * sub + k] =
                with_signs(tslt_iq2_xxs_grid[indices[k]], even_signs(word >> 7 * k));
    }
    tslt_scale_groups(levels, 256, 32, steps, NULL, out);
}
TSLT_ENCODING(iq2_xxs, 256, 66, .half_count = 1, .has_words = true)

TSLT_INLINE void scale_iq2(const uint8_t *block, const uint8_t *sub_scales, const uint64_t *levels,
                           tslt_loose_float *restrict out) {
    float steps[16], scale = tslt_load_half(block) / 8;
    for (size_t sub = 0; sub < 16; sub++)
        steps[sub] = scale * odd(tslt_code(sub_scales, 4, 1, sub));
    tslt_scale_groups(levels, 256, 16, steps, NULL, out);
}

/* scale, 32 words of a 9-bit index and 7 signs, sub-scales 8 */
TSLT_VALUES(iq2_xs) {
    uint64_t levels[32];
    for (size_t k = 0; k < 32; k++) {
        uint32_t word = tslt_load_u16(block + 2 + 2 * k);
        levels[k] = with_signs(tslt_iq2_xs_grid[word & 511], even_signs(word >> 9));
    }
    scale_iq2(block, block + 66, levels, out);
}
TSLT_ENCODING(iq2_xs, 256, 74, .half_count = 1, .has_words = true)

/* scale, indices 32, signs 32, the indices' top bits 8, sub-scales 8 */
TSLT_VALUES(iq2_s) {
    uint64_t levels[32];
    for (size_t k = 0; k < 32; k++)
        levels[k] = with_signs(tslt_iq2_s_grid[block[2 + k] + 256 * tslt_code(block + 66, 2, 1, k)],
                               block[34 + k]);
    scale_iq2(block, block + 74, levels, out);
}
TSLT_ENCODING(iq2_s, 256, 82, .half_count = 1)

/* scale, indices 64, 8 words of four times 7 signs and a sub-scale */
TSLT_VALUES(iq3_xxs) {
    uint64_t levels[32];
    float steps[8], scale = tslt_load_half(block) / 4;
    for (size_t sub = 0; sub < 8; sub++) {
        uint32_t word = tslt_load_u32(block + 66 + 4 * sub);
        steps[sub] = scale * odd(word >> 28);
        for (size_t k = 0; k < 4; k++) {
            const uint8_t *indices = block + 2 + 8 * sub + 2 * k;
            uint64_t low = tslt_iq3_xxs_grid[indices[0]], high = tslt_iq3_xxs_grid[indices[1]];
            levels[4 * sub + k] = with_signs(low | high << 32, even_signs(word >> 7 * k));
        }
    }
    tslt_scale_groups(levels, 256, 32, steps, NULL, out);
}
TSLT_ENCODING(iq3_xxs, 256, 98, .half_count = 1, .has_words = true)

/* scale, indices 64, their top bits 8, signs 32, sub-scales 4 */
TSLT_VALUES(iq3_s) {
    uint64_t levels[32];
    float steps[8], scale = tslt_load_half(block);
    for (size_t k = 0; k < 32; k++) {
        int tops = tslt_code(block + 66, 2, 1, k);
        uint64_t low = tslt_iq3_s_grid[block[2 + 2 * k] + 256 * (tops & 1)];
        uint64_t high = tslt_iq3_s_grid[block[3 + 2 * k] + 256 * (tops >> 1)];
        levels[k] = with_signs(low | high << 32, block[74 + k]);
    }
    for (size_t sub = 0; sub < 8; sub++)
        steps[sub] = scale * odd(tslt_code(block + 106, 4, 1, sub));
    tslt_scale_groups(levels, 256, 32, steps, NULL, out);
}
TSLT_ENCODING(iq3_s, 256, 110, .half_count = 1)

/* The grid's -1, 0 and 1, shifted up or down by an eighth, in eighths. */
TSLT_INLINE uint64_t shifted_levels(size_t index, bool is_down) {
    uint64_t raised =
        ((tslt_iq1_s_grid[index] & 3 * TSLT_LOW_BITS) + TSLT_LOW_BITS) & 3 * TSLT_LOW_BITS;
    /* Working around 128 keeps a borrow from crossing into the next byte. */
    return (8 * raised + (is_down ? 119 : 121) * TSLT_LOW_BITS) ^ 128 * TSLT_LOW_BITS;
}

/* scale, indices 32, 8 words of four indices' top bits, a sub-scale and a shift */
TSLT_VALUES(iq1_s) {
    uint64_t levels[32];
    float steps[8], scale = tslt_load_half(block) / 8;
    for (size_t sub = 0; sub < 8; sub++) {
        uint32_t word = tslt_load_u16(block + 34 + 2 * sub);
        steps[sub] = scale * odd(word >> 12 & 7);
        for (size_t k = 0; k < 4; k++)
            levels[4 * sub + k] =
                shifted_levels(block[2 + 4 * sub + k] + 256 * (word >> 3 * k & 7), word >> 15);
    }
    tslt_scale_groups(levels, 256, 32, steps, NULL, out);
}
TSLT_ENCODING(iq1_s, 256, 50, .half_count = 1, .has_words = true)

TSLT_INLINE float iq1_m_scale(const uint8_t *block) {
    uint32_t half = 0;
    for (size_t k = 0; k < 4; k++)
        half |= (uint32_t)(block[49 + 2 * k] >> 4) << 4 * k;
    return tslt_half_value(half);
}

static bool is_bad_iq1_m(const uint8_t *block) {
    return !__builtin_isfinite(iq1_m_scale(block));
}

/* indices 32, their top bits and shifts 16, 4 words of four sub-scales and a nibble of the scale */
TSLT_VALUES(iq1_m) {
    uint64_t levels[32];
    float steps[16], scale = iq1_m_scale(block) / 8;
    for (size_t k = 0; k < 32; k++) {
        int top = tslt_code(block + 32, 4, 1, k);
        levels[k] = shifted_levels(block[k] + 256 * (top & 7), top >> 3);
    }
    for (size_t sub = 0; sub < 16; sub++)
        steps[sub] = scale * odd(tslt_load_u16(block + 48 + sub / 4 * 2) >> sub % 4 * 3 & 7);
    tslt_scale_groups(levels, 256, 16, steps, NULL, out);
}
TSLT_ENCODING(iq1_m, 256, 56, .has_words = true, .has_bad_scale = is_bad_iq1_m)

typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));

/* The levels of the low nibbles of 16 bytes, then those of the high ones. */
TSLT_INLINE void look_up(const int8_t *table, const uint8_t *codes, sixteen_bytes levels[2]) {
    sixteen_bytes entries, bytes;
    memcpy(&entries, table, sizeof entries);
    memcpy(&bytes, codes, sizeof bytes);
    for (int half = 0; half < 2; half++) {
        sixteen_bytes indices = (half ? bytes >> 4 : bytes) & 15;
#if __has_builtin(__builtin_shuffle)
        levels[half] = __builtin_shuffle(entries, indices);
#else
        for (int i = 0; i < 16; i++)
            levels[half][i] = entries[indices[i]];
#endif
    }
}

/* scale, codes 16 */
TSLT_VALUES(iq4_nl) {
    sixteen_bytes levels[2];
    float scale = tslt_load_half(block);
    look_up(tslt_iq4_nl_levels, block + 2, levels);
    tslt_scale_levels(levels, 32, scale, 0, out);
}
TSLT_ENCODING(iq4_nl, 32, 18, .half_count = 1)

/* scale, sub-scales' high bits 2 and low bits 4, codes 128 */
TSLT_VALUES(iq4_xs) {
    sixteen_bytes levels[16];
    float steps[8], scale = tslt_load_half(block);
    for (size_t sub = 0; sub < 8; sub++) {
        int sub_scale = tslt_code(block + 4, 4, 1, sub) + 16 * tslt_code(block + 2, 2, 1, sub);
        steps[sub] = scale * (float)(sub_scale - 32);
        look_up(tslt_iq4_nl_levels, block + 8 + 16 * sub, levels + 2 * sub);
    }
    tslt_scale_groups(levels, 256, 32, steps, NULL, out);
}
TSLT_ENCODING(iq4_xs, 256, 136, .half_count = 1, .has_words = true)

/* Twice the values of float4_e2m1fn, but without its -0. */
static const int8_t doubled_float4[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static bool is_bad_mxfp4(const uint8_t *block) {
    return *block == 0xFF;
}

/* exponent 1, codes 16 */
TSLT_VALUES(mxfp4) {
    sixteen_bytes levels[2];
    uint32_t exponent = *block;
    float halved = tslt_bits_float(exponent < 2 ? 0x200000u << exponent : (exponent - 1) << 23);
    look_up(doubled_float4, block + 1, levels);
    tslt_scale_levels(levels, 32, halved, 0, out);
}
TSLT_ENCODING(mxfp4, 32, 17, .has_bad_scale = is_bad_mxfp4)

/* Half of an unsigned float8_e4m3fn. Its NaN counts as zero. */
TSLT_INLINE float halved_float8(uint32_t code) {
    float normal = tslt_bits_float(((code & 127) << 20) + (119u << 23));
    return code == 0x7F ? 0 : code & 0x78 ? normal : (float)(int)(code & 7) * 0x1p-10f;
}

/* sub-scales 4, codes 32 */
TSLT_VALUES(nvfp4) {
    uint64_t levels[8];
    float steps[4];
    for (size_t pair = 0; pair < 2; pair++) {
        sixteen_bytes found[2];
        look_up(doubled_float4, block + 4 + 16 * pair, found);
        /* Eight bytes hold a sub-block: its first half low, and its second high. */
        for (size_t k = 0; k < 4; k++)
            levels[4 * pair + k] = tslt_load_u64((const char *)&found[k % 2] + k / 2 * 8);
    }
    for (size_t sub = 0; sub < 4; sub++)
        steps[sub] = halved_float8(block[sub]);
    tslt_scale_groups(levels, 64, 16, steps, NULL, out);
}
TSLT_ENCODING(nvfp4, 64, 36)
