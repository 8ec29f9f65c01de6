/* What a job does to each tensor of its input, worked out before anything is written. */
#ifndef TSLT_JOBS_PLAN_H
#define TSLT_JOBS_PLAN_H

#include "file/format.h"

typedef struct tslt_plan_entry {
    const tslt_tensor *tensor; /* the input's own, until a stage replaces it */
    tslt_string name;
    bool left_out;
    bool kept;             /* by --keep */
    tslt_exemption exempt; /* by the graph */
    bool transposed;
} tslt_plan_entry;

typedef struct tslt_plan {
    tslt_arena *arena; /* owns what the stages make */
    const tslt_file *file;
    const tslt_options *options;
    tslt_plan_entry *entries; /* one for each tensor of the file */
    size_t count;
    bool is_for_graph;  /* the tensors go into a graph, which computes with them */
    tslt_texts dropped; /* a phrase for each column that was left out unasked */
} tslt_plan;

/* What a job with these options works on: `file`, or `file->uncut` if they name a tensor that only
 * that has, or if the job takes one tensor and they choose none. */
const tslt_file *tslt_plan_input(const tslt_file *file, const tslt_options *options,
                                 bool takes_many);

/* A plan that changes nothing. The arena keeps the file alive. */
tslt_status tslt_plan_start(tslt_arena *arena, const tslt_file *file, const tslt_options *options,
                            tslt_plan *out, tslt_error *error);

/* Starts a plan and runs the stages that choose and name its tensors. Without `holds`, no column of
 * a table is left out unasked. */
tslt_status tslt_plan_choose(tslt_arena *arena, const tslt_file *file, const tslt_options *options,
                             const tslt_capacity *holds, tslt_plan *out, tslt_error *error);

/* Puts a tensor that a stage has made in the entry's place, and takes over the reference. */
tslt_status tslt_plan_replace(const tslt_plan *plan, tslt_plan_entry *entry, tslt_tensor *tensor,
                              tslt_error *error);

/* The stages, in the order in which they run. */
tslt_status tslt_plan_select(tslt_plan *plan,
                             tslt_error *error); /* --only, --exclude, --role, --keep */
/* Leaves out the columns of a table that were not asked for and that the target cannot hold. */
tslt_status tslt_plan_columns(tslt_plan *plan, const tslt_capacity *holds, tslt_error *error);
tslt_status tslt_plan_dequantize(tslt_plan *plan, tslt_error *error); /* select ends with it */
tslt_status tslt_plan_map(tslt_plan *plan, tslt_error *error); /* --map, then --strip-prefix */
/* Only for a graph that is rewritten: lets its format exempt tensors from the next two. */
tslt_status tslt_plan_exempt(tslt_plan *plan, tslt_error *error);
tslt_status tslt_plan_cast(tslt_plan *plan, tslt_error *error);
tslt_status tslt_plan_layout(tslt_plan *plan, const tslt_format *target, tslt_error *error);

/* Applies --strip-prefix to the names that have not been changed. */
tslt_status tslt_plan_strip(tslt_plan *plan, tslt_error *error);

/* Fails if two tensors end up with one name. */
tslt_status tslt_plan_check_names(const tslt_plan *plan, tslt_error *error);

/* What the plan changes, for a format's `rewrite`. */
tslt_status tslt_plan_changes(const tslt_plan *plan, const tslt_change **out, tslt_error *error);

/* Sets the tensors of `out` to the plan's, named and resolved. */
tslt_status tslt_plan_tensors(tslt_plan *plan, tslt_contents *out, tslt_error *error);

/* Gives `out` the plan's tensors and the metadata, with --set-meta applied, and refuses what
 * `target` cannot hold. */
tslt_status tslt_plan_contents(tslt_plan *plan, const tslt_format *target, tslt_contents *out,
                               tslt_error *error);

/* Writes the contents out in full and runs their checks, but does not commit. */
tslt_status tslt_contents_write(const tslt_contents *contents, const tslt_format *target,
                                const tslt_options *options, tslt_output *output,
                                tslt_error *error);

#endif
