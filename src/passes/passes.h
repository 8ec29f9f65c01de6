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

tslt_pass_fn tslt_pass_sort, tslt_pass_extract, tslt_pass_shapes, tslt_pass_redeclare,
    tslt_pass_opset, tslt_pass_simplify, tslt_pass_compute_opset, tslt_pass_compute,
    tslt_pass_quantize_opset, tslt_pass_quantize, tslt_pass_merge_casts, tslt_pass_storage_versions,
    tslt_pass_ir, tslt_pass_infer;

/* A pass that gives the model at least this opset, which `reason`, an option, needs. */
tslt_status tslt_raise_opset(const tslt_file *file, const tslt_options *options, int64_t opset,
                             const char *reason, tslt_file **out, tslt_error *error);

/* Refuses the result of a pass if inference finds a kind of fault in it that the input is free of.
 * `change` is what the message blames. */
tslt_status tslt_check_result(const tslt_file *input, const tslt_file *result,
                              const tslt_options *options, const char *change, tslt_error *error);

#endif
