/* A folder as an input: the model that its usual loader would pick. The file that results is that
 * model as if its own main file had been named, and `file->folder` tells where it came from. */
#ifndef TSLT_FILE_FOLDER_FOLDER_H
#define TSLT_FILE_FOLDER_FOLDER_H

#include "file/format.h"

#define TSLT_CONFIG_NAME "config.json"
#define TSLT_PIPELINE_NAME "model_index.json"
/* The key of a config.json that names the weights' file. */
#define TSLT_WEIGHTS_KEY "transformers_weights"

/* One model of a diffusers tree. The tree lists its tensors from `first` on, as NAME.TENSOR. */
typedef struct tslt_component {
    const char *name; /* of its subfolder */
    const tslt_file *file;
    size_t first;
} tslt_component;

typedef struct tslt_folder {
    const char *variant; /* from --variant, for `open_folder`: only a table has such variants */
    tslt_input input;
    tslt_store_entries entries;
    /* The entry that was opened; NULL where a format has claimed the folder. */
    const char *main_name;
    /* Of a local folder: the absolute path of that entry, or else of the folder. */
    const char *anchor;
    TSLT_LIST(tslt_component) components; /* none unless it is a diffusers tree */
} tslt_folder;

/* Lists the folder in `file->folder`. The root of a model in the Hub's cache stands for the
 * snapshot of its main branch. */
tslt_status tslt_folder_list(tslt_file *file, const tslt_input *input, tslt_error *error);

/* Opens the model of a folder that has been listed. `variant` may be NULL. */
tslt_status tslt_folder_read(tslt_file *file, const char *variant, tslt_error *error);

/* NULL if there is none of this name. */
const tslt_store_entry *tslt_folder_find(const tslt_store_entries *entries, const char *name);

/* The format whose convention for folders fits best, or NULL. `given` is that of --from. */
const tslt_format *tslt_folder_claimant(const tslt_store_entries *entries,
                                        const tslt_format *given);

/* For a walk through subfolders, where links may lead in a circle. `visited` starts empty. */
tslt_status tslt_folder_visit(tslt_arena *arena, tslt_map *visited, const tslt_input *folder,
                              size_t depth, bool *is_first, tslt_error *error);

/* Whether the name is that of a shard in a format that has indexes. */
bool tslt_is_shard_of_index(const char *name);

typedef TSLT_LIST(tslt_string) tslt_locations;

/* The names of all the shards of the set of `name`. Fails if one is missing. */
tslt_status tslt_folder_list_set(tslt_arena *arena, const tslt_store_entries *entries,
                                 const char *name, tslt_locations *out, tslt_error *error);

/* ---- Choosing ---- */

typedef enum tslt_form {
    TSLT_FORM_SINGLE,
    TSLT_FORM_INDEX,
    TSLT_FORM_SHARD
} tslt_form;

/* What a name such as pytorch_model.fp16.bin says. */
typedef struct tslt_usual_name {
    const tslt_format *format;
    size_t loader; /* its place in the format's `usual_names` */
    tslt_string variant;
    tslt_form form;
} tslt_usual_name;

bool tslt_usual_name_of(const char *name, tslt_usual_name *out);

/* The entry that loaders prefer among those with a usual name and this variant, or NULL. */
const char *tslt_folder_choose_usual(const tslt_store_entries *entries, const tslt_format *given,
                                     const char *variant);

/* The entries that are models by their extension. A set of shards counts once. */
tslt_status tslt_folder_candidates(tslt_arena *arena, const tslt_store_entries *entries,
                                   const tslt_format *given, tslt_texts *out, tslt_error *error);

/* Fails because no one model can be chosen, and lists the candidates. */
tslt_status tslt_folder_fail_choice(const tslt_texts *candidates, const char *variant,
                                    tslt_error *error);

#endif
