/* From dense to sparse, in one pass over the tensor's bytes. */
#include "base/chunks.h"
#include "tensor/sparse/builder.h"
#include "tensor/sparse/cells.h"

#include <stdlib.h>
#if TSLT_X86
#include <immintrin.h>
#endif

/* Cells that are searched at a time, so that they are still cached when they are gathered. */
#define SEGMENT 4096
/* Up to this many elements, room is reserved for all of them; past it they are counted first. */
#define MAX_RESERVED ((uint64_t)1 << 28)

typedef struct compressing {
    tslt_blob cells;
    size_t width;
    uint64_t value_bits; /* see tslt_cell_value_bits */
    bool has_zero;
    size_t rank;
    const int64_t *shape;
    uint64_t count;
    size_t chunk; /* cells in a task */
    size_t threads;
    tslt_builder *builder; /* NULL while counting */
    _Atomic uint64_t nonzeros;
    tslt_scratch *scratch; /* for each worker */
    tslt_window *windows;
} compressing;

/* The two searches write `base` plus the place of each cell that is not zero, and return how many
 * there are. They may write 8 places too many. */
TSLT_INLINE size_t search_singly(const uint8_t *cells, size_t width, uint64_t value_bits,
                                 size_t count, uint32_t base, uint32_t *out) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        out[found] = base + (uint32_t)i;
        found += !tslt_cell_is_zero(cells + i * width, width, value_bits);
    }
    return found;
}

#if TSLT_X86
/* For each mask of 8 bits, the numbers of those that are clear, a byte each. */
#define PLACE(mask, bit)                                                                           \
    ((uint64_t)(~(mask) >> (bit)&1) * (bit) << 8 * __builtin_popcount(~(mask) & ((1 << (bit)) - 1)))
#define PLACES(m)                                                                                  \
    (PLACE(m, 1) | PLACE(m, 2) | PLACE(m, 3) | PLACE(m, 4) | PLACE(m, 5) | PLACE(m, 6) |           \
     PLACE(m, 7))
#define PLACES_4(m) PLACES(m), PLACES((m) + 1), PLACES((m) + 2), PLACES((m) + 3)
#define PLACES_16(m) PLACES_4(m), PLACES_4((m) + 4), PLACES_4((m) + 8), PLACES_4((m) + 12)
#define PLACES_64(m) PLACES_16(m), PLACES_16((m) + 16), PLACES_16((m) + 32), PLACES_16((m) + 48)
static const uint64_t clear_bits[256] = {PLACES_64(0u), PLACES_64(64u), PLACES_64(128u),
                                         PLACES_64(192u)};

TSLT_AVX2 TSLT_INLINE unsigned zeros_of_4(const uint8_t *cells, __m256i value_bits) {
    __m256i bits = _mm256_and_si256(_mm256_loadu_si256((const void *)cells), value_bits);
    return (unsigned)_mm256_movemask_pd((__m256d)_mm256_cmpeq_epi64(bits, _mm256_setzero_si256()));
}

TSLT_AVX2 TSLT_INLINE unsigned zeros_of_8(const uint8_t *cells, size_t width, __m256i value_bits) {
    if (width == 8)
        return zeros_of_4(cells, value_bits) | zeros_of_4(cells + 32, value_bits) << 4;
    __m256i loaded = width == 1   ? _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)cells))
                     : width == 2 ? _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)cells))
                                  : _mm256_loadu_si256((const void *)cells);
    __m256i bits = _mm256_and_si256(loaded, value_bits);
    return (unsigned)_mm256_movemask_ps((__m256)_mm256_cmpeq_epi32(bits, _mm256_setzero_si256()));
}

