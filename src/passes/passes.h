/* The passes of `convert`: each takes a file and gives another, in which the tensors stay lazy. */
#ifndef TSLT_PASSES_PASSES_H
#define TSLT_PASSES_PASSES_H

#include "file/format.h"

/* `*out` is NULL if there was nothing to change. Otherwise it keeps `file` alive, and has the same
 * data files. `options->to.format` is the format that will be written. */
typedef tslt_status tslt_pass_fn(const tslt_file *file, const tslt_options *options,
                                 tslt_file **out, tslt_error *error);

/* Runs those that the options ask for, in the order of the table in passes.c. `*out` is `file`, or
 * one that lives as long as `arena`. */
tslt_status tslt_passes_run(tslt_arena *arena, const tslt_file *file, const tslt_format *target,
                            const tslt_options *options, const tslt_file **out, tslt_error *error);

/* The name of an option among these that only a graph can take, or NULL. */
const char *tslt_passes_option(const tslt_options *options);

tslt_pass_fn tslt_pass_extract, tslt_pass_merge_casts, tslt_pass_ir;

#endif
