/* Packing and unpacking elements of 2, 4 and 6 bits. */
#include "base/parallel.h"
#include "tenslate/core/values.h"
#include "tensor/cast/kernels.h"

/* Elements in a thread's task. Eight of any width fill whole bytes, and two tasks do not
 * clear the same huge page. */
#define SHARE ((uint64_t)1 << 23)

static uint64_t gather(const uint8_t *bytes, size_t count, unsigned bits) {
    uint64_t word = 0;
    for (size_t i = 0; i < count; i++)
        word |= (uint64_t)(bytes[i] & ((1u << bits) - 1)) << bits * i;
    return word;
}

TSLT_INLINE void pack_body(const uint8_t *restrict in, size_t elements, unsigned bits,
                           uint8_t *restrict out) {
    size_t groups = elements / 8, rest = elements % 8, count = groups * bits;
    if (bits == 4)
        TSLT_MAP(uint16_t, uint8_t, (x & 0x0F) | (x >> 4 & 0xF0))
    else if (bits == 2)
        TSLT_MAP(uint32_t, uint8_t, (x & 0x03030303) * 0x01041040 >> 24)
    else
        for (size_t i = 0; i < groups; i++)
            memcpy(out + 6 * i, &(uint64_t){gather(in + 8 * i, 8, 6)}, 6);
    tslt_copy(out + count, &(uint64_t){gather(in + 8 * groups, rest, bits)}, (rest * bits + 7) / 8);
}
TSLT_VOID_KERNEL(pack, (const uint8_t *in, size_t elements, unsigned bits, uint8_t *out),
                 (in, elements, bits, out))

TSLT_INLINE void scatter(const uint8_t *packed, size_t count, unsigned bits, uint8_t *bytes) {
    uint64_t word = 0;
    tslt_copy(&word, packed, (count * bits + 7) / 8);
    for (size_t i = 0; i < count; i++)
        bytes[i] = word >> bits * i & ((1u << bits) - 1);
}

TSLT_INLINE void unpack_body(const uint8_t *restrict in, size_t elements, unsigned bits,
                             uint8_t *restrict out) {
    size_t groups = elements / 8, count = groups * bits;
    if (bits == 4)
        TSLT_MAP(uint8_t, uint16_t, (x | x << 4) & 0x0F0F)
    else if (bits == 2)
        TSLT_MAP(uint8_t, uint32_t, (x | x << 6 | x << 12 | x << 18) & 0x03030303)
    else
        for (size_t i = 0; i < groups; i++)
            scatter(in + 6 * i, 8, 6, out + 8 * i);
    scatter(in + count, elements % 8, bits, out + 8 * groups);
}
TSLT_VOID_KERNEL(unpack, (const uint8_t *in, size_t elements, unsigned bits, uint8_t *out),
                 (in, elements, bits, out))

typedef struct job {
    bool packs;
    const uint8_t *in;
    uint8_t *out;
    uint64_t count;
    unsigned bits;
} job;

static void run_range(const job *work, uint64_t start, uint64_t count) {
    uint64_t packed_start = start / 8 * work->bits;
    if (work->packs)
        pack(work->in + start, count, work->bits, work->out + packed_start);
    else
        unpack(work->in + packed_start, count, work->bits, work->out + start);
}

static tslt_status run_share(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker, (void)error;
    const job *work = user;
    run_range(work, index * SHARE, tslt_min(SHARE, work->count - index * SHARE));
    return TSLT_OK;
}

/* These calls cannot fail, so they cannot be cancelled, and do without threads if they must. */
static bool run_on_threads(job *work) {
    size_t threads = tslt_thread_limit();
    const tslt_context *caller = tslt_context_use(NULL);
    tslt_status status =
        tslt_parallel_for(tslt_divide_up(work->count, SHARE), threads, run_share, work, NULL);
    tslt_context_use(caller);
    return status == TSLT_OK;
}

static void run(job work) {
    bool is_usable = work.count && (work.bits == 2 || work.bits == 4 || work.bits == 6);
    if (is_usable && (work.count <= SHARE || !run_on_threads(&work)))
        run_range(&work, 0, work.count);
}

void tslt_bits_pack(const void *bytes, uint64_t count, unsigned bits, void *packed) {
    run((job){true, bytes, packed, count, bits});
}

void tslt_bits_unpack(const void *packed, uint64_t count, unsigned bits, void *bytes) {
    run((job){false, packed, bytes, count, bits});
}
