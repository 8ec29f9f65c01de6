/* How a weight is made of a checkpoint's tensors. The same recipe makes it of another checkpoint.
 */
#ifndef TSLT_JOBS_MATCH_RECIPE_H
#define TSLT_JOBS_MATCH_RECIPE_H

#include "base/buffer.h"
#include "base/map.h"
#include "tensor/values/compare.h"

#define TSLT_MOST_PIECES 16
#define TSLT_MOST_PERMUTED 4 /* axes */

/* A tensor, or some of its positions along the recipe's axis. */
typedef struct tslt_piece {
    size_t source;
    int64_t first, count; /* 0 and 0 for the whole */
} tslt_piece;

enum {
    TSLT_NORM_VARIANCE,
    TSLT_NORM_MEAN,
    TSLT_NORM_SCALE, /* this and the next may be TSLT_ABSENT */
    TSLT_NORM_SHIFT,
    TSLT_NORM_PARTS
};

typedef enum tslt_last_step {
    TSLT_STEP_NONE,
    TSLT_STEP_FOLD_KERNEL,
    TSLT_STEP_FOLD_BIAS, /* there is no piece if the layer had no bias */
    TSLT_STEP_EXP
} tslt_last_step;

/* The pieces are joined, their axes permuted, the last step taken, and the result given the
 * weight's shape and type. */
typedef struct tslt_recipe {
    tslt_piece pieces[TSLT_MOST_PIECES];
    size_t piece_count;
    unsigned axis;
    bool is_restacked; /* the pieces are gates */
    bool is_permuted;
    uint8_t axes[TSLT_MOST_PERMUTED];
    tslt_last_step step;
    size_t norm[TSLT_NORM_PARTS];
    double epsilon;
    unsigned channel_axis;
} tslt_recipe;

#define TSLT_MOST_SOURCES (TSLT_MOST_PIECES + TSLT_NORM_PARTS)

static inline tslt_recipe tslt_recipe_of(size_t source) {
    return (tslt_recipe){.pieces = {{.source = source}}, .piece_count = 1};
}

/* Whether both are matrices, and one has the shape of the other transposed. */
static inline bool tslt_shapes_are_transposed(const tslt_tensor *a, const tslt_tensor *b) {
    return a->rank == 2 && b->rank == 2 && a->shape[0] == b->shape[1] && a->shape[1] == b->shape[0];
}

/* Each source once. Gives how many there are. */
size_t tslt_recipe_sources(const tslt_recipe *recipe, size_t out[static TSLT_MOST_SOURCES]);

bool tslt_recipes_are_same(const tslt_recipe *a, const tslt_recipe *b);

/* A lazy tensor with the shape, type and name of `weight`. Release it. */
tslt_status tslt_recipe_follow(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                               const tslt_tensor *weight, bool saturate, tslt_tensor **out,
                               tslt_error *error);

/* Compares the weight with what the recipe makes, allowing for the rounding of its last step too.
 * If `is_quick`, only the first few elements are. `*compared` is how many were. */
tslt_status tslt_recipe_compare(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                                const tslt_tensor *weight, tslt_tolerance tolerance, bool is_quick,
                                tslt_mismatch *out, uint64_t *compared, tslt_error *error);

/* Appends the words of tslt_match_pair.how. */
void tslt_recipe_describe(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                          const tslt_tensor *weight, tslt_buffer *text);

/* ---- arithmetic.c ---- */

/* Replaces `*tensor`, which has the weight's shape and is released, by the result of the step. */
tslt_status tslt_recipe_last_step(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                                  const tslt_tensor *weight, tslt_tensor **tensor,
                                  tslt_error *error);

/* How many neighbours in a kernel are of one channel. */
uint64_t tslt_channel_run(const tslt_tensor *kernel, unsigned channel_axis);

/* The relative error that rounding may leave in a computed weight. */
double tslt_rounding_of(const tslt_tensor *weight);

/* Compares a folded bias, whose error follows the size of its terms and not its own. */
tslt_status tslt_folded_bias_compare(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                                     const tslt_tensor *weight, tslt_tolerance tolerance,
                                     tslt_mismatch *out, tslt_error *error);

/* Elements of a real tensor, at most TSLT_BLOCK. */
tslt_status tslt_read_doubles(const tslt_tensor *tensor, uint64_t first, size_t count, double *out,
                              tslt_error *error);

#endif
