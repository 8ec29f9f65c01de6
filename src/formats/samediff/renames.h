/* The new names of a rewrite. */
#ifndef TSLT_FORMATS_SAMEDIFF_RENAMES_H
#define TSLT_FORMATS_SAMEDIFF_RENAMES_H

#include "formats/samediff/parts.h"

typedef struct tslt_samediff_renames {
    tslt_samediff_values values;
    tslt_string *names; /* by the place of the old name; NULL if nothing is renamed */
} tslt_samediff_renames;

/* Refuses, in one list, each old name that the graph lacks and each new one that it has. */
tslt_status tslt_samediff_renames_of(const tslt_file *file, const tslt_changes *changes,
                                     tslt_arena *arena, tslt_samediff_renames *out,
                                     tslt_error *error);

/* `data` is NULL if the name stays. */
tslt_string tslt_samediff_new_name(const tslt_samediff_renames *renames, tslt_string name);

/* The JSON of a trainingConfig under the new names; `data` is NULL if it uses none. */
tslt_status tslt_samediff_rename_config(const tslt_samediff_renames *renames, tslt_string config,
                                        tslt_arena *arena, tslt_string *out, tslt_error *error);

#endif
