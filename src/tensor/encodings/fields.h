/* The fields of a block: float16 scales, and runs of small codes. */
#ifndef TSLT_TENSOR_ENCODINGS_FIELDS_H
#define TSLT_TENSOR_ENCODINGS_FIELDS_H

#include "base/bytes.h"
#include "base/cpu.h"

#include <stddef.h>

#define TSLT_LOW_BITS UINT64_C(0x0101010101010101)

/* A float at any address. */
typedef float tslt_loose_float __attribute__((aligned(1), may_alias));

/* The compiler makes better vector code of a short loop that it has not unrolled. */
#define TSLT_ROLLED _Pragma("GCC unroll 1")
/* Inside a vector loop, another loop must be unrolled. With sanitizers, that would take minutes to
 * compile. */
#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TSLT_UNROLLED
#endif
#endif
#ifndef TSLT_UNROLLED
#define TSLT_UNROLLED _Pragma("GCC unroll 32")
#endif

TSLT_INLINE uint32_t tslt_float_bits(float value) {
    return tslt_load_u32(&value);
}

TSLT_INLINE float tslt_bits_float(uint32_t bits) {
    return tslt_load_f32(&bits);
}

/* Adding this to a small float leaves it rounded, as an integer in the low bits. */
#define TSLT_ROUNDER 0x1.8p23f

TSLT_INLINE int32_t tslt_rounded_bits(float value, int lowest, int highest) {
    int32_t zero = (int32_t)tslt_float_bits(TSLT_ROUNDER);
    int32_t bits = (int32_t)tslt_float_bits(value + TSLT_ROUNDER);
    bits = bits > zero + lowest ? bits : zero + lowest;
    return bits < zero + highest ? bits : zero + highest;
}

/* The nearest integer in the range. */
TSLT_INLINE float tslt_rounded(float value, int lowest, int highest) {
    return tslt_bits_float((uint32_t)tslt_rounded_bits(value, lowest, highest)) - TSLT_ROUNDER;
}

TSLT_INLINE float tslt_half_value(uint32_t half) {
    int32_t magnitude = (int32_t)(half & 0x7FFF);
    uint32_t normal = ((uint32_t)magnitude << 13) + ((magnitude < 0x7C00 ? 112u : 224u) << 23);
    uint32_t bits = magnitude < 0x400 ? tslt_float_bits((float)magnitude * 0x1p-24f) : normal;
    return tslt_bits_float(bits | (half & 0x8000) << 16);
}

TSLT_INLINE float tslt_load_half(const uint8_t *field) {
    return tslt_half_value(tslt_load_u16(field));
}

/* Rounds to nearest even. What is too large becomes infinite. */
TSLT_INLINE uint16_t tslt_half_of(float value) {
    uint32_t bits = tslt_float_bits(value), magnitude = bits & 0x7FFFFFFF;
    uint32_t normal = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    /* The last place of 0.5 is that of a subnormal float16, so the sum is rounded there. */
    uint32_t subnormal = tslt_float_bits(tslt_bits_float(magnitude) + 0.5f) - 0x3F000000;
    uint32_t half = magnitude < 113u << 23 ? subnormal : normal < 0x7C00 ? normal : 0x7C00;
    return (uint16_t)(half | (bits >> 16 & 0x8000));
}

/* A field of `bits`-bit codes comes in groups of `width` bytes. A group holds `width` codes in the
 * lowest bits of its bytes, the next `width` above those, and so on; with a width of 1 that is an
 * ordinary bit stream. */
TSLT_INLINE int tslt_code(const uint8_t *field, unsigned bits, size_t width, size_t index) {
    size_t layers = 8 / bits;
    uint8_t byte = field[index / (width * layers) * width + index % width];
    return byte >> index / width % layers * bits & ((1 << bits) - 1);
}

/* Adds `count` codes of such a field, each shifted left by `raise`, to `levels`. */
TSLT_INLINE void tslt_add_codes(int8_t *restrict levels, const uint8_t *restrict field,
                                unsigned bits, size_t width, size_t count, unsigned raise) {
    TSLT_UNROLLED
    for (size_t first = 0; first < count; first += width) {
        const uint8_t *bytes = field + first / (width * 8 / bits) * width;
        unsigned shift = first / width % (8 / bits) * bits;
        TSLT_ROLLED
        for (size_t i = 0; i < width; i++)
            levels[first + i] += (int8_t)((bytes[i] >> shift & ((1u << bits) - 1)) << raise);
    }
}

