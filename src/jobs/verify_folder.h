/* Verifying every model file in a folder and its subfolders. */
#ifndef TSLT_JOBS_VERIFY_FOLDER_H
#define TSLT_JOBS_VERIFY_FOLDER_H

#include "file/format.h"

/* `folder` has been listed and not read. Each finding's message starts with its file. */
tslt_status tslt_verify_folder(const tslt_file *folder, const tslt_options *options,
                               tslt_findings *findings, tslt_error *error);

#endif
