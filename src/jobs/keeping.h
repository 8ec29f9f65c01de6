/* Refusing the saves that would lose what the user cannot have meant to lose. */
#ifndef TSLT_JOBS_KEEPING_H
#define TSLT_JOBS_KEEPING_H

#include "file/file.h"

/* For a composed file: fails if one of its tensors comes from the file at `path`, and that file
 * holds more than tensors and metadata. */
tslt_status tslt_spare_origin(const tslt_file *composed, const char *path, tslt_error *error);

#endif
