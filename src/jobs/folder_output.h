/* A folder as OUT: the weights under their usual names, and copies of the input's attachments. A
 * new folder is filled under a hidden name. In one that exists, the model is replaced. */
#ifndef TSLT_JOBS_FOLDER_OUTPUT_H
#define TSLT_JOBS_FOLDER_OUTPUT_H

#include "jobs/destination.h"

typedef struct tslt_folder_output tslt_folder_output;

/* Whether OUT is a folder: it ends in a slash, or nothing else would make sense of it. */
bool tslt_is_folder_output(const tslt_file *input, const char *path, const tslt_options *options);

/* With `is_edit`, the weights keep the names that they have in the input's folder. */
tslt_status tslt_folder_output_open(const tslt_file *input, const char *path,
                                    const tslt_options *options, bool is_edit,
                                    tslt_folder_output **out, tslt_error *error);

/* Where one model goes, and the options with which to write it. The folder owns the output. */
typedef struct tslt_model_place {
    tslt_destination to;
    tslt_options options;
    tslt_dtype dtype;   /* for the caller to set: that of most of the weights, for config.json */
    const char *losses; /* likewise: for the note, or NULL */
} tslt_model_place;

/* The float type of most elements; TSLT_DTYPE_UNKNOWN if there is none. */
tslt_dtype tslt_main_float_type(const tslt_contents *contents);

/* For an input that is not a diffusers tree. */
tslt_status tslt_folder_output_model(tslt_folder_output *folder, const tslt_format *target,
                                     tslt_model_place **out, tslt_error *error);

typedef tslt_status (*tslt_component_writer)(void *user, tslt_plan *plan, tslt_model_place *place,
                                             tslt_error *error);

/* For a tree: splits the plan by components, and has each written. Each keeps its format if
 * `target` is NULL. */
tslt_status tslt_folder_output_components(tslt_folder_output *folder, const tslt_plan *plan,
                                          const tslt_format *target, tslt_component_writer write,
                                          void *user, tslt_error *error);

/* Lives until the folder is finished. */
tslt_arena *tslt_folder_output_arena(const tslt_folder_output *folder);

/* If `status` is TSLT_OK, adds the attachments and commits. Then frees the folder. */
tslt_status tslt_folder_output_finish(tslt_folder_output *folder, tslt_status status,
                                      tslt_error *error);

#endif
