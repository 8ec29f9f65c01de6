/* Encoding the K-quants, by a search with one sub-block in each vector lane.
 *
 * A sub-block's values become step * code - offset. A trial rounds them to codes in some way, and
 * three sums then give both the step and offset that fit those codes best and the error that is
 * left. The best fit of each sub-block is then rounded to the small integers that a block stores,
 * up or down, whichever gives the least true error. Errors are weighted towards large values.
 *
 * Each loop over lanes is one vector loop. Lanes never mix, so the bytes are the same at any vector
 * width. */
#include "tensor/encodings/catalogue.h"
#include "tensor/encodings/fields.h"

#include <math.h>

#define LANES 64
#define EACH_LANE(lane) TSLT_ROLLED for (size_t lane = 0; lane < LANES; lane++)
#define EACH_VALUE(i, kind) TSLT_UNROLLED for (size_t i = 0; i < (kind)->size; i++)

/* A trial spreads a sub-block's range over `span` steps, `shift` steps off centre. Without offsets,
 * it puts the value of greatest magnitude `span` steps below zero. */
typedef struct trial {
    float span, shift;
} trial;

typedef struct kind {
    size_t size; /* of a sub-block */
    bool has_offset;
    int lowest, highest;             /* codes */
    int lowest_scale, highest_scale; /* sub-scales and sub-offsets */
    /* A value's weight is its magnitude, plus this many times the sub-block's root mean square.
     * Without offsets both are squared. */
    float base_weight;
    const trial *trials;
    size_t trial_count;
    size_t refits; /* further trials, each of the best fit so far */
} kind;

/* Steps and offsets are in units of the lane's largest magnitude, so that no sum can overflow or
 * vanish. */
typedef struct batch {
    _Alignas(64) float values[32][LANES];
    float weights[32][LANES];
    float per_unit[LANES], unit[LANES];
    float least[LANES], most[LANES];
    float weight_sum[LANES], value_sum[LANES];
    /* The best fit so far, the weighted mean of its codes, and the error that it removes. */
    float step[LANES], offset[LANES], mean_code[LANES], gain[LANES];
    /* The next trial: a code is value * slope + intercept, rounded. */
    float slope[LANES], intercept[LANES];
    /* The scales of the lane's block, as stored. */
    float scale[LANES], offset_scale[LANES];
    /* The integers to try next, and the best so far. */
    float next_sub_scale[LANES], next_sub_offset[LANES];
    float sub_scale[LANES], sub_offset[LANES], error[LANES];
} batch;

/* 0 in place of a quotient that could be infinite. */
TSLT_INLINE float quotient(float above, float below) {
    return fabsf(below) > 0x1p-60f ? above / below : 0;
}

TSLT_INLINE void load(batch *restrict b, const kind *k, const float *restrict values) {
    TSLT_ROLLED
    for (size_t lane = 0; lane < LANES; lane++) {
        EACH_VALUE(i, k)
        b->values[i][lane] = values[lane * k->size + i];
    }
    EACH_LANE(lane) {
        float least = 0, most = b->values[0][lane], squares = 0, weight_sum = 0, value_sum = 0;
        EACH_VALUE(i, k) {
            least = b->values[i][lane] < least ? b->values[i][lane] : least;
            most = b->values[i][lane] > most ? b->values[i][lane] : most;
        }
        float unit = most > -least ? most : -least, per_unit = quotient(1, unit);
        EACH_VALUE(i, k) {
            float value = b->values[i][lane] *= per_unit;
            squares += value * value;
        }
        float mean_square = squares / (float)k->size;
        float base = k->base_weight * (k->has_offset ? __builtin_sqrtf(mean_square) : mean_square);
        EACH_VALUE(i, k) {
            float value = b->values[i][lane];
            float weight = b->weights[i][lane] =
                base + (k->has_offset ? fabsf(value) : value * value);
            weight_sum += weight;
            value_sum += weight * value;
        }
        b->unit[lane] = unit;
        b->per_unit[lane] = per_unit;
        b->least[lane] = least * per_unit;
        b->most[lane] = most * per_unit;
        b->weight_sum[lane] = weight_sum;
        b->value_sum[lane] = value_sum;
        b->step[lane] = b->offset[lane] = b->mean_code[lane] = b->gain[lane] = 0;
    }
}

TSLT_INLINE void aim(batch *restrict b, const kind *k, trial next) {
    EACH_LANE(lane) {
        float least = b->least[lane], most = b->most[lane];
        float slope = quotient(next.span, most - least);
        b->slope[lane] = k->has_offset ? slope : most > -least ? -next.span : next.span;
        b->intercept[lane] = ((float)k->highest - next.span) / 2 + next.shift - least * slope;
    }
}

