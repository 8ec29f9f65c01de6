#include "tensor/sparse/sort.h"

#include <stdlib.h>

#define MAX_DIGIT_BITS 11
#define TOP_DIGIT_BITS 13
/* Up to here, items with one top digit are ordered faster by comparing than by more passes. */
#define LARGEST_GROUP 32
#define LANES 64
#define BUCKET_BITS 14 /* a bucket should hold fewer than 2^14 items */

/* A record is the key without the bucket's bits, in 4 or 8 bytes, and then the payload. */
typedef struct sorting {
    tslt_sort_plan plan;
    unsigned low_bits; /* of the key, below the bucket's */
    size_t buckets;
    size_t key_width, record_width;
    uint64_t *cursors; /* for each thread's part and each bucket */
    uint64_t *starts;  /* of each bucket, then the end */
    uint8_t *records;
    bool counted;
    tslt_scratch *scratch; /* for each worker */
} sorting;

#define WITH_RECORD(work, call)                                                                    \
    if ((work)->key_width == 4) {                                                                  \
        const size_t KEY_WIDTH = 4;                                                                \
        TSLT_WITH_WIDTH((work)->plan.payload_width, call)                                          \
    } else {                                                                                       \
        const size_t KEY_WIDTH = 8;                                                                \
        TSLT_WITH_WIDTH((work)->plan.payload_width, call)                                          \
    }

/* With one bucket the mask is 0, so that 64 low bits need no case of their own. */
TSLT_INLINE size_t bucket_of(uint64_t key, unsigned low_bits, size_t mask) {
    return key >> (low_bits & 63) & mask;
}

TSLT_INLINE void count_block_body(const sorting *work, const uint64_t *keys, size_t count,
                                  uint64_t *restrict counts) {
    unsigned low_bits = work->low_bits;
    size_t mask = work->buckets - 1;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        counts[bucket_of(keys[i], low_bits, mask)]++;
}

TSLT_VOID_KERNEL(count_block,
                 (const sorting *work, const uint64_t *keys, size_t count, uint64_t *counts),
                 (work, keys, count, counts))

TSLT_INLINE void scatter_as(const sorting *work, size_t key_width, size_t width,
                            const uint64_t *keys, const uint8_t *payloads, size_t count,
                            uint64_t *cursors) {
    unsigned low_bits = work->low_bits;
    size_t mask = work->buckets - 1;
    uint8_t *records = work->records;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = keys[i];
        uint8_t *record = records + cursors[bucket_of(key, low_bits, mask)]++ * (key_width + width);
        /* The processor cannot follow this many streams by itself. */
        __builtin_prefetch(record + 64, 1);
        tslt_store_unsigned(record, key_width, key);
        memcpy(record + key_width, payloads + i * width, width);
    }
}

TSLT_INLINE void scatter_block_body(const sorting *work, const uint64_t *keys, uint64_t first,
                                    size_t count, uint64_t *cursors) {
    const uint8_t *payloads =
        (const uint8_t *)work->plan.payloads + first * work->plan.payload_width;
    WITH_RECORD(work, scatter_as(work, KEY_WIDTH, WIDTH, keys, payloads, count, cursors))
}

TSLT_VOID_KERNEL(scatter_block,
                 (const sorting *work, const uint64_t *keys, uint64_t first, size_t count,
                  uint64_t *cursors),
                 (work, keys, first, count, cursors))

/* The first round counts the part's keys, and the second moves them. */
static tslt_status partition_part(void *user, size_t part, size_t worker, tslt_error *error) {
    (void)worker;
    const sorting *work = user;
    const tslt_sort_plan *plan = &work->plan;
    uint64_t keys[TSLT_BLOCK], *cursors = work->cursors + part * work->buckets;
    uint64_t first = tslt_part_start(plan->count, plan->threads, part);
    uint64_t end = tslt_part_start(plan->count, plan->threads, part + 1);
    /* Each faults in its share of the pages now, since in the second round all write everywhere. */
    for (uint64_t at = first; !work->counted && at < end; at += TSLT_PAGE / work->record_width)
        work->records[at * work->record_width] = 0;
    for (uint64_t at = first; at < end; at += TSLT_BLOCK) {
        size_t count = tslt_min(TSLT_BLOCK, end - at);
        if ((at - first) % (16 * TSLT_TASK_ENTRIES) == 0)
            TSLT_TRY(tslt_progress(at, plan->count, error));
        plan->load_keys(plan->user, at, count, work->counted ? 0 : work->low_bits, keys);
        if (work->counted)
            scatter_block(work, keys, at, count, cursors);
        else
            count_block(work, keys, count, cursors);
    }
    return TSLT_OK;
}

