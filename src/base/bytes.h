/* Checked arithmetic, and loads and stores at any alignment. */
#ifndef TSLT_BASE_BYTES_H
#define TSLT_BASE_BYTES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || SIZE_MAX < UINT64_MAX
#error "tenslate needs a 64-bit little-endian machine"
#endif

/* False on overflow, for any integer types. */
#define tslt_add(a, b, out) (!__builtin_add_overflow(a, b, out))
#define tslt_multiply(a, b, out) (!__builtin_mul_overflow(a, b, out))

static inline bool tslt_range_fits(uint64_t offset, uint64_t size, uint64_t limit) {
    return offset <= limit && size <= limit - offset;
}

static inline uint64_t tslt_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t tslt_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t tslt_divide_up(uint64_t value, uint64_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline uint64_t tslt_round_up(uint64_t value, uint64_t multiple) {
    return tslt_divide_up(value, multiple) * multiple;
}

/* The index of the first of `count` rising values that is above `limit`, or else `count`. The
 * values lie `stride` bytes apart. */
static inline size_t tslt_first_above(const uint64_t *values, size_t stride, size_t count,
                                      uint64_t limit) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (values[middle * (stride / sizeof *values)] > limit)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* memcpy that allows NULL with a size of zero. */
static inline void tslt_copy(void *to, const void *from, size_t size) {
    if (size)
        memcpy(to, from, size);
}

#define TSLT_DEFINE_ACCESS(name, type)                                                             \
    static inline type tslt_load_##name(const void *from) {                                        \
        type value;                                                                                \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    static inline void tslt_store_##name(void *to, type value) {                                   \
        memcpy(to, &value, sizeof value);                                                          \
    }

TSLT_DEFINE_ACCESS(u16, uint16_t)
TSLT_DEFINE_ACCESS(u32, uint32_t)
TSLT_DEFINE_ACCESS(u64, uint64_t)
TSLT_DEFINE_ACCESS(f32, float)
TSLT_DEFINE_ACCESS(f64, double)

#endif