TSLT_AVX2 TSLT_INLINE size_t search_by_8(const uint8_t *cells, size_t width, uint64_t value_bits,
                                         size_t count, uint32_t base, uint32_t *out) {
    __m256i kept = width == 8 ? _mm256_set1_epi64x((int64_t)value_bits)
                              : _mm256_set1_epi32((int32_t)value_bits);
    __m256i places = _mm256_set1_epi32((int32_t)base);
    size_t found = 0, i = 0, whole = width <= 8 ? count - count % 8 : 0;
#pragma GCC unroll 2
    for (; i < whole; i += 8) {
        __builtin_prefetch(cells + i * width + 2048);
        unsigned zeros = zeros_of_8(cells + i * width, width, kept);
        __m256i steps = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)&clear_bits[zeros]));
        _mm256_storeu_si256((void *)(out + found), _mm256_add_epi32(places, steps));
        found += 8 - (size_t)__builtin_popcount(zeros);
        places = _mm256_add_epi32(places, _mm256_set1_epi32(8));
    }
    return found + search_singly(cells + i * width, width, value_bits, count - i,
                                 base + (uint32_t)i, out + found);
}

TSLT_AVX2 static size_t search_avx2(const compressing *work, const uint8_t *cells, size_t count,
                                    uint32_t base, uint32_t *out) {
    size_t found = 0;
    TSLT_WITH_WIDTH(work->width,
                    found = search_by_8(cells, WIDTH, work->value_bits, count, base, out))
    return found;
}
#endif

static size_t search(const compressing *work, const uint8_t *cells, size_t count, uint32_t base,
                     uint32_t *out) {
    size_t found = 0;
    if (!work->has_zero) {
        for (; found < count; found++)
            out[found] = base + (uint32_t)found;
        return found;
    }
#if TSLT_X86
    if (count >= 8 && tslt_cpu_level() >= TSLT_CPU_AVX2)
        return search_avx2(work, cells, count, base, out);
#endif
    TSLT_WITH_WIDTH(work->width,
                    found = search_singly(cells, WIDTH, work->value_bits, count, base, out))
    return found;
}

TSLT_INLINE void gather(const uint8_t *cells, size_t width, const uint32_t *places, uint32_t base,
                        size_t count, uint8_t *out) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, cells + (places[i] - base) * width, width);
}

/* The arrays of a piece, while they can be written. */
typedef struct staging {
    uint64_t *upper;
    uint64_t *wide_leaves; /* NULL if 32 bits hold a coordinate */
    uint32_t *leaves, *starts;
    uint8_t *cells;
} staging;

static bool stage(const compressing *work, tslt_scratch *scratch, size_t count, staging *out,
                  tslt_piece *piece) {
    size_t levels = work->rank - 1;
    uint64_t length = (uint64_t)work->shape[levels];
    size_t runs = count / length + count / SEGMENT + 2, wide = length > UINT32_MAX ? count : 0;
    size_t words = levels * runs + wide, halves = runs + count + 8;
    out->upper = tslt_scratch_reserve(scratch, words * 8 + halves * 4 + count * work->width);
    if (!out->upper)
        return false;
    out->wide_leaves = wide ? out->upper + levels * runs : NULL;
    out->starts = (uint32_t *)(out->upper + words);
    out->leaves = out->starts + runs;
    out->cells = (uint8_t *)(out->starts + halves);
    tslt_index leaves = wide ? tslt_index_of(out->wide_leaves, TSLT_UINT64, count)
                             : tslt_index_of(out->leaves, TSLT_UINT32, count);
    *piece = (tslt_piece){0, 0, out->starts, out->upper, runs, leaves, out->cells};
    return true;
}

/* Adds the cells from `place` on, which lie in one row. */
static void add_run(const compressing *work, const uint8_t *cells, size_t count,
                    const uint64_t *place, const staging *arrays, tslt_piece *piece) {
    size_t levels = work->rank - 1, first = piece->count;
    uint32_t base = (uint32_t)place[levels], *leaves = arrays->leaves + first;
    size_t found = search(work, cells, count, base, leaves);
    TSLT_WITH_WIDTH(work->width,
                    gather(cells, WIDTH, leaves, base, found, arrays->cells + first * WIDTH))
    for (size_t i = 0; arrays->wide_leaves && i < found; i++)
        arrays->wide_leaves[first + i] = place[levels] + (leaves[i] - base);
    for (size_t level = 0; level < levels; level++)
        arrays->upper[level * piece->stride + piece->runs] = place[level];
    arrays->starts[piece->runs] = (uint32_t)first;
    piece->runs += found != 0;
    piece->count += found;
}

