#include "formats/parquet/integers.h"

/* A load at any bit of a byte gives at least so many. */
#define WORD_BITS 56

static bool take_varint(const uint8_t **at, const uint8_t *end, uint64_t *out) {
    *out = 0;
    for (unsigned shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *out |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_signed(const uint8_t **at, const uint8_t *end, uint64_t *out) {
    bool is_whole = take_varint(at, end, out);
    *out = *out >> 1 ^ -(*out & 1);
    return is_whole;
}

/* The bits from `bit` on, with zeros past the end. */
static inline uint64_t word_at(const uint8_t *bytes, const uint8_t *end, uint64_t bit) {
    const uint8_t *first = bytes + bit / 8;
    uint64_t word = 0;
    if (__builtin_expect(end - first >= 8, 1))
        word = tslt_load_u64(first);
    else
        tslt_copy(&word, first, (size_t)(end - first));
    return word >> bit % 8;
}

static inline uint64_t low_bits(uint64_t word, unsigned count) {
    return word & (((uint64_t)1 << count) - 1);
}

/* ---- Runs */

tslt_rle tslt_rle_start(tslt_string bytes, unsigned width) {
    const uint8_t *start = (const uint8_t *)bytes.data;
    tslt_rle rle = {.at = start, .end = start + bytes.size, .width = width};
    for (; width && (rle.per_word + 1) * width <= WORD_BITS; rle.per_word++)
        rle.ones |= (uint64_t)1 << rle.per_word * width;
    return rle;
}

static bool begin_run(tslt_rle *rle) {
    uint64_t header;
    if (!take_varint(&rle->at, rle->end, &header) || header > UINT32_MAX)
        return false;
    uint64_t room = (uint64_t)(rle->end - rle->at), count = header >> 1;
    rle->packed = NULL;
    rle->value = 0;
    rle->bit = 0;
    if (header & 1) {
        /* Some writers do not pad the last group. */
        rle->left = count * rle->width > room ? room * 8 / rle->width : count * 8;
        rle->packed = rle->width ? rle->at : NULL;
        rle->at += tslt_min(count * rle->width, room);
        return true;
    }
    size_t size = (rle->width + 7) / 8;
    if (size > room)
        return false;
    for (size_t i = 0; i < size; i++)
        rle->value |= (uint32_t)*rle->at++ << 8 * i;
    rle->left = count;
    return true;
}

static inline bool have_run(tslt_rle *rle) {
    while (!rle->left)
        if (!begin_run(rle)) {
            rle->at = rle->end;
            return false;
        }
    return true;
}

static void unpack(tslt_rle *rle, size_t count, uint32_t *restrict out) {
    const uint8_t *packed = rle->packed, *end = rle->end;
    unsigned width = rle->width;
    uint64_t bit = rle->bit;
    rle->bit += count * width;
    if (rle->bit / 8 + 8 <= (uint64_t)(end - packed))
        for (size_t i = 0; i < count; i++, bit += width)
            out[i] = (uint32_t)low_bits(tslt_load_u64(packed + bit / 8) >> bit % 8, width);
    else
        for (size_t i = 0; i < count; i++, bit += width)
            out[i] = (uint32_t)low_bits(word_at(packed, end, bit), width);
}

bool tslt_rle_read(tslt_rle *rle, size_t count, uint32_t *out) {
    for (size_t part; count; count -= part, out += part) {
        if (!have_run(rle))
            return false;
        part = tslt_min(count, rle->left);
        rle->left -= part;
        if (rle->packed)
            unpack(rle, part, out);
        for (size_t i = 0; !rle->packed && i < part; i++)
            out[i] = rle->value;
    }
    return true;
}

bool tslt_rle_next(tslt_rle *rle, uint32_t *out) {
    if (!have_run(rle))
        return false;
    *out = rle->packed ? (uint32_t)low_bits(word_at(rle->packed, rle->end, rle->bit), rle->width)
                       : rle->value;
    rle->bit += rle->width;
    rle->left--;
    return true;
}

/* How many values come before the first that has a bit in `odd`. */
static inline unsigned count_even(uint64_t odd, unsigned width) {
    unsigned bits = (unsigned)__builtin_ctzll(odd);
    /* Most levels have one bit or two, which spares a division. */
    return width <= 2 ? bits >> (width - 1) : bits / width;
}

/* Compares a word of packed values at a time with `value` repeated. */
static uint64_t count_like_packed(const tslt_rle *rle, uint32_t value, uint64_t most) {
    unsigned width = rle->width, step = rle->per_word;
    uint64_t pattern = value * rle->ones;
    for (uint64_t like = 0; like < most; like += step) {
        uint64_t word = word_at(rle->packed, rle->end, rle->bit + like * width);
        uint64_t odd = low_bits(word ^ pattern, step * width);
        if (odd)
            return tslt_min(like + count_even(odd, width), most);
    }
    return most;
}

uint64_t tslt_rle_take_like(tslt_rle *rle, uint32_t value, uint64_t most) {
    uint64_t taken = 0;
    while (taken < most && have_run(rle)) {
        uint64_t part = tslt_min(most - taken, rle->left);
        uint64_t like = rle->packed           ? count_like_packed(rle, value, part)
                        : rle->value == value ? part
                                              : 0;
        rle->left -= like;
        rle->bit += like * rle->width;
        taken += like;
        if (like < part)
            break;
    }
    return taken;
}

/* It goes on for a word past the period, so that one load serves at any phase. */
void tslt_rle_cycle_set(tslt_rle_cycle *cycle, unsigned width, const uint8_t *values,
                        unsigned period) {
    *cycle = (tslt_rle_cycle){.period = period};
    for (unsigned i = 0, bit = 0; bit < period * width + WORD_BITS; i++, bit += width) {
        uint8_t *place = cycle->packed + bit / 8;
        tslt_store_u16(place, (uint16_t)(tslt_load_u16(place) | values[i % period] << bit % 8));
    }
}

uint64_t tslt_rle_take_cycle(tslt_rle *rle, const tslt_rle_cycle *cycle, unsigned phase,
                             uint64_t most) {
    unsigned width = rle->width;
    uint64_t taken = 0;
    while (taken < most && have_run(rle) && !(rle->value >> width)) {
        unsigned count = (unsigned)tslt_min(tslt_min(most - taken, rle->left), rle->per_word);
        uint64_t word =
            rle->packed ? word_at(rle->packed, rle->end, rle->bit) : rle->value * rle->ones;
        uint64_t wanted = tslt_load_u64(cycle->packed + phase * width / 8) >> phase * width % 8;
        uint64_t odd = low_bits(word ^ wanted, count * width);
        if (odd)
            count = count_even(odd, width);
        rle->left -= count;
        rle->bit += (uint64_t)count * width;
        taken += count;
        if (odd)
            break;
        phase = (phase + count) % cycle->period;
    }
    return taken;
}

/* ---- Deltas */

bool tslt_delta_start(tslt_delta *delta, tslt_string bytes) {
    const uint8_t *at = (const uint8_t *)bytes.data, *end = at + bytes.size;
    uint64_t block_size;
    *delta = (tslt_delta){.at = end, .end = end};
    /* A page of nulls may have no stream at all. */
    if (!bytes.size)
        return true;
    if (!take_varint(&at, end, &block_size) || !take_varint(&at, end, &delta->miniblock_count) ||
        !take_varint(&at, end, &delta->left) || !take_signed(&at, end, &delta->value) ||
        !delta->miniblock_count || block_size > INT32_MAX)
        return false;
    delta->at = at;
    delta->index = delta->miniblock_size = block_size / delta->miniblock_count;
    return delta->miniblock_size && delta->miniblock_size % 8 == 0;
}

static bool begin_miniblock(tslt_delta *delta) {
    if (!delta->widths_left) {
        if (!take_signed(&delta->at, delta->end, &delta->least) ||
            delta->miniblock_count > (uint64_t)(delta->end - delta->at))
            return false;
        delta->widths = delta->at;
        delta->widths_left = delta->miniblock_count;
        delta->at += delta->miniblock_count;
    }
    delta->widths_left--;
    delta->width = *delta->widths++;
    uint64_t room = (uint64_t)(delta->end - delta->at);
    if (delta->width > 64 || tslt_min(delta->left, delta->miniblock_size) * delta->width > room * 8)
        return false;
    delta->packed = delta->at;
    delta->at += tslt_min(delta->miniblock_size / 8 * delta->width, room);
    delta->index = 0;
    return true;
}

/* Of the miniblock in hand. */
static void add_deltas(tslt_delta *delta, size_t count, uint64_t *restrict out) {
    const uint8_t *packed = delta->packed, *end = delta->end;
    unsigned width = delta->width, low = width > WORD_BITS ? 32 : width;
    uint64_t bit = delta->index * width, value = delta->value, least = delta->least;
    for (size_t i = 0; i < count; i++, bit += width) {
        value += least + low_bits(word_at(packed, end, bit), low);
        if (low < width)
            value += low_bits(word_at(packed, end, bit + low), width - low) << low;
        out[i] = value;
    }
    delta->index += count;
    delta->value = value;
}

bool tslt_delta_read(tslt_delta *delta, size_t count, uint64_t *out) {
    if (count > delta->left)
        return false;
    for (size_t part; count; count -= part, out += part, delta->left -= part) {
        if (!delta->has_begun) {
            delta->has_begun = true;
            *out = delta->value;
            part = 1;
            continue;
        }
        if (delta->index == delta->miniblock_size && !begin_miniblock(delta))
            return false;
        part = tslt_min(count, delta->miniblock_size - delta->index);
        add_deltas(delta, part, out);
    }
    return true;
}

bool tslt_delta_rest(tslt_delta delta, tslt_string *out) {
    for (delta.left -= delta.left > 0; delta.left;
         delta.left -= tslt_min(delta.left, delta.miniblock_size))
        if (!begin_miniblock(&delta))
            return false;
    *out = (tslt_string){(const char *)delta.at, (size_t)(delta.end - delta.at)};
    return true;
}
