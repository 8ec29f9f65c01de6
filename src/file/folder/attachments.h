/* The files that travel with the model of a folder: its config, its tokenizer and so on. */
#ifndef TSLT_FILE_FOLDER_ATTACHMENTS_H
#define TSLT_FILE_FOLDER_ATTACHMENTS_H

#include "file/folder/folder.h"

typedef struct tslt_attachment {
    const char *location; /* from the top of the folder */
    const tslt_source *source;
} tslt_attachment;

typedef struct tslt_attachments {
    TSLT_LIST(tslt_attachment) files;
    tslt_texts stale; /* other copies of the weights, which do not travel */
} tslt_attachments;

/* Opens the attachments of a file that came from a folder. Like a data file, each must lie in that
 * folder. The subfolder at the local path `skipped` is passed over. */
tslt_status tslt_attachments_open(tslt_arena *arena, const tslt_file *file, const char *skipped,
                                  tslt_attachments *out, tslt_error *error);

#endif