TSLT_INLINE void aim_at_best(batch *restrict b) {
    EACH_LANE(lane) {
        b->slope[lane] = quotient(1, b->step[lane]);
        b->intercept[lane] = b->offset[lane] * b->slope[lane];
    }
}

TSLT_INLINE void run_trial(batch *restrict b, const kind *k) {
    EACH_LANE(lane) {
        float codes = 0, squares = 0, products = 0;
        EACH_VALUE(i, k) {
            float value = b->values[i][lane], scaled = value * b->slope[lane];
            float code = tslt_rounded(k->has_offset ? scaled + b->intercept[lane] : scaled,
                                      k->lowest, k->highest);
            float weighted = b->weights[i][lane] * code;
            codes += weighted;
            squares += weighted * code;
            products += weighted * value;
        }
        float weights = b->weight_sum[lane], sum = b->value_sum[lane], offset = 0, mean_code = 0;
        if (k->has_offset) {
            /* Least squares, but an offset can only subtract. Where all codes are equal, the step
             * or the offset does it alone. */
            float spread = weights * squares - codes * codes;
            offset = quotient(codes * products - squares * sum, spread);
            offset = spread > 0x1p-16f * weights * squares ? offset : quotient(-sum, weights);
            offset = offset > 0 ? offset : 0;
            mean_code = quotient(codes, weights);
        }
        float step = quotient(products + offset * codes, squares);
        float gain = step * products - offset * sum;
        bool is_better = gain > b->gain[lane];
        b->step[lane] = is_better ? step : b->step[lane];
        b->offset[lane] = is_better ? offset : b->offset[lane];
        b->mean_code[lane] = is_better ? mean_code : b->mean_code[lane];
        b->gain[lane] = is_better ? gain : b->gain[lane];
    }
}

/* Gives each block the float16 scale that makes its largest fit the integer `top`. */
TSLT_INLINE void choose_scales(const batch *b, const kind *k, const float *fits, int top,
                               float *restrict scales) {
    for (size_t first = 0, subs = 256 / k->size; first < LANES; first += subs) {
        float largest = 0;
        for (size_t lane = first; lane < first + subs; lane++) {
            float fit = fits[lane] * b->unit[lane];
            largest = fabsf(fit) > fabsf(largest) ? fit : largest;
        }
        /* A subnormal scale is coarse, so it is rounded up: the largest fit must stay in reach. */
        float exact = largest / (float)top;
        uint16_t half = tslt_half_of(exact);
        half += (half & 0x7C00) == 0 && fabsf(tslt_half_value(half)) < fabsf(exact);
        for (size_t lane = first; lane < first + subs; lane++)
            scales[lane] = tslt_half_value(half);
    }
}

/* Each bit of `corner` chooses between rounding down and up. */
TSLT_INLINE void aim_at_corner(batch *restrict b, const kind *k, unsigned corner) {
    float scale_bias = corner & 1 ? 0.5f : -0.5f, offset_bias = corner & 2 ? 0.5f : -0.5f;
    EACH_LANE(lane) {
        float step = b->step[lane] * b->unit[lane];
        float sub_scale = tslt_rounded(quotient(step, b->scale[lane]) + scale_bias, k->lowest_scale,
                                       k->highest_scale);
        /* The offset follows the change in the step, so that the mean stays in place. */
        float offset = b->offset[lane] * b->unit[lane] +
                       (sub_scale * b->scale[lane] - step) * b->mean_code[lane];
        b->next_sub_scale[lane] = sub_scale;
        b->next_sub_offset[lane] =
            k->has_offset ? tslt_rounded(quotient(offset, b->offset_scale[lane]) + offset_bias, 0,
                                         k->highest_scale)
                          : 0;
    }
}

TSLT_INLINE void try_integers(batch *restrict b, const kind *k, bool is_first) {
    EACH_LANE(lane) {
        float sub_scale = b->next_sub_scale[lane], sub_offset = b->next_sub_offset[lane];
        float step = sub_scale * b->scale[lane] * b->per_unit[lane];
        float offset = sub_offset * b->offset_scale[lane] * b->per_unit[lane];
        float slope = quotient(1, step), error = 0;
        EACH_VALUE(i, k) {
            float value = k->has_offset ? b->values[i][lane] + offset : b->values[i][lane];
            float miss = step * tslt_rounded(value * slope, k->lowest, k->highest) - value;
            error += b->weights[i][lane] * (miss * miss);
        }
        bool is_better = is_first | (error < b->error[lane]);
        b->sub_scale[lane] = is_better ? sub_scale : b->sub_scale[lane];
        b->sub_offset[lane] = is_better ? sub_offset : b->sub_offset[lane];
        b->error[lane] = is_better ? error : b->error[lane];
    }
}

