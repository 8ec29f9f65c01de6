/* What the parts of `diff` share. Side 0 is the first file, and side 1 the second. */
#ifndef TSLT_JOBS_DIFF_DIFF_H
#define TSLT_JOBS_DIFF_DIFF_H

#include "file/format.h"
#include "tenslate/core/diff.h"

/* If memory runs out the list remembers it, and the job fails. */
struct tslt_diff {
    tslt_arena *arena;
    TSLT_LIST(tslt_difference) list;
    uint32_t ignored; /* a mask of the kinds that are not listed */
    bool failed;
};

/* Copies what the difference points to. */
void tslt_diff_add(tslt_diff *diff, tslt_difference difference);

/* The same, unless `before` equals `after`. */
void tslt_diff_add_unequal(tslt_diff *diff, tslt_difference difference);

#define TSLT_LEFT_OUT (TSLT_ABSENT - 1)

/* Which item of each side goes with which of the other. */
typedef struct tslt_pairing {
    size_t counts[2];
    size_t *partners[2]; /* TSLT_ABSENT for an item that has none, or TSLT_LEFT_OUT */
} tslt_pairing;

/* An item's key. An item whose key has no `data` stays single. */
typedef tslt_string (*tslt_key_fn)(void *user, size_t side, size_t index);

/* All items start single. */
tslt_status tslt_pairing_init(tslt_pairing *pairing, tslt_arena *arena, size_t first_count,
                              size_t second_count, tslt_error *error);

static inline void tslt_pairing_join(tslt_pairing *pairing, size_t first, size_t second) {
    pairing->partners[0][first] = second;
    pairing->partners[1][second] = first;
}

/* Joins single items with equal keys, in order where a key repeats, in linear time. */
tslt_status tslt_pairing_match(tslt_pairing *pairing, tslt_arena *arena, tslt_key_fn key,
                               void *user, tslt_error *error);

typedef struct tslt_pair_list {
    const tslt_pair *items;
    size_t count;
} tslt_pair_list;

/* Adds a copy of `model` for each key whose value differs. The key becomes its name or, if it has
 * one, the end of its part. `arena`, here and below, is for scratch. */
tslt_status tslt_diff_pairs(tslt_diff *diff, tslt_arena *arena, const tslt_pair_list lists[2],
                            tslt_difference model, tslt_error *error);

/* A graph is NULL where its file has none, or where the two are not compared. */
tslt_status tslt_diff_tensors(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                              const tslt_graph *const graphs[2], const tslt_options *options,
                              tslt_error *error);
tslt_status tslt_diff_graphs(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                             const tslt_graph *const graphs[2], tslt_error *error);

tslt_status tslt_diff_metadata(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                               tslt_error *error);

tslt_status tslt_diff_facts(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                            tslt_error *error);

/* Marks the tensors that the options leave out. Those that go by one name are paired already. */
tslt_status tslt_diff_choose(tslt_arena *arena, const tslt_file *const files[2],
                             const tslt_options *options, tslt_pairing *pairing, tslt_error *error);

#endif
