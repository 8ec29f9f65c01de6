/* Replacing a model, and not just one file. The old model's own data files and shards go with it:
 * those that it used, that are named after it, and that no other model in the folder uses.
 *
 * A twin is the main file of the same model in another form, which a loader might pick instead of
 * the output: model.safetensors beside a new index, or an index beside a new single file. */
#ifndef TSLT_FILE_REPLACE_H
#define TSLT_FILE_REPLACE_H

#include "base/output.h"

/* tslt_output_open, for an output whose commit removes the old model's own files. */
tslt_status tslt_replace_open(const char *path, bool force, tslt_output **out, tslt_error *error);

/* Names a twin in the output's folder. If it exists it goes, given --force, where `is_named` by
 * the user or used by the model at the output's path. Otherwise the job is refused. */
tslt_status tslt_replace_twin(tslt_output *output, const char *name, bool is_named,
                              tslt_error *error);

/* The same for several that the user has named, in the order in which they are to go. */
tslt_status tslt_replace_twins(tslt_output *output, const char *const *names, size_t count,
                               tslt_error *error);

/* Whether the commit would replace or remove `source` as a main file. */
bool tslt_replace_takes(const tslt_output *output, const tslt_source *source);

#endif
