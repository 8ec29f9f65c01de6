/* From any sparse layout to the canonical form of any other. */
#include "base/chunks.h"
#include "base/text.h"
#include "tensor/sparse/builder.h"
#include "tensor/sparse/cells.h"
#include "tensor/sparse/entries.h"
#include "tensor/sparse/sort.h"

#include <stdlib.h>

#define REGROUP_ENTRIES 16384

/* An entry's sort key is its coordinates side by side, in as many words as they need. */
typedef struct key_word {
    size_t first_level, end_level;
    unsigned bits;
    uint64_t *keys; /* of all entries in stored order; kept only if there are several words */
} key_word;

typedef struct rearranging {
    const tslt_tensor *source;
    const size_t *axes; /* of the result's levels */
    tslt_entries entries;
    size_t threads;
    tslt_arena *arena; /* for what is needed only meanwhile */
    tslt_builder *builder;
    tslt_scratch *scratch; /* for each worker */

    unsigned char shifts[TSLT_MAX_RANK], bits[TSLT_MAX_RANK]; /* of each level, in its word */
    key_word words[TSLT_MAX_RANK];                            /* the least significant first */
    size_t word_count;
    const key_word *word; /* the one in hand */
    const uint8_t *cells;
    uint64_t *permutation; /* with several words: the entries in the order found so far */
} rearranging;

static tslt_status regroup_part(void *user, tslt_turn *turn, tslt_error *error) {
    const rearranging *work = user;
    const tslt_entries *entries = &work->entries;
    uint64_t first = turn->index * REGROUP_ENTRIES;
    size_t count = tslt_min(REGROUP_ENTRIES, entries->count - first), levels = entries->rank - 1;
    uint64_t *upper =
        tslt_scratch_reserve(&work->scratch[turn->worker], levels * count * sizeof *upper);
    TSLT_NEED(upper, error);
    for (size_t level = 0; level < levels; level++)
        tslt_entries_load(entries, work->axes[level], first, count, upper + level * count);
    tslt_piece piece = {count, count, NULL,
                        upper, count, entries->axes[work->axes[levels]].coordinates};
    piece.leaves.data = tslt_index_address(&piece.leaves, first);
    return tslt_builder_add(work->builder, &piece, turn, error);
}

/* For entries that are in order already. */
static tslt_status regroup(void *user, tslt_builder *builder, tslt_error *error) {
    rearranging *work = user;
    work->builder = builder;
    return tslt_parallel_in_turns(tslt_divide_up(work->entries.count, REGROUP_ENTRIES),
                                  work->threads, regroup_part, work, error);
}

static void lay_out_keys(rearranging *work) {
    key_word *word = work->words;
    *word = (key_word){.end_level = work->entries.rank};
    for (size_t level = work->entries.rank; level--;) {
        uint64_t length = (uint64_t)work->entries.shape[work->axes[level]];
        unsigned bits = tslt_bit_length(tslt_max(length, 1) - 1);
        if (word->bits + bits > 64)
            *++word = (key_word){.end_level = level + 1};
        work->bits[level] = (unsigned char)bits;
        work->shifts[level] = (unsigned char)(word->bits & 63);
        word->bits += bits;
        word->first_level = level;
    }
    work->word_count = (size_t)(word - work->words) + 1;
}

/* The last levels need no sorting if they come in the order that the source has them in. */
static unsigned count_ordered_bits(const rearranging *work) {
    if (!work->source->sparse->canonical)
        return 0;
    unsigned bits = 0;
    size_t level = work->entries.rank;
    for (size_t stored = work->entries.rank; stored--;)
        if (work->entries.stored.axes[stored] == work->axes[level - 1])
            bits += work->bits[--level];
    return bits;
}

TSLT_INLINE void deposit_body(uint64_t *restrict keys, const uint64_t *coordinates, unsigned shift,
                              size_t count) {
    for (size_t i = 0; i < count; i++)
        keys[i] = keys[i] << shift | coordinates[i];
}

TSLT_VOID_KERNEL(deposit,
                 (uint64_t * keys, const uint64_t *coordinates, unsigned shift, size_t count),
                 (keys, coordinates, shift, count))

static void pack_keys(void *user, uint64_t first, size_t count, unsigned lowest_bit,
                      uint64_t *out) {
    const rearranging *work = user;
    uint64_t coordinates[TSLT_BLOCK];
    size_t level = work->word->first_level;
    tslt_entries_load(&work->entries, work->axes[level], first, count, out);
    while (++level < work->word->end_level) {
        if (work->shifts[level] + work->bits[level] > lowest_bit)
            tslt_entries_load(&work->entries, work->axes[level], first, count, coordinates);
        else
            memset(coordinates, 0, count * sizeof *coordinates);
        deposit(out, coordinates, work->bits[level], count);
    }
}

