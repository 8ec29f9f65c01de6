/* Files that stand where a tensor file was expected. */
#ifndef TSLT_FILE_WRONG_CONTENT_H
#define TSLT_FILE_WRONG_CONTENT_H

#include "file/format.h"

/* Fails for what a broken download leaves: a Git LFS pointer or a saved web page. */
tslt_status tslt_refuse_failed_download(const tslt_source *source, tslt_error *error);

/* What the file is, such as "a zip archive", if it is of a well-known other kind; else NULL. */
const char *tslt_foreign_kind(const tslt_source *source);

/* For content that no format claims: fails if it is of a well-known other kind, or if it is text,
 * such as a server's reply. `expected` may be NULL. */
tslt_status tslt_refuse_foreign(const tslt_source *source, const tslt_format *expected,
                                tslt_error *error);

/* Adds the likely cause to a fault that lies in a run of zeros. */
void tslt_explain_zeros(const tslt_source *source, tslt_error *error);

#endif
