/* Comparing two runs of numbers of any types. */
#include "base/cpu.h"
#include "tensor/values/compare.h"

#include <math.h>

bool tslt_mismatch_add(tslt_mismatch *total, tslt_mismatch part) {
    bool is_worse = part.count && (!total->count || part.max_abs > total->max_abs ||
                                   (part.max_abs == total->max_abs && part.at < total->at));
    total->count += part.count;
    total->max_rel = fmax(total->max_rel, part.max_rel);
    if (is_worse) {
        total->max_abs = part.max_abs;
        total->at = part.at;
    }
    return is_worse;
}

/* The distance between two doubles or long doubles. */
#define DISTANCE(a, b)                                                                             \
    ((((a) == (b)) | (((a) != (a)) & ((b) != (b)))) ? 0                                            \
     : (a) > (b)                                    ? (a) - (b)                                    \
     : (a) < (b)                                    ? (b) - (a)                                    \
                                                    : INFINITY)

/* Turns each distance into an error, which is zero within the tolerance. Doubles that are not
 * negative sort as their bits do, and integer maxima vectorise. */
TSLT_INLINE tslt_mismatch judge_body(double *restrict distances, const double *restrict references,
                                     size_t count, tslt_tolerance tolerance) {
    int64_t differing = 0, max_abs = 0, max_rel = 0;
    for (size_t i = 0; i < count; i++) {
        double distance = distances[i], size = fabs(references[i]);
        bool is_close =
            (distance <= tolerance.absolute + tolerance.relative * size) & (distance < INFINITY);
        double error = is_close ? 0 : distance, ratio = error / size;
        ratio = size > 0 ? ratio : 0;
        ratio = error < INFINITY ? ratio : INFINITY;
        distances[i] = error;
        int64_t error_bits = (int64_t)tslt_load_u64(&error);
        int64_t ratio_bits = (int64_t)tslt_load_u64(&ratio);
        differing += error_bits != 0;
        max_abs = error_bits > max_abs ? error_bits : max_abs;
        max_rel = ratio_bits > max_rel ? ratio_bits : max_rel;
    }
    return (tslt_mismatch){(uint64_t)differing, tslt_load_f64(&max_abs), tslt_load_f64(&max_rel)};
}
TSLT_KERNEL(tslt_mismatch, judge,
            (double *distances, const double *references, size_t count, tslt_tolerance tolerance),
            (distances, references, count, tolerance))

TSLT_INLINE void subtract_body(double *restrict firsts, const double *restrict seconds,
                               size_t count) {
    for (size_t i = 0; i < count; i++)
        firsts[i] = DISTANCE(firsts[i], seconds[i]);
}
TSLT_VOID_KERNEL(subtract, (double *firsts, const double *seconds, size_t count),
                 (firsts, seconds, count))

/* A long double holds every 64-bit integer and every double. */
static long double exact_part(tslt_dtype dtype, const uint8_t *elements, const double *doubles,
                              size_t i, size_t part) {
    if (tslt_dtype_part_count(dtype) == 2)
        return doubles[2 * i + part];
    if (part)
        return 0;
    if (dtype == TSLT_INT64)
        return (int64_t)tslt_load_u64(elements + 8 * i);
    return dtype == TSLT_UINT64 ? (long double)tslt_load_u64(elements + 8 * i) : doubles[i];
}

static void subtract_exactly(const tslt_dtype dtypes[2], const uint8_t *const elements[2],
                             double *firsts, double *seconds, size_t count) {
    bool is_complex = tslt_dtype_part_count(dtypes[0]) + tslt_dtype_part_count(dtypes[1]) > 2;
    for (size_t i = 0; i < count; i++) {
        double distance = 0, size = 0;
        for (size_t part = 0; part <= is_complex; part++) {
            long double a = exact_part(dtypes[0], elements[0], firsts, i, part);
            long double b = exact_part(dtypes[1], elements[1], seconds, i, part);
            distance = part ? hypot(distance, (double)DISTANCE(a, b)) : (double)DISTANCE(a, b);
            size = part ? hypot(size, (double)b) : (double)b;
        }
        firsts[i] = distance;
        seconds[i] = size;
    }
}

static bool is_plain_double(tslt_dtype dtype) {
    return tslt_dtype_bits(dtype) < 64 || dtype == TSLT_FLOAT64;
}

tslt_mismatch tslt_elements_compare(const tslt_dtype dtypes[2], const uint8_t *const elements[2],
                                    size_t count, tslt_tolerance tolerance) {
    tslt_mismatch total = {0};
    double errors[2 * TSLT_BLOCK], references[2 * TSLT_BLOCK];
    for (size_t at = 0; at < count; at += TSLT_BLOCK) {
        size_t size = tslt_min(TSLT_BLOCK, count - at);
        const uint8_t *blocks[2] = {elements[0] + tslt_dtype_size(dtypes[0], at),
                                    elements[1] + tslt_dtype_size(dtypes[1], at)};
        if (dtypes[0] == dtypes[1] &&
            memcmp(blocks[0], blocks[1], tslt_dtype_size(dtypes[0], size)) == 0)
            continue;
        tslt_to_doubles(dtypes[0], blocks[0], size, errors);
        tslt_to_doubles(dtypes[1], blocks[1], size, references);
        if (is_plain_double(dtypes[0]) && is_plain_double(dtypes[1]))
            subtract(errors, references, size);
        else
            subtract_exactly(dtypes, blocks, errors, references, size);
        tslt_mismatch part = judge(errors, references, size, tolerance);
        part.at = at;
        if (tslt_mismatch_add(&total, part))
            while (errors[total.at - at] != part.max_abs)
                total.at++;
    }
    return total;
}
