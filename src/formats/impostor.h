/* Files that stand where a tensor file was expected. */
#ifndef TSLT_FORMATS_IMPOSTOR_H
#define TSLT_FORMATS_IMPOSTOR_H

#include "base/source.h"

/* Fails for what a broken download leaves: a Git LFS pointer or a saved web page. */
tslt_status tslt_refuse_failed_download(const tslt_source *source, tslt_error *error);

/* What the file is, such as "a zip archive", if it is of a well-known other kind; else NULL. */
const char *tslt_foreign_kind(const tslt_source *source);

#endif
