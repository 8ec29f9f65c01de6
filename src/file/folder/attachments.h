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

/* Opens the attachments of a file that came from a folder. If they are to be copied,
 * `destination` is the local folder that they go to, which is passed over should it be a subfolder.
 * Each must then lie in the model's folder, as a data file must, so that a link cannot bring a
 * private file into a folder that is shared later. */
tslt_status tslt_attachments_open(tslt_arena *arena, const tslt_file *file, const char *destination,
                                  tslt_attachments *out, tslt_error *error);

#endif
