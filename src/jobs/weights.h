/* The part of an edit that puts in new weights. */
#ifndef TSLT_JOBS_WEIGHTS_H
#define TSLT_JOBS_WEIGHTS_H

#include "jobs/plan.h"

typedef struct tslt_new_weights {
    const tslt_file *file, *base; /* either may be NULL */
    size_t left_count;            /* the weights of a graph for which `file` had nothing */
} tslt_new_weights;

/* Opens a file of weights for `model`. */
tslt_status tslt_open_checkpoint(const tslt_file *model, const char *path,
                                 const tslt_options *options, tslt_file **out, tslt_error *error);

/* Puts the weights in a plan that has no changes yet. If shared weights must be parted, it becomes
 * the plan of another file. */
tslt_status tslt_plan_weights(tslt_plan *plan, tslt_new_weights *weights, tslt_error *error);

#endif
