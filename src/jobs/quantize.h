/* What `convert` does around --quantize. The target's writer or a pass does the quantising. */
#ifndef TSLT_JOBS_QUANTIZE_H
#define TSLT_JOBS_QUANTIZE_H

#include "file/format.h"

/* If the options ask for --quantize, replaces them with a copy that has an account. */
tslt_status tslt_quantize_start(tslt_arena *arena, const tslt_options **options, tslt_error *error);

/* The line that ends the job. It is empty without --quantize. */
typedef struct tslt_summary {
    char text[512];
} tslt_summary;

/* The output must be flushed. */
tslt_summary tslt_quantize_summary(const tslt_file *input, const tslt_options *options,
                                   const tslt_output *output);
void tslt_summary_note(const tslt_summary *summary);

#endif
