/* A folder of numbered files with one schema, as one table. */
#ifndef TSLT_FILE_TABLE_PARTS_H
#define TSLT_FILE_TABLE_PARTS_H

#include "file/format.h"

/* The two folder hooks of a format whose files have a `table`. The folder's file has no `state`. */
tslt_match tslt_table_probe_folder(const tslt_format *format, const tslt_store_entries *entries);
tslt_status tslt_table_open_folder(tslt_file *file, const tslt_store_entries *entries,
                                   tslt_error *error);

/* Its `verify` hook, which runs that of each part. */
tslt_status tslt_table_verify_parts(const tslt_file *file, tslt_findings *findings,
                                    tslt_error *error);

/* The names of the file's parts, in order. It fails if one is missing, or if there are several
 * sets, such as train and test, and --variant picks none. */
tslt_status tslt_table_find_parts(const tslt_file *file, const tslt_store_entries *entries,
                                  tslt_string **out, size_t *count, tslt_error *error);

#endif