/* The codes, counted from the lowest, in the order of the values. */
TSLT_INLINE void make_codes(batch *restrict b, const kind *k, const float *restrict values,
                            uint8_t *restrict codes) {
    EACH_LANE(lane) {
        b->slope[lane] = quotient(1, b->sub_scale[lane] * b->scale[lane]);
        b->intercept[lane] = b->sub_offset[lane] * b->offset_scale[lane];
    }
    /* Narrowing to bytes in the same loop would keep its vectors short. */
    int32_t wide[32 * LANES];
    for (size_t lane = 0; lane < LANES; lane++) {
        TSLT_ROLLED
        for (size_t i = 0; i < k->size; i++) {
            float scaled = (values[lane * k->size + i] + b->intercept[lane]) * b->slope[lane];
            wide[lane * k->size + i] = tslt_rounded_bits(scaled, k->lowest, k->highest);
        }
    }
    for (size_t i = 0; i < LANES * k->size; i++)
        codes[i] = (uint8_t)(wide[i] - k->lowest);
}

TSLT_INLINE void search_batch(batch *restrict b, const kind *k, const float *restrict values,
                              uint8_t *restrict codes) {
    load(b, k, values);
    TSLT_ROLLED
    for (size_t i = 0; i < k->trial_count + k->refits; i++) {
        if (i < k->trial_count)
            aim(b, k, k->trials[i]);
        else
            aim_at_best(b);
        run_trial(b, k);
    }
    choose_scales(b, k, b->step, k->has_offset ? k->highest_scale : k->lowest_scale, b->scale);
    if (k->has_offset)
        choose_scales(b, k, b->offset, k->highest_scale, b->offset_scale);
    else
        memset(b->offset_scale, 0, sizeof b->offset_scale);
    memset(b->error, 0, sizeof b->error);
    unsigned corners = k->has_offset ? 4 : 2;
    TSLT_ROLLED
    for (unsigned corner = 0; corner < corners; corner++) {
        aim_at_corner(b, k, corner);
        try_integers(b, k, !corner);
    }
    make_codes(b, k, values, codes);
}

/* What a block stores. The layouts are in k_quants.c. */
typedef struct block_parts {
    uint16_t scale, offset_scale;
    uint8_t sub_scales[16], sub_offsets[16];
    const uint8_t *codes;
} block_parts;

TSLT_INLINE void put_q2_k(uint8_t *block, const block_parts *parts) {
    for (size_t sub = 0; sub < 16; sub++)
        block[sub] = (uint8_t)(parts->sub_scales[sub] | parts->sub_offsets[sub] << 4);
    tslt_pack_codes(block + 16, 2, 32, parts->codes, 256, 0);
    tslt_store_u16(block + 80, parts->scale);
    tslt_store_u16(block + 82, parts->offset_scale);
}

TSLT_INLINE void put_q3_k(uint8_t *block, const block_parts *parts) {
    uint8_t raised[16];
    for (size_t sub = 0; sub < 16; sub++)
        raised[sub] = (uint8_t)(parts->sub_scales[sub] + 32);
    tslt_pack_codes(block, 1, 32, parts->codes, 256, 2);
    tslt_pack_codes(block + 32, 2, 32, parts->codes, 256, 0);
    tslt_pack_codes(block + 96, 4, 8, raised, 16, 0);
    tslt_pack_codes(block + 104, 2, 4, raised, 16, 4);
    tslt_store_u16(block + 108, parts->scale);
}

TSLT_INLINE void put_six_bit_scales(uint8_t *block, const block_parts *parts) {
    const uint8_t *scales = parts->sub_scales, *offsets = parts->sub_offsets;
    tslt_store_u16(block, parts->scale);
    tslt_store_u16(block + 2, parts->offset_scale);
    for (size_t sub = 0; sub < 4; sub++) {
        block[4 + sub] = (uint8_t)(scales[sub] | scales[sub + 4] >> 4 << 6);
        block[8 + sub] = (uint8_t)(offsets[sub] | offsets[sub + 4] >> 4 << 6);
        block[12 + sub] = (uint8_t)((scales[sub + 4] & 15) | offsets[sub + 4] << 4);
    }
}

TSLT_INLINE void put_q4_k(uint8_t *block, const block_parts *parts) {
    put_six_bit_scales(block, parts);
    tslt_pack_codes(block + 16, 4, 32, parts->codes, 256, 0);
}

TSLT_INLINE void put_q5_k(uint8_t *block, const block_parts *parts) {
    put_six_bit_scales(block, parts);
    tslt_pack_codes(block + 16, 1, 32, parts->codes, 256, 4);
    tslt_pack_codes(block + 48, 4, 32, parts->codes, 256, 0);
}

