/* Decoding the K-quants: blocks of 256 whose sub-blocks of 16 or 32 have small scales of their own.
 */
#include "tensor/encodings/catalogue.h"
#include "tensor/encodings/fields.h"

/* sub-scales and sub-offsets 16, codes 64, scale, offset scale */
TSLT_VALUES(q2_k) {
    float scale = tslt_load_half(block + 80), offset_scale = tslt_load_half(block + 82);
    float steps[16], offsets[16];
    int8_t levels[256] = {0};
    for (size_t sub = 0; sub < 16; sub++) {
        steps[sub] = scale * (float)(block[sub] & 15);
        offsets[sub] = offset_scale * (float)(block[sub] >> 4);
    }
    tslt_add_codes(levels, block + 16, 2, 32, 256, 0);
    tslt_scale_groups(levels, 256, 16, steps, offsets, out);
}
TSLT_ENCODING(q2_k, 256, 84, .halves_at = 80, .half_count = 2, .encode = tslt_encode_q2_k)

/* third bits 32, codes 64, sub-scales' low bits 8 and high bits 4, scale */
TSLT_VALUES(q3_k) {
    int8_t levels[256], sub_scales[16];
    float steps[16];
    memset(sub_scales, -32, sizeof sub_scales);
    tslt_add_codes(sub_scales, block + 96, 4, 8, 16, 0);
    tslt_add_codes(sub_scales, block + 104, 2, 4, 16, 4);
    tslt_scale_levels(sub_scales, 16, tslt_load_half(block + 108), 0, steps);
    memset(levels, -4, sizeof levels);
    tslt_add_codes(levels, block + 32, 2, 32, 256, 0);
    tslt_add_codes(levels, block, 1, 32, 256, 2);
    tslt_scale_groups(levels, 256, 16, steps, NULL, out);
}
TSLT_ENCODING(q3_k, 256, 110, .halves_at = 108, .half_count = 1, .encode = tslt_encode_q3_k)

/* One of the eight 6-bit sub-scales, or with `of_offset` sub-offsets, of q4_k and q5_k. The first
 * four of each have a byte, whose top bits belong to the last four. */
TSLT_INLINE float six_bits(const uint8_t *field, size_t sub, size_t of_offset) {
    const uint8_t *own = field + 4 * of_offset;
    return (float)(sub < 4 ? own[sub] & 63
                           : (field[sub + 4] >> 4 * of_offset & 15) | own[sub - 4] >> 6 << 4);
}

TSLT_INLINE void offset_values(const uint8_t *restrict block, bool has_fifths,
                               tslt_loose_float *restrict out) {
    float scale = tslt_load_half(block), offset_scale = tslt_load_half(block + 2);
    float steps[8], offsets[8];
    int8_t levels[256] = {0};
    TSLT_UNROLLED
    for (size_t sub = 0; sub < 8; sub++) {
        steps[sub] = scale * six_bits(block + 4, sub, 0);
        offsets[sub] = offset_scale * six_bits(block + 4, sub, 1);
    }
    tslt_add_codes(levels, block + (has_fifths ? 48 : 16), 4, 32, 256, 0);
    if (has_fifths)
        tslt_add_codes(levels, block + 16, 1, 32, 256, 4);
    tslt_scale_groups(levels, 256, 32, steps, offsets, out);
}

/* scale, offset scale, sub-scales and sub-offsets 12, codes 128 */
TSLT_VALUES(q4_k) {
    offset_values(block, false, out);
}
TSLT_ENCODING(q4_k, 256, 144, .half_count = 2, .encode = tslt_encode_q4_k)

/* scale, offset scale, sub-scales and sub-offsets 12, fifth bits 32, codes 128 */
TSLT_VALUES(q5_k) {
    offset_values(block, true, out);
}
TSLT_ENCODING(q5_k, 256, 176, .half_count = 2, .encode = tslt_encode_q5_k)

/* codes 128, top two bits 64, sub-scales 16, scale */
TSLT_VALUES(q6_k) {
    int8_t levels[256];
    float steps[16];
    tslt_scale_levels(block + 192, 16, tslt_load_half(block + 208), 0, steps);
    memset(levels, -32, sizeof levels);
    tslt_add_codes(levels, block, 4, 64, 256, 0);
    tslt_add_codes(levels, block + 128, 2, 32, 256, 4);
    tslt_scale_groups(levels, 256, 16, steps, NULL, out);
}
TSLT_ENCODING(q6_k, 256, 210, .halves_at = 208, .half_count = 1, .encode = tslt_encode_q6_k)