/* Makes such a field of `count` codes, each shifted right by `drop` and cut to `bits`. */
TSLT_INLINE void tslt_pack_codes(uint8_t *restrict field, unsigned bits, size_t width,
                                 const uint8_t *restrict codes, size_t count, unsigned drop) {
    size_t layers = 8 / bits;
    for (size_t group = 0; group < count / (width * layers); group++) {
        TSLT_ROLLED
        for (size_t i = 0; i < width; i++) {
            uint8_t byte = 0;
            TSLT_UNROLLED
            for (size_t layer = 0; layer < layers; layer++)
                byte |= (uint8_t)((codes[(group * layers + layer) * width + i] >> drop &
                                   ((1u << bits) - 1))
                                  << layer * bits);
            field[group * width + i] = byte;
        }
    }
}

/* The bits of a byte, one in each byte of a word. */
TSLT_INLINE uint64_t tslt_spread_bits(unsigned byte) {
    uint64_t own_bits = byte * TSLT_LOW_BITS & UINT64_C(0x8040201008040201);
    return (own_bits + 0x7F * TSLT_LOW_BITS) >> 7 & TSLT_LOW_BITS;
}

/* Sets `count` values to step * level - offset. The levels are int8. */
TSLT_INLINE void tslt_scale_levels(const void *restrict levels, size_t count, float step,
                                   float offset, tslt_loose_float *restrict out) {
    TSLT_ROLLED
    for (size_t i = 0; i < count; i++)
        out[i] = step * (float)((const int8_t *)levels)[i] - offset;
}

/* The same where each of the steps, and of the offsets if there are any, serves `size` levels. */
TSLT_INLINE void tslt_scale_groups(const void *restrict levels, size_t count, size_t size,
                                   const float *steps, const float *offsets,
                                   tslt_loose_float *restrict out) {
    typedef int32_t integers __attribute__((vector_size(32)));
    typedef float floats __attribute__((vector_size(32)));
    TSLT_ROLLED
    for (size_t first = 0; first < count; first += size) {
        float step = steps[first / size], offset = offsets ? offsets[first / size] : 0;
        if (!TSLT_X86) {
            tslt_scale_levels((const int8_t *)levels + first, size, step, offset, out + first);
            continue;
        }
        /* A loop over so few bytes would get only the narrowest of x86's vectors. */
        TSLT_UNROLLED
        for (size_t i = 0; i < size; i += 8) {
            const int8_t *at = (const int8_t *)levels + first + i;
            integers wide = {at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]};
            floats values = __builtin_convertvector(wide, floats) * step - offset;
            memcpy(out + first + i, &values, sizeof values);
        }
    }
}

/* Defines `decode_NAME`, which runs `NAME_values(block, out)` on each block as compiled for this
 * CPU. */
#define TSLT_DECODER(name, elements, bytes)                                                        \
    TSLT_INLINE void decode_##name##_body(const uint8_t *restrict blocks, size_t count,            \
                                          tslt_loose_float *restrict out) {                        \
        for (size_t i = 0; i < count; i++)                                                         \
            name##_values(blocks + i * (bytes), out + i * (elements));                             \
    }                                                                                              \
    TSLT_VOID_KERNEL(decode_##name, (const void *blocks, size_t count, void *out),                 \
                     (blocks, count, out))

/* Defines the decoder and `tslt_encoding_NAME`, with any further members. */
#define TSLT_ENCODING(id, elements, bytes, ...)                                                    \
    TSLT_DECODER(id, elements, bytes)                                                              \
    const tslt_encoding tslt_encoding_##id = {.name = #id,                                         \
                                              .block_elements = elements,                          \
                                              .block_bytes = bytes,                                \
                                              .decode = decode_##id,                               \
                                              __VA_ARGS__};

/* Defines `tslt_encode_NAME`, which runs `NAME_body` as compiled for this CPU. */
#define TSLT_ENCODER(name)                                                                         \
    TSLT_VOID_KERNEL(name, (const float *values, size_t count, void *blocks),                      \
                     (values, count, blocks))                                                      \
    void tslt_encode_##name(const float *values, size_t count, void *blocks) {                     \
        name(values, count, blocks);                                                               \
    }

/* The head of the function that decodes one block. */
#define TSLT_VALUES(name)                                                                          \
    TSLT_INLINE void name##_values(const uint8_t *restrict block, tslt_loose_float *restrict out)

#endif
