/* Comparing two runs of numbers of any types. */
#include "base/cpu.h"
#include "tensor/values/compare.h"

#include <float.h>
#include <math.h>

#define UNSURE UINT64_MAX

bool tslt_mismatch_add(tslt_mismatch *total, tslt_mismatch part) {
    bool is_worse = part.count && (!total->count || part.max_abs > total->max_abs ||
                                   (part.max_abs == total->max_abs && part.at < total->at));
    total->count += part.count;
    total->squares += part.squares;
    total->max_rel = fmax(total->max_rel, part.max_rel);
    if (is_worse) {
        total->max_abs = part.max_abs;
        total->at = part.at;
    }
    return is_worse;
}

/* The distance between two doubles: 0 between two NaNs, and infinite between a NaN and a number. */
#define DISTANCE(a, b)                                                                             \
    ((((a) == (b)) | (((a) != (a)) & ((b) != (b)))) ? 0                                            \
     : (a) > (b)                                    ? (a) - (b)                                    \
     : (a) < (b)                                    ? (b) - (a)                                    \
                                                    : INFINITY)

/* Doubles that are not negative sort as their bits do, and integer maxima vectorise. */
TSLT_INLINE double largest(const double *values, size_t count) {
    int64_t top = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t bits = (int64_t)tslt_load_u64(&values[i]);
        top = bits > top ? bits : top;
    }
    return tslt_load_f64(&top);
}

/* Adds the square of `distance`, an expression of `i`, for each of `count` elements. Sixteen sums
 * side by side make vector code that gives the same bits on any CPU. */
#define ADD_SQUARES(sum, distance)                                                                 \
    do {                                                                                           \
        double sums[16] = {0};                                                                     \
        for (size_t first = 0; first + 16 <= count; first += 16)                                   \
            _Pragma("GCC unroll 1") for (size_t lane = 0; lane < 16; lane++) {                     \
                size_t i = first + lane;                                                           \
                sums[lane] += (distance) * (distance);                                             \
            }                                                                                      \
        for (size_t i = count - count % 16; i < count; i++)                                        \
            sums[0] += (distance) * (distance);                                                    \
        for (size_t lane = 0; lane < 16; lane++)                                                   \
            (sum) += sums[lane];                                                                   \
    } while (0)

/* Turns each distance into an error, which is zero within the tolerance, and each reference into
 * the relative error. */
TSLT_INLINE tslt_mismatch judge_body(double *restrict distances, double *restrict references,
                                     size_t count, tslt_tolerance tolerance) {
    uint64_t differing = 0;
    double squares = 0;
    ADD_SQUARES(squares, distances[i]);
    for (size_t i = 0; i < count; i++) {
        double distance = distances[i], size = fabs(references[i]);
        double error = distance <= tolerance.absolute + tolerance.relative * size ? 0 : distance;
        double ratio = error / (size > 0 ? size : INFINITY);
        distances[i] = distance < INFINITY ? error : distance;
        references[i] = distance < INFINITY ? ratio : distance;
    }
    for (size_t i = 0; i < count; i++)
        differing += distances[i] != 0;
    return (tslt_mismatch){.count = differing,
                           .max_abs = largest(distances, count),
                           .max_rel = largest(references, count),
                           .squares = squares};
}
TSLT_KERNEL(tslt_mismatch, judge,
            (double *distances, double *references, size_t count, tslt_tolerance tolerance),
            (distances, references, count, tolerance))

TSLT_INLINE void subtract_body(double *restrict firsts, const double *restrict seconds,
                               size_t count) {
    for (size_t i = 0; i < count; i++)
        firsts[i] = DISTANCE(firsts[i], seconds[i]);
}
TSLT_VOID_KERNEL(subtract, (double *firsts, const double *seconds, size_t count),
                 (firsts, seconds, count))

/* A number as the nearest double and what that misses, which only a 64-bit integer has. */
typedef struct exact {
    double nearest, rest;
} exact;

