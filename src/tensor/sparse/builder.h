/* Builds the arrays of any sparse layout from pieces of sorted entries, on many threads. */
#ifndef TSLT_TENSOR_SPARSE_BUILDER_H
#define TSLT_TENSOR_SPARSE_BUILDER_H

#include "tensor/sparse/kernels.h"

/* Distinct entries that follow those of the piece before. They come in runs, none empty, that
 * agree on all levels but the last. Neighbouring runs may agree too. */
typedef struct tslt_piece {
    size_t count;
    size_t runs;
    const uint32_t *starts; /* the first entry of each run; NULL if each entry is one */
    const uint64_t *upper;  /* a run's coordinate on a level is upper[level * stride + run] */
    size_t stride;
    tslt_index leaves; /* each entry's coordinate on the last level */
    const void *cells;
} tslt_piece;

typedef struct tslt_builder tslt_builder;

typedef struct tslt_build_plan {
    const tslt_arrangement *arrangement;
    uint64_t capacity; /* the most entries that there can be */
    size_t threads;
    /* If the entries are those of a tensor in the same order: its arrays, whose values the result
     * shares, and its leaves too if their type suits. */
    const tslt_sparse *shared;
    /* Adds the pieces, each in a task of tslt_parallel_in_turns. */
    tslt_status (*fill)(void *user, tslt_builder *builder, tslt_error *error);
    void *user;
} tslt_build_plan;

/* Gives a tensor that has its type and shape the content that `plan->fill` adds. */
tslt_status tslt_sparse_build(tslt_tensor *tensor, const tslt_build_plan *plan, tslt_error *error);

/* Takes the task's turn. */
tslt_status tslt_builder_add(tslt_builder *builder, const tslt_piece *piece, tslt_turn *turn,
                             tslt_error *error);

#endif