static tslt_status partition(sorting *work, tslt_error *error) {
    size_t parts = work->plan.threads;
    void *records;
    TSLT_TRY(tslt_array_allocate(&records, work->plan.count + 1024, work->record_width, error));
    work->records = records;
    if (work->buckets == 1 && parts == 1)
        work->cursors[0] = work->plan.count;
    else
        TSLT_TRY(tslt_parallel_for(parts, parts, partition_part, work, error));
    uint64_t total = 0;
    for (size_t bucket = 0; bucket < work->buckets; bucket++) {
        for (size_t part = 0; part < parts; part++) {
            uint64_t *cursor = &work->cursors[part * work->buckets + bucket];
            total += *cursor;
            *cursor = total - *cursor;
        }
        work->starts[bucket + 1] = total;
        if (total - work->starts[bucket] > UINT32_MAX)
            return tslt_fail_limit(error, "over 2^32 entries lie too close together to sort");
    }
    work->counted = true;
    return tslt_parallel_for(parts, parts, partition_part, work, error);
}

/* Turns counts into starts. False if one digit has them all, so that nothing would move. */
TSLT_INLINE bool accumulate(uint32_t *counts, size_t digits, size_t count) {
    uint32_t total = 0;
    bool spread = true;
    for (size_t digit = 0; digit < digits; digit++) {
        uint32_t here = counts[digit];
        spread &= here != count;
        counts[digit] = total;
        total += here;
    }
    return spread;
}

TSLT_INLINE void count_digits(const uint8_t *records, size_t size, size_t key_width, size_t step,
                              unsigned shift, uint32_t mask, uint32_t *restrict counts) {
    memset(counts, 0, (mask + 1) * sizeof *counts);
#pragma GCC unroll 8
    for (size_t at = 0; at < size; at += step) {
        __builtin_prefetch(records + at + 1024);
        counts[tslt_load_unsigned(records + at, key_width) >> shift & mask]++;
    }
}

/* Moves the records by one digit. With `next`, it counts the digit above on the way. */
TSLT_INLINE void move_records(const uint8_t *from, size_t size, size_t key_width, size_t step,
                              unsigned shift, unsigned bits, uint32_t *restrict cursors,
                              uint32_t *restrict next, uint8_t *restrict to) {
    uint64_t mask = ((uint64_t)1 << bits) - 1;
    if (next)
        memset(next, 0, sizeof *next << bits);
#pragma GCC unroll 4
    for (size_t at = 0; at < size; at += step) {
        uint64_t digits = tslt_load_unsigned(from + at, key_width) >> shift;
        memcpy(to + cursors[digits & mask]++ * step, from + at, step);
        if (next)
            next[digits >> bits & mask]++;
    }
}

/* Finds how far each of LANES keys must move, if no neighbour beyond `reach` is on its wrong side.
 */
TSLT_INLINE void count_inversions(const uint32_t *keys, ptrdiff_t reach, int32_t *restrict moves) {
    int32_t sums[LANES] = {0};
    for (ptrdiff_t distance = 1; distance <= reach; distance++)
        for (ptrdiff_t i = 0; i < LANES; i++)
            sums[i] += (keys[i + distance] < keys[i]) - (keys[i - distance] > keys[i]);
    memcpy(moves, sums, sizeof sums);
}

/* Keys of 32 bits that are evenly spread need one pass, by their top digit, which leaves each near
 * its place. False, with nothing moved, if they are not. */
TSLT_INLINE bool sort_spread(const sorting *work, size_t width, uint8_t *spare, uint64_t high,
                             const tslt_bucket *bucket) {
    size_t count = bucket->count, step = 4 + width, size = count * step;
    uint8_t *records = work->records + bucket->first * step;
    unsigned bits = tslt_min(tslt_bit_length(count), TOP_DIGIT_BITS), shift = work->low_bits - bits;
    uint32_t cursors[1 << TOP_DIGIT_BITS], digits = 1u << bits, largest = 0;
    if (count > (size_t)digits * LARGEST_GROUP / 4)
        return false;
    count_digits(records, size, 4, step, shift, digits - 1, cursors);
    for (uint32_t digit = 0; digit < digits; digit++)
        largest = cursors[digit] > largest ? cursors[digit] : largest;
    if (largest > LARGEST_GROUP)
        return false;
    accumulate(cursors, digits, count);
    move_records(records, size, 4, step, shift, bits, cursors, NULL, spare);

    uint32_t *near = (uint32_t *)(spare + tslt_round_up(size, 4)) + LARGEST_GROUP;
    memset(near - LARGEST_GROUP, 0, LARGEST_GROUP * sizeof *near);
    memset(near + count, 0xFF, (LANES + LARGEST_GROUP) * sizeof *near);
    for (size_t i = 0; i < count; i++)
        near[i] = tslt_load_u32(spare + i * step);
    uint64_t *restrict keys = bucket->keys;
    uint8_t *restrict payloads = bucket->payloads;
    for (size_t first = 0; first < count; first += LANES) {
        int32_t moves[LANES];
        count_inversions(near + first, (ptrdiff_t)largest - 1, moves);
        for (size_t i = first, end = tslt_min(first + LANES, count); i < end; i++) {
            size_t place = i + (size_t)moves[i - first];
            keys[place] = high | near[i];
            memcpy(payloads + place * width, spare + i * step + 4, width);
        }
    }
    return true;
}

