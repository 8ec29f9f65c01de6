/* What a job does not carry over to its output. */
#ifndef TSLT_JOBS_LOSSES_H
#define TSLT_JOBS_LOSSES_H

#include "jobs/plan.h"

/* Lists what `target` has no place for, as in "the graph, the axis names"; NULL if nothing. */
tslt_status tslt_losses(const tslt_plan *plan, const tslt_format *target, const tslt_output *output,
                        const tslt_contents *contents, const char **out, tslt_error *error);

/* Names, in a note, the columns that were left out unasked. */
tslt_status tslt_plan_note_dropped(const tslt_plan *plan, tslt_error *error);

/* For a composed file: fails if one of its tensors comes from the file at `path`, and that file
 * holds more than tensors and metadata. */
tslt_status tslt_spare_origin(const tslt_file *composed, const char *path, tslt_error *error);

#endif