static exact exact_part(tslt_dtype dtype, const uint8_t *elements, const double *doubles, size_t i,
                        size_t part) {
    if (tslt_dtype_part_count(dtype) == 2)
        return (exact){.nearest = doubles[2 * i + part]};
    if (part)
        return (exact){0};
    if (dtype != TSLT_INT64 && dtype != TSLT_UINT64)
        return (exact){.nearest = doubles[i]};
    uint64_t bits = tslt_load_u64(elements + 8 * i);
    /* Both parts fit a double, and so does each difference below. */
    uint64_t high = bits & ~(uint64_t)UINT32_MAX;
    double upper = dtype == TSLT_INT64 ? (double)(int64_t)high : (double)high;
    return (exact){.nearest = doubles[i], .rest = (upper - doubles[i]) + (double)(uint32_t)bits};
}

static double exact_distance(exact a, exact b) {
    return isfinite(a.nearest) && isfinite(b.nearest)
               ? fabs((a.nearest - b.nearest) + (a.rest - b.rest))
               : DISTANCE(a.nearest, b.nearest);
}

static void subtract_exactly(const tslt_dtype dtypes[2], const uint8_t *const elements[2],
                             double *firsts, double *seconds, size_t count) {
    bool is_complex = tslt_dtype_part_count(dtypes[0]) + tslt_dtype_part_count(dtypes[1]) > 2;
    for (size_t i = 0; i < count; i++) {
        double distance = 0, size = 0;
        for (size_t part = 0; part <= is_complex; part++) {
            exact a = exact_part(dtypes[0], elements[0], firsts, i, part);
            exact b = exact_part(dtypes[1], elements[1], seconds, i, part);
            distance = part ? hypot(distance, exact_distance(a, b)) : exact_distance(a, b);
            size = part ? hypot(size, b.nearest) : b.nearest;
        }
        firsts[i] = distance;
        seconds[i] = size;
    }
}

static bool is_plain_double(tslt_dtype dtype) {
    return tslt_dtype_bits(dtype) < 64 || dtype == TSLT_FLOAT64;
}

/* Adds a block that starts `at` elements in. */
static void add_block(tslt_mismatch *total, const tslt_dtype dtypes[2],
                      const uint8_t *const blocks[2], size_t at, size_t count,
                      tslt_tolerance tolerance) {
    double errors[2 * TSLT_BLOCK], references[2 * TSLT_BLOCK];
    tslt_to_doubles(dtypes[0], blocks[0], count, errors);
    tslt_to_doubles(dtypes[1], blocks[1], count, references);
    if (is_plain_double(dtypes[0]) && is_plain_double(dtypes[1]))
        subtract(errors, references, count);
    else
        subtract_exactly(dtypes, blocks, errors, references, count);
    tslt_mismatch part = judge(errors, references, count, tolerance);
    part.at = at;
    if (tslt_mismatch_add(total, part))
        while (errors[total->at - at] != part.max_abs)
            total->at++;
}

/* A limit for float32 arithmetic that is lower than `limit` by more than that can round. */
TSLT_INLINE float lowered(double limit) {
    return limit < FLT_MIN ? 0 : (float)(fmin(limit, FLT_MAX) * (1 - 0x1p-21));
}

/* The next two count the float32 values that differ, or give UNSURE if one of them may set a record
 * or is not finite. This one allows no tolerance and is sooner unsure, but twice as fast. */
TSLT_INLINE uint64_t count_in_floats(const tslt_mismatch *total, const char *firsts,
                                     const char *seconds, size_t count) {
    float max_abs = lowered(total->max_abs), max_rel = lowered(total->max_rel);
    uint32_t differing = 0, records = 0;
    for (size_t i = 0; i < count; i++) {
        float reference = tslt_load_f32(seconds + 4 * i), size = fabsf(reference);
        float distance = fabsf(tslt_load_f32(firsts + 4 * i) - reference);
        /* A product that underflows may be rounded up by much. */
        float limit = size > 0 ? max_rel * size - FLT_MIN : max_abs;
        limit = limit < max_abs ? limit : max_abs;
        limit = limit > 0 ? limit : 0;
        differing += distance != 0;
        records += !(distance <= limit);
    }
    return records ? UNSURE : differing;
}