TSLT_INLINE void put_q6_k(uint8_t *block, const block_parts *parts) {
    tslt_pack_codes(block, 4, 64, parts->codes, 256, 0);
    tslt_pack_codes(block + 128, 2, 32, parts->codes, 256, 4);
    memcpy(block + 192, parts->sub_scales, 16);
    tslt_store_u16(block + 208, parts->scale);
}

TSLT_INLINE block_parts parts_of(const batch *b, const kind *k, size_t block,
                                 const uint8_t *codes) {
    size_t subs = 256 / k->size, first = block * subs;
    block_parts parts = {.scale = tslt_half_of(b->scale[first]),
                         .offset_scale = tslt_half_of(b->offset_scale[first]),
                         .codes = codes + 256 * block};
    for (size_t sub = 0; sub < subs; sub++) {
        parts.sub_scales[sub] = (uint8_t)(int)b->sub_scale[first + sub];
        parts.sub_offsets[sub] = (uint8_t)(int)b->sub_offset[first + sub];
    }
    return parts;
}

/* The values of the next batch. A short last one is copied, and filled with zeros. */
TSLT_INLINE const float *whole_batch(const float *values, size_t blocks, const kind *k,
                                     float *spare) {
    if (256 * blocks == LANES * k->size)
        return values;
    memset(spare, 0, LANES * k->size * sizeof *spare);
    return memcpy(spare, values, 256 * blocks * sizeof *spare);
}

#define ENCODER(name)                                                                              \
    TSLT_INLINE void name##_body(const float *values, size_t count, void *blocks) {                \
        const kind *k = &name##_kind;                                                              \
        batch b;                                                                                   \
        float spare[32 * LANES];                                                                   \
        uint8_t codes[32 * LANES], *out = blocks;                                                  \
        for (size_t done = 0, taken; done < count; done += taken) {                                \
            taken = tslt_min(count - done, LANES * k->size / 256);                                 \
            search_batch(&b, k, whole_batch(values + 256 * done, taken, k, spare), codes);         \
            for (size_t i = 0; i < taken; i++, out += tslt_encoding_##name.block_bytes) {          \
                block_parts parts = parts_of(&b, k, i, codes);                                     \
                put_##name(out, &parts);                                                           \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    TSLT_ENCODER(name)

#define TRIALS(list) .trials = list, .trial_count = TSLT_COUNT(list)

/* Chosen on the weights of a language model, for an error below ggml's in few trials. */
static const trial q2_k_trials[] = {{3.2f, -0.2f}, {3.2f, 0}, {3.2f, 0.2f}};
static const trial q3_k_trials[] = {{3.2f, 0}, {3.7f, 0}, {4.2f, 0}, {2.8f, 0}};
static const trial q4_k_trials[] = {{14.6f, -0.3f}, {14.6f, 0},    {14.6f, 0.3f}, {15.6f, -0.3f},
                                    {15.6f, 0},     {15.6f, 0.3f}, {15, 0}};
static const trial q5_k_trials[] = {{30.4f, -0.3f}, {30.4f, 0},    {30.4f, 0.3f}, {31.4f, -0.3f},
                                    {31.4f, 0},     {31.4f, 0.3f}, {31, 0}};
static const trial q6_k_trials[] = {{32, 0}, {31.3f, 0}, {30.6f, 0}, {29.9f, 0}, {29.2f, 0}};

static const kind q2_k_kind = {.size = 16,
                               .has_offset = true,
                               .highest = 3,
                               .highest_scale = 15,
                               .base_weight = 0.3f,
                               TRIALS(q2_k_trials),
                               .refits = 2};
static const kind q3_k_kind = {.size = 16,
                               .lowest = -4,
                               .highest = 3,
                               .lowest_scale = -32,
                               .highest_scale = 31,
                               .base_weight = 1.5f,
                               TRIALS(q3_k_trials),
                               .refits = 1};
static const kind q4_k_kind = {.size = 32,
                               .has_offset = true,
                               .highest = 15,
                               .highest_scale = 63,
                               .base_weight = 1,
                               TRIALS(q4_k_trials)};
static const kind q5_k_kind = {.size = 32,
                               .has_offset = true,
                               .highest = 31,
                               .highest_scale = 63,
                               .base_weight = 1,
                               TRIALS(q5_k_trials)};
static const kind q6_k_kind = {.size = 16,
                               .lowest = -32,
                               .highest = 31,
                               .lowest_scale = -128,
                               .highest_scale = 127,
                               .base_weight = 1,
                               TRIALS(q6_k_trials)};

ENCODER(q2_k)
ENCODER(q3_k)
ENCODER(q4_k)
ENCODER(q5_k)
ENCODER(q6_k)
