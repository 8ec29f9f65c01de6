/* Stages of a plan for the columns of a table that were not asked for. */
#ifndef TSLT_JOBS_COLUMNS_H
#define TSLT_JOBS_COLUMNS_H

#include "jobs/plan.h"

/* Of a table of new weights, leaves out what is no tensor, and text that the model lacks. */
tslt_status tslt_plan_columns_as_weights(tslt_plan *plan, const tslt_file *model,
                                         tslt_error *error);

#endif