/* Gives each of the word's levels its column of `count` coordinates. True if a key repeats. */
TSLT_INLINE bool unpack_keys_body(const rearranging *work, const key_word *word,
                                  const uint64_t *keys, size_t count, uint64_t *restrict columns) {
    for (size_t level = word->first_level; level < word->end_level; level++) {
        unsigned shift = work->shifts[level];
        uint64_t mask = ((uint64_t)1 << work->bits[level]) - 1;
        for (size_t i = 0; i < count; i++)
            columns[level * count + i] = keys[i] >> shift & mask;
    }
    uint64_t repeats = 0;
    for (size_t i = 1; i < count; i++)
        repeats += keys[i] == keys[i - 1];
    return repeats;
}

TSLT_KERNEL(bool, unpack_keys,
            (const rearranging *work, const key_word *word, const uint64_t *keys, size_t count,
             uint64_t *columns),
            (work, word, keys, count, columns))

static bool same_place(const uint64_t *columns, size_t stride, size_t rank, size_t a, size_t b) {
    for (size_t level = rank; level--;)
        if (columns[level * stride + a] != columns[level * stride + b])
            return false;
    return true;
}

static tslt_status fail_sum(const rearranging *work, const uint64_t *columns, size_t stride,
                            tslt_error *error) {
    const tslt_tensor *source = work->source;
    int64_t place[TSLT_MAX_RANK];
    for (size_t level = 0; level < source->rank; level++)
        place[work->axes[level]] = (int64_t)columns[level * stride];
    return tslt_fail_invalid(error, "sparse_sum", "the entries at %s have no sum that fits in %s",
                             tslt_shape_text(place, source->rank).text,
                             tslt_dtype_name(source->dtype));
}

static tslt_status merge_duplicates(const rearranging *work, uint64_t *columns, uint8_t *cells,
                                    tslt_piece *piece, tslt_error *error) {
    tslt_dtype dtype = work->source->dtype;
    size_t rank = work->entries.rank, stride = piece->stride, width = tslt_cell_width(dtype);
    bool sums = work->source->sparse->duplicates == TSLT_DUPLICATES_SUM;
    size_t kept = 0;
    for (size_t first = 0, end; first < stride; first = end, kept++) {
        for (end = first + 1; end < stride && same_place(columns, stride, rank, first, end);)
            end++;
        if (sums && end - first > 1 && !tslt_cells_sum(dtype, cells + first * width, end - first))
            return fail_sum(work, columns + first, stride, error);
        const uint8_t *cell = cells + (sums ? first : end - 1) * width;
        TSLT_WITH_WIDTH(width, memmove(cells + kept * WIDTH, cell, WIDTH))
        for (size_t level = 0; level < rank; level++)
            columns[level * stride + kept] = columns[level * stride + first];
    }
    piece->count = piece->runs = kept;
    return TSLT_OK;
}

/* With several words, a bucket's payloads are the numbers of its entries. */
static void gather_rest(const rearranging *work, const tslt_bucket *bucket, uint64_t *columns,
                        uint8_t *cells) {
    const uint64_t *numbers = bucket->payloads;
    size_t count = bucket->count;
    for (const key_word *word = work->words; word != work->word; word++) {
        for (size_t i = 0; i < count; i++)
            bucket->keys[i] = word->keys[numbers[i]];
        unpack_keys(work, word, bucket->keys, count, columns);
    }
    TSLT_WITH_WIDTH(tslt_cell_width(work->source->dtype),
                    for (size_t i = 0; i < count; i++)
                        memcpy(cells + i * WIDTH, work->cells + numbers[i] * WIDTH, WIDTH))
}

static tslt_status build_from_bucket(void *user, const tslt_bucket *bucket, tslt_turn *turn,
                                     tslt_error *error) {
    const rearranging *work = user;
    size_t count = bucket->count, rank = work->entries.rank;
    size_t gathered = work->permutation ? tslt_cell_width(work->source->dtype) : 0;
    uint64_t *columns = tslt_scratch_reserve(&work->scratch[turn->worker],
                                             count * (rank * sizeof *columns + gathered));
    TSLT_NEED(columns, error);
    uint8_t *cells = gathered ? (void *)(columns + rank * count) : bucket->payloads;
    bool repeats = unpack_keys(work, work->word, bucket->keys, count, columns);
    if (gathered)
        gather_rest(work, bucket, columns, cells);
    tslt_index leaves = tslt_index_of(columns + (rank - 1) * count, TSLT_UINT64, count);
    tslt_piece piece = {count, count, NULL, columns, count, leaves, cells};
    if (repeats)
        TSLT_TRY(merge_duplicates(work, columns, cells, &piece, error));
    return tslt_builder_add(work->builder, &piece, turn, error);
}

