/* The two ways in which `edit --weights` finds what each use of a weight becomes. */
#ifndef TSLT_JOBS_MATCH_PLACING_H
#define TSLT_JOBS_MATCH_PLACING_H

#include "base/context.h"
#include "jobs/plan.h"
#include "passes/weights.h"

/* Set the first three. The rest lives in `arena`, which the tensors of `changes` do not refer to.
 */
typedef struct tslt_placing {
    tslt_arena *arena;
    const tslt_file *model;
    const tslt_plan *given; /* the new weights, after the options */
    tslt_error *error;
    tslt_problems problems;
    tslt_weights weights;
    tslt_weight_change *changes; /* for each use */
    size_t left_count;           /* the float weights for which nothing was given */
} tslt_placing;

/* Each adds to `problems` what it is not certain of. */
tslt_status tslt_place_by_base(tslt_placing *placing, const tslt_file *base);
tslt_status tslt_place_by_names(tslt_placing *placing);

#endif
