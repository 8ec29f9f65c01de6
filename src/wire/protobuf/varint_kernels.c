/* A block's high bits, gathered in one word, say where all its varints end. So no branch depends on
 * a value's length, and no value waits for the one before. */
#include "wire/protobuf/varint_kernels.h"

#include "wire/protobuf/wire.h"

#if TSLT_X86
#include <immintrin.h>
#endif

#define BLOCK 64
/* A varint that starts in a block is loaded as ten bytes. */
#define BLOCK_REACH (BLOCK + TSLT_PB_MAX_VARINT)
#define BATCH 1024

/* A bit for each byte that ends a varint. */
TSLT_INLINE uint64_t ends_in_block(const uint8_t *at) {
    uint64_t high_bits = 0;
#if TSLT_X86
    for (int i = 0; i < BLOCK; i += 16)
        high_bits |= (uint64_t)_mm_movemask_epi8(_mm_loadu_si128((const __m128i *)(at + i))) << i;
#else
    for (int i = 0; i < BLOCK; i += 8)
        high_bits |= (tslt_load_u64(at + i) & 0x8080808080808080) * 0x0002040810204081 >> 56 << i;
#endif
    return ~high_bits;
}

TSLT_INLINE bool has_ten_ones(uint64_t bits) {
    bits &= bits >> 1;
    bits &= bits >> 2;
    bits &= bits >> 4;
    return bits & bits >> 2;
}

TSLT_INLINE size_t tally_body(const uint8_t *data, size_t size, unsigned *open) {
    size_t count = 0, i = 0;
    unsigned length = *open;
    bool too_long = length >= TSLT_PB_MAX_VARINT;
    for (; size - i >= BLOCK; i += BLOCK) {
        uint64_t ends = ends_in_block(data + i);
        count += (size_t)__builtin_popcountll(ends);
        length += (unsigned)__builtin_ctzll(ends | (uint64_t)1 << 63);
        too_long |= has_ten_ones(~ends) | (length >= TSLT_PB_MAX_VARINT);
        length = (unsigned)__builtin_clzll(ends | 1);
    }
    for (; i < size; i++) {
        count += data[i] < 0x80;
        length = data[i] < 0x80 ? 0 : length + 1;
        too_long |= length >= TSLT_PB_MAX_VARINT;
    }
    *open = too_long ? TSLT_PB_MAX_VARINT : length;
    return count;
}

TSLT_KERNEL(size_t, tally, (const uint8_t *data, size_t size, unsigned *open), (data, size, open))

size_t tslt_varints_tally(const uint8_t *data, size_t size, unsigned *open) {
    return tally(data, size, open);
}

const uint8_t *tslt_varints_skip(const uint8_t *at, const uint8_t *end, size_t count) {
    /* No more varints end in a stretch than it has bytes, so this never goes too far. */
    while (count && at < end) {
        size_t stretch = tslt_min(count, (size_t)(end - at));
        count -= tally(at, stretch, &(unsigned){0});
        at += stretch;
    }
    return at;
}

/* By a varint's length less one: the payload bits of its first eight bytes, and of the rest. */
#define SEVENS UINT64_C(0x7F7F7F7F7F7F7F7F)
static const uint64_t low_masks[BLOCK] = {SEVENS >> 56, SEVENS >> 48, SEVENS >> 40, SEVENS >> 32,
                                          SEVENS >> 24, SEVENS >> 16, SEVENS >> 8,  SEVENS,
                                          SEVENS,       SEVENS};
static const uint64_t high_masks[BLOCK] = {[8] = 0x7F, [9] = 0x017F};

/* Closes up the gaps between the groups of seven bits that `mask` selects. */
typedef uint64_t (*squeezer)(uint64_t bytes, uint64_t mask);

TSLT_INLINE uint64_t squeeze_by_shifts(uint64_t bytes, uint64_t mask) {
    bytes &= mask;
    bytes = (bytes & 0x007F007F007F007F) | (bytes & 0x7F007F007F007F00) >> 1;
    bytes = (bytes & 0x00003FFF00003FFF) | (bytes & 0x3FFF00003FFF0000) >> 2;
    return (bytes & 0x000000000FFFFFFF) | (bytes & 0x0FFFFFFF00000000) >> 4;
}