static tslt_status compress_chunk(void *user, tslt_turn *turn, tslt_error *error) {
    compressing *work = user;
    TSLT_INVARIANT(work->rank);
    uint64_t first = turn->index * work->chunk, place[TSLT_MAX_RANK];
    size_t count = tslt_min(work->chunk, work->count - first), last = work->rank - 1;
    tslt_window *window = &work->windows[turn->worker];
    TSLT_TRY(
        tslt_window_move(window, &work->cells, first * work->width, count * work->width, error));
    staging arrays;
    tslt_piece piece;
    TSLT_NEED(stage(work, &work->scratch[turn->worker], count, &arrays, &piece), error);
    for (size_t axis = last + 1; axis--; first /= (uint64_t)work->shape[axis])
        place[axis] = first % (uint64_t)work->shape[axis];
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = tslt_min(tslt_min(SEGMENT, count - done), work->shape[last] - place[last]);
        add_run(work, window->data + done * work->width, taken, place, &arrays, &piece);
        place[last] += taken;
        for (size_t axis = last; axis && place[axis] == (uint64_t)work->shape[axis]; axis--) {
            place[axis] = 0;
            place[axis - 1]++;
        }
    }
    work->nonzeros += piece.count;
    return work->builder ? tslt_builder_add(work->builder, &piece, turn, error) : TSLT_OK;
}

static tslt_status run_pass(void *user, tslt_builder *builder, tslt_error *error) {
    compressing *work = user;
    work->builder = builder;
    work->scratch = calloc(work->threads, sizeof *work->scratch);
    work->windows = calloc(work->threads, sizeof *work->windows);
    tslt_status status = work->scratch && work->windows
                             ? tslt_parallel_in_turns(tslt_divide_up(work->count, work->chunk),
                                                      work->threads, compress_chunk, work, error)
                             : tslt_fail_memory(error);
    for (size_t i = 0; work->windows && i < work->threads; i++)
        tslt_window_close(&work->windows[i]);
    free(work->windows);
    tslt_scratch_free_all(work->scratch, work->threads);
    return status;
}

static tslt_status prepare(compressing *work, tslt_arena *arena, const tslt_tensor *source,
                           tslt_error *error) {
    static const int64_t one = 1;
    *work = (compressing){.width = tslt_cell_width(source->dtype),
                          .value_bits = tslt_cell_value_bits(source->dtype),
                          .has_zero = tslt_dtype_has_zero(source->dtype),
                          .rank = tslt_max(source->rank, 1),
                          .shape = source->rank ? source->shape : &one,
                          .count = source->count};
    TSLT_TRY(tslt_tensor_bytes(source, &work->cells, error));
    TSLT_TRY(tslt_cells_of_values(arena, source->dtype, source->count, &work->cells, error));
    size_t preferred = work->cells.producer ? work->cells.producer->chunk : 0;
    work->chunk = tslt_round_up((preferred ? preferred : TSLT_CHUNK / 2) / work->width + 1, 64);
    work->threads = tslt_blob_is_sequential(&work->cells) ? 1 : tslt_threads_for(work->count / 4);
    return TSLT_OK;
}

tslt_status tslt_tensor_count_nonzero(const tslt_tensor *tensor, uint64_t *out, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    compressing work;
    tslt_status status = prepare(&work, arena, tensor, error);
    if (status == TSLT_OK)
        status = run_pass(&work, NULL, error);
    *out = work.nonzeros;
    tslt_arena_release(arena);
    return tslt_in_tensor(status, tensor, error);
}

tslt_status tslt_sparse_compress(tslt_tensor *tensor, const tslt_tensor *source,
                                 const tslt_arrangement *arrangement, tslt_error *error) {
    uint64_t capacity = source->count;
    if (capacity > MAX_RESERVED)
        TSLT_TRY(tslt_tensor_count_nonzero(source, &capacity, error));
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    compressing work;
    tslt_status status = prepare(&work, arena, source, error);
    tslt_build_plan plan = {arrangement, capacity, work.threads, NULL, run_pass, &work};
    if (status == TSLT_OK)
        status = tslt_sparse_build(tensor, &plan, error);
    tslt_arena_release(arena);
    return status;
}