TSLT_INLINE void sort_as(const sorting *work, size_t key_width, size_t width, uint8_t *spare,
                         uint64_t high, const tslt_bucket *bucket) {
    size_t count = bucket->count, step = key_width + width, size = count * step;
    TSLT_INVARIANT(count);
    uint8_t *from = work->records + bucket->first * step, *to = spare;
    unsigned shift = work->plan.ordered_bits, unordered = work->low_bits - shift;
    unsigned passes = tslt_divide_up(unordered, tslt_min(tslt_bit_length(count), MAX_DIGIT_BITS));
    if (key_width == 4 && passes > 2 && sort_spread(work, width, spare, high, bucket))
        return;
    unsigned bits = passes ? tslt_divide_up(unordered, passes) : 0;
    uint32_t tables[2][1 << MAX_DIGIT_BITS], mask = (1u << bits) - 1;
    for (bool counted = false; passes--; shift += bits) {
        uint32_t *cursors = tables[passes & 1], *next = tables[~passes & 1];
        if (!counted)
            count_digits(from, size, key_width, step, shift, mask, cursors);
        counted = accumulate(cursors, mask + 1, count);
        if (!counted)
            continue;
        if (passes)
            move_records(from, size, key_width, step, shift, bits, cursors, next, to);
        else
            move_records(from, size, key_width, step, shift, bits, cursors, NULL, to);
        uint8_t *emptied = from;
        from = to;
        to = emptied;
    }
    uint64_t *restrict keys = bucket->keys;
    uint8_t *restrict payloads = bucket->payloads;
    for (size_t i = 0; i < count; i++) {
        keys[i] = high | tslt_load_unsigned(from + i * step, key_width);
        memcpy(payloads + i * width, from + i * step + key_width, width);
    }
}

TSLT_INLINE void sort_records_body(const sorting *work, uint8_t *spare, uint64_t high,
                                   const tslt_bucket *bucket) {
    WITH_RECORD(work, sort_as(work, KEY_WIDTH, WIDTH, spare, high, bucket))
}

TSLT_VOID_KERNEL(sort_records,
                 (const sorting *work, uint8_t *spare, uint64_t high, const tslt_bucket *bucket),
                 (work, spare, high, bucket))

static tslt_status sort_bucket(void *user, tslt_turn *turn, tslt_error *error) {
    const sorting *work = user;
    uint64_t first = work->starts[turn->index];
    size_t count = work->starts[turn->index + 1] - first, width = work->plan.payload_width;
    if (!count)
        return TSLT_OK;
    /* The sorted keys and payloads, the spare records, and the keys that sort_spread compares. */
    size_t sorted_size = tslt_round_up(count * (sizeof(uint64_t) + width), 64);
    size_t spare_size = count * work->record_width + (count + LANES + 2 * LARGEST_GROUP + 1) * 4;
    uint64_t *keys = tslt_scratch_reserve(&work->scratch[turn->worker], sorted_size + spare_size);
    TSLT_NEED(keys, error);
    tslt_bucket bucket = {first, count, keys, keys + count};
    sort_records(work, (uint8_t *)keys + sorted_size,
                 (uint64_t)turn->index << (work->low_bits & 63), &bucket);
    return work->plan.receive(work->plan.user, &bucket, turn, error);
}

static unsigned choose_bucket_bits(const tslt_sort_plan *plan) {
    unsigned most = tslt_min(plan->key_bits - plan->ordered_bits, MAX_DIGIT_BITS);
    unsigned bits = tslt_min(tslt_bit_length(plan->count >> BUCKET_BITS), most);
    /* A few more buckets are worth it if they halve the keys. */
    if (plan->key_bits > 32 + bits && plan->key_bits <= 32 + tslt_min(bits + 2, most))
        return plan->key_bits - 32;
    return bits;
}

tslt_status tslt_sort(const tslt_sort_plan *plan, tslt_error *error) {
    unsigned bucket_bits = choose_bucket_bits(plan);
    sorting work = {*plan, plan->key_bits - bucket_bits, (size_t)1 << bucket_bits};
    work.key_width = work.low_bits <= 32 ? 4 : 8;
    work.record_width = work.key_width + plan->payload_width;
    work.starts = calloc((plan->threads + 1) * work.buckets + 1, sizeof *work.starts);
    TSLT_NEED(work.starts, error);
    work.cursors = work.starts + work.buckets + 1;
    work.scratch = calloc(plan->threads, sizeof *work.scratch);
    tslt_status status = work.scratch ? partition(&work, error) : tslt_fail_memory(error);
    if (status == TSLT_OK)
        status = tslt_parallel_in_turns(work.buckets, plan->threads, sort_bucket, &work, error);
    tslt_scratch_free_all(work.scratch, plan->threads);
    free(work.records);
    free(work.starts);
    return status;
}
