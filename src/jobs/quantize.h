/* What `convert` does around --quantize. The target's writer or a pass does the quantising. */
#ifndef TSLT_JOBS_QUANTIZE_H
#define TSLT_JOBS_QUANTIZE_H

#include "file/format.h"

/* If the options ask for --quantize, replaces them with a copy that has an account. */
tslt_status tslt_quantize_start(tslt_arena *arena, const tslt_options **options, tslt_error *error);

/* The line that ends the job, once the output is flushed; NULL without --quantize. */
tslt_status tslt_quantize_summary(const tslt_file *input, const tslt_options *options,
                                  const tslt_output *output, const char **out, tslt_error *error);

#endif