/* Decodes whole blocks while there is room for all that one may hold. */
TSLT_INLINE size_t unpack_blocks(tslt_varint_cursor *cursor, int64_t *restrict out, size_t room,
                                 bool needs_high_bits, squeezer squeeze) {
    const uint8_t *restrict at = cursor->at;
    size_t count = 0;
    while (room - count >= BLOCK && cursor->end - at >= BLOCK_REACH) {
        uint64_t ends = ends_in_block(at), start = 0;
        if (ends == UINT64_MAX) {
            for (size_t i = 0; i < BLOCK; i++)
                out[count + i] = at[i];
            count += BLOCK;
            at += BLOCK;
            continue;
        }
        if (!ends)
            break;
        const uint8_t *next = at + BLOCK - __builtin_clzll(ends);
        for (; ends; ends &= ends - 1) {
            uint64_t last = (uint64_t)__builtin_ctzll(ends);
            uint64_t value = squeeze(tslt_load_u64(at + start), low_masks[last - start]);
            if (needs_high_bits)
                value |= squeeze(tslt_load_u16(at + start + 8), high_masks[last - start]) << 56;
            out[count++] = (int64_t)value;
            start = last + 1;
        }
        at = next;
    }
    cursor->at = at;
    return count;
}

static size_t unpack_singly(tslt_varint_cursor *cursor, int64_t *out, size_t room) {
    size_t count = 0;
    uint64_t value;
    for (const uint8_t *next;
         count < room && (next = tslt_pb_read_varint(cursor->at, cursor->end, &value));
         cursor->at = next)
        out[count++] = (int64_t)value;
    return count;
}

/* Takes 32 bits at a time where that is enough, which doubles the lanes of a vector. */
TSLT_INLINE bool all_in_range(const int64_t *values, size_t count,
                              const tslt_varint_target *target) {
    if (target->is_int32) {
        int32_t least = INT32_MAX, most = INT32_MIN;
        for (size_t i = 0; i < count; i++) {
            least = (int32_t)values[i] < least ? (int32_t)values[i] : least;
            most = (int32_t)values[i] > most ? (int32_t)values[i] : most;
        }
        return least >= target->least && most <= target->most;
    }
    int64_t strays = 0;
    for (size_t i = 0; i < count; i++)
        strays |= (values[i] < target->least) | (values[i] > target->most);
    return !strays;
}

/* Returns how many values come before the first that is out of range. */
TSLT_INLINE size_t check_range(tslt_varint_cursor *cursor, const int64_t *values, size_t count,
                               const tslt_varint_target *target) {
    bool allows_all = target->is_int32 ? target->least <= INT32_MIN && target->most >= INT32_MAX
                                       : target->least == INT64_MIN && target->most == INT64_MAX;
    if (!count || allows_all || all_in_range(values, count, target))
        return count;
    size_t good = 0;
    while (good + 1 < count && all_in_range(values + good, 1, target))
        good++;
    cursor->has_stray = true;
    cursor->stray = target->is_int32 ? (int32_t)values[good] : values[good];
    return good;
}

TSLT_INLINE void narrow(const int64_t *restrict values, size_t count,
                        const tslt_varint_target *target, uint8_t *restrict out) {
    if (target->width == 1)
        for (size_t i = 0; i < count; i++)
            out[i] = (uint8_t)values[i];
    else if (target->width == 2)
        for (size_t i = 0; i < count; i++)
            tslt_store_u16(out + 2 * i, (uint16_t)values[i]);
    else if (target->width == 4)
        for (size_t i = 0; i < count; i++)
            tslt_store_u32(out + 4 * i, (uint32_t)values[i]);
    else if (target->is_int32)
        for (size_t i = 0; i < count; i++)
            tslt_store_u64(out + 8 * i, (uint64_t)(int64_t)(int32_t)values[i]);
    else
        for (size_t i = 0; i < count; i++)
            tslt_store_u64(out + 8 * i, (uint64_t)values[i]);
}

TSLT_INLINE size_t decode_with(tslt_varint_cursor *cursor, const tslt_varint_target *target,
                               uint8_t *out, size_t count, squeezer squeeze) {
    int64_t values[BATCH];
    size_t done = 0;
    for (size_t got = 1; got && done < count && !cursor->has_stray; done += got) {
        size_t room = tslt_min(count - done, BATCH);
        got = target->is_int32 ? unpack_blocks(cursor, values, room, false, squeeze)
                               : unpack_blocks(cursor, values, room, true, squeeze);
        got = check_range(cursor, values, got ? got : unpack_singly(cursor, values, room), target);
        narrow(values, got, target, out + done * target->width);
    }
    return done;
}

#if TSLT_X86
TSLT_AVX2 static inline uint64_t squeeze_by_pext(uint64_t bytes, uint64_t mask) {
    return _pext_u64(bytes, mask);
}

TSLT_AVX2 static size_t decode_avx2(tslt_varint_cursor *cursor, const tslt_varint_target *target,
                                    void *out, size_t count) {
    return decode_with(cursor, target, out, count, squeeze_by_pext);
}
#endif

size_t tslt_varints_decode(tslt_varint_cursor *cursor, const tslt_varint_target *target, void *out,
                           size_t count) {
#if TSLT_X86
    if (tslt_cpu_level() >= TSLT_CPU_AVX2)
        return decode_avx2(cursor, target, out, count);
#endif
    return decode_with(cursor, target, out, count, squeeze_by_shifts);
}
