/* What `diff` needs of a table besides the values of its tensors. */
#ifndef TSLT_FILE_TABLE_COMPARE_H
#define TSLT_FILE_TABLE_COMPARE_H

#include "file/facts.h"
#include "file/file.h"

/* The file itself or, for a table, a copy in which the columns whose nulls or ragged rows only
 * reading shows are marked as not read. The file must outlive the arena. */
tslt_status tslt_table_find_unread(tslt_arena *arena, const tslt_file *file, const tslt_file **out,
                                   tslt_error *error);

/* A `facts` hook: the metadata of the fields that the tensors do not carry. */
tslt_status tslt_table_list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error);

#endif
