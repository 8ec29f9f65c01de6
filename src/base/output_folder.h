/* Several outputs in one folder, which appear together. A new folder is filled under a hidden name
 * and then renamed. One that exists is changed behind a mirror. */
#ifndef TSLT_BASE_OUTPUT_FOLDER_H
#define TSLT_BASE_OUTPUT_FOLDER_H

#include "base/output.h"

typedef struct tslt_folder_member {
    tslt_output *output;
    const char *subfolder; /* empty at the top */
} tslt_folder_member;

typedef struct tslt_output_folder {
    tslt_arena *arena;
    const char *path;   /* as given */
    const char *place;  /* the same, absolute and with no final slash */
    const char *hidden; /* where a new folder is filled; NULL if it exists */
    bool force;
    TSLT_LIST(tslt_folder_member) members;
    TSLT_LIST(const char *) made; /* folders that a failure removes, each before those in it */
} tslt_output_folder;

/* Close it even if this fails. */
tslt_status tslt_output_folder_open(tslt_output_folder *folder, tslt_arena *arena, const char *path,
                                    bool force, tslt_error *error);

/* Makes the subfolders of `location`, and gives the path at which to open its output. */
tslt_status tslt_output_folder_prepare(tslt_output_folder *folder, const char *location,
                                       const char **out, tslt_error *error);

/* Takes over that output, also on failure. Outputs are committed in this order. */
tslt_status tslt_output_folder_add(tslt_output_folder *folder, const char *location,
                                   tslt_output *output, tslt_error *error);

tslt_status tslt_output_folder_commit(tslt_output_folder *folder, tslt_error *error);

/* Closes the outputs, and discards what was not committed. */
void tslt_output_folder_close(tslt_output_folder *folder);

#endif