static tslt_status store_keys(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker, (void)error;
    const rearranging *work = user;
    uint64_t end = tslt_min((index + 1) * TSLT_TASK_ENTRIES, work->entries.count);
    for (uint64_t first = index * TSLT_TASK_ENTRIES; first < end; first += TSLT_BLOCK)
        pack_keys(user, first, tslt_min(TSLT_BLOCK, end - first), 0, work->word->keys + first);
    return TSLT_OK;
}

static void load_permuted_keys(void *user, uint64_t first, size_t count, unsigned lowest_bit,
                               uint64_t *out) {
    (void)lowest_bit;
    const rearranging *work = user;
    for (size_t i = 0; i < count; i++)
        out[i] = work->word->keys[work->permutation[first + i]];
}

static tslt_status keep_order(void *user, const tslt_bucket *bucket, tslt_turn *turn,
                              tslt_error *error) {
    (void)turn, (void)error;
    const rearranging *work = user;
    memcpy(work->permutation + bucket->first, bucket->payloads, bucket->count * sizeof(uint64_t));
    return TSLT_OK;
}

static tslt_status sort_word_by_word(rearranging *work, tslt_error *error) {
    uint64_t count = work->entries.count;
    void *memory;
    TSLT_TRY(tslt_sparse_allocate(work->arena, count, (work->word_count + 1) * sizeof(uint64_t),
                                  &memory, error));
    work->permutation = memory;
    for (uint64_t i = 0; i < count; i++)
        work->permutation[i] = i;
    for (size_t i = 0; i < work->word_count; i++) {
        work->word = &work->words[i];
        work->words[i].keys = work->permutation + (i + 1) * count;
        TSLT_TRY(tslt_parallel_for(tslt_divide_up(count, TSLT_TASK_ENTRIES), work->threads,
                                   store_keys, work, error));
        tslt_sort_plan plan = {count,
                               work->word->bits,
                               0,
                               work->permutation,
                               sizeof(uint64_t),
                               work->threads,
                               load_permuted_keys,
                               i + 1 < work->word_count ? keep_order : build_from_bucket,
                               work};
        TSLT_TRY(tslt_sort(&plan, error));
    }
    return TSLT_OK;
}

static tslt_status sort_entries(void *user, tslt_builder *builder, tslt_error *error) {
    rearranging *work = user;
    const tslt_tensor *source = work->source;
    const tslt_sparse *sparse = source->sparse;
    work->builder = builder;
    tslt_blob cells = tslt_blob_of_memory(sparse->values, sparse->values_size);
    TSLT_TRY(tslt_cells_of_values(work->arena, source->dtype, sparse->nnz, &cells, error));
    TSLT_TRY(tslt_blob_hold(work->arena, &cells, &work->cells, error));
    lay_out_keys(work);
    if (work->word_count > 1)
        return sort_word_by_word(work, error);
    work->word = work->words;
    tslt_sort_plan plan = {sparse->nnz,
                           work->word->bits,
                           count_ordered_bits(work),
                           work->cells,
                           tslt_cell_width(source->dtype),
                           work->threads,
                           pack_keys,
                           build_from_bucket,
                           work};
    return tslt_sort(&plan, error);
}

tslt_status tslt_sparse_rearrange(tslt_tensor *tensor, const tslt_tensor *source,
                                  const tslt_arrangement *arrangement, tslt_error *error) {
    const tslt_sparse *sparse = source->sparse;
    bool in_order = sparse->canonical && memcmp(sparse->axis_order, arrangement->axes,
                                                source->rank * sizeof(size_t)) == 0;
    if (in_order && sparse->layout == arrangement->layout)
        return tslt_sparse_attach(tensor, sparse, error);
    if (tslt_sparse_transposes_directly(source, arrangement->layout))
        return tslt_sparse_transpose(tensor, source, error);
    rearranging work = {source, arrangement->axes, .threads = tslt_threads_for(sparse->nnz),
                        .arena = tslt_arena_new()};
    work.scratch = calloc(work.threads, sizeof *work.scratch);
    tslt_status status = work.arena && work.scratch
                             ? tslt_entries_open(work.arena, source, &work.entries, error)
                             : tslt_fail_memory(error);
    tslt_build_plan plan = {arrangement,
                            sparse->nnz,
                            work.threads,
                            in_order ? sparse : NULL,
                            in_order ? regroup : sort_entries,
                            &work};
    if (status == TSLT_OK)
        status = tslt_sparse_build(tensor, &plan, error);
    tslt_scratch_free_all(work.scratch, work.threads);
    tslt_arena_release(work.arena);
    return status;
}