TSLT_INLINE uint64_t count_in_doubles(const tslt_mismatch *total, const char *firsts,
                                      const char *seconds, size_t count, tslt_tolerance tolerance) {
    double max_abs = fmin(total->max_abs, DBL_MAX), max_rel = total->max_rel * (1 - 0x1p-50);
    /* Counts in the low half, and records in the high one. */
    uint64_t tally = 0;
    for (size_t i = 0; i < count; i++) {
        double reference = tslt_load_f32(seconds + 4 * i), size = fabs(reference);
        double distance = fabs(tslt_load_f32(firsts + 4 * i) - reference);
        bool differs = distance > tolerance.absolute + tolerance.relative * size;
        bool is_large = (distance > max_abs) | ((distance > max_rel * size) & (size > 0));
        bool is_record = (differs & is_large) | !(distance <= DBL_MAX);
        tally += is_record ? (uint64_t)1 << 32 : differs ? 1 : 0;
    }
    return tally >> 32 ? UNSURE : tally;
}

/* Spares nearly every block its divisions and maxima. False, with nothing added, for the others. */
TSLT_INLINE bool only_count_body(tslt_mismatch *total, const void *const floats[2], size_t count,
                                 tslt_tolerance tolerance) {
    const char *firsts = floats[0], *seconds = floats[1];
    bool is_exact = tolerance.absolute == 0 && tolerance.relative == 0;
    uint64_t differing = is_exact ? count_in_floats(total, firsts, seconds, count) : UNSURE;
    if (differing == UNSURE)
        differing = count_in_doubles(total, firsts, seconds, count, tolerance);
    if (differing == UNSURE)
        return false;
    total->count += differing;
    ADD_SQUARES(total->squares,
                (double)tslt_load_f32(firsts + 4 * i) - tslt_load_f32(seconds + 4 * i));
    return true;
}
TSLT_KERNEL(bool, only_count,
            (tslt_mismatch * total, const void *const floats[2], size_t count,
             tslt_tolerance tolerance),
            (total, floats, count, tolerance))

static bool add_quickly(tslt_mismatch *total, const tslt_dtype dtypes[2],
                        const uint8_t *const blocks[2], size_t count, tslt_tolerance tolerance) {
    if (dtypes[0] == dtypes[1] &&
        memcmp(blocks[0], blocks[1], tslt_dtype_size(dtypes[0], count)) == 0)
        return true;
    if (!tslt_dtype_fits_float32(dtypes[0]) || !tslt_dtype_fits_float32(dtypes[1]))
        return false;
    float widened[2][TSLT_BLOCK];
    const void *floats[2] = {blocks[0], blocks[1]};
    for (size_t k = 0; k < 2; k++)
        if (dtypes[k] != TSLT_FLOAT32) {
            tslt_cast_elements(dtypes[k], blocks[k], TSLT_FLOAT32, widened[k], count, false);
            floats[k] = widened[k];
        }
    return only_count(total, floats, count, tolerance);
}

tslt_mismatch tslt_elements_compare(const tslt_dtype dtypes[2], const uint8_t *const elements[2],
                                    size_t count, tslt_tolerance tolerance) {
    tslt_mismatch total = {0};
    for (size_t at = 0; at < count; at += TSLT_BLOCK) {
        size_t size = tslt_min(TSLT_BLOCK, count - at);
        const uint8_t *blocks[2] = {elements[0] + tslt_dtype_size(dtypes[0], at),
                                    elements[1] + tslt_dtype_size(dtypes[1], at)};
        if (!add_quickly(&total, dtypes, blocks, size, tolerance))
            add_block(&total, dtypes, blocks, at, size, tolerance);
    }
    return total;
}
