/* A tensor's statistics, as `show` and `ls --stats` print them. */
#ifndef TSLT_CLI_STATISTICS_H
#define TSLT_CLI_STATISTICS_H

#include "print.h"

#define STATISTICS_ALIGNMENTS "rrrrrrr"

/* One for each tensor of the file, to be freed. A broken tensor's is left zero. */
tslt_status measure_file(const tslt_file *file, tslt_statistics **out, tslt_error *error);

/* False for strings and for a broken tensor. */
bool has_statistics(const tslt_tensor *tensor);

void add_statistics_headings(table *rows);
/* NULL gives empty cells. */
void add_statistics(table *rows, const tslt_statistics *statistics);
void print_json_statistics(const tslt_statistics *statistics);

#endif
