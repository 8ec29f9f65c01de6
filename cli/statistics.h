/* A tensor's statistics, as `show` and `ls --stats` print them. */
#ifndef TSLT_CLI_STATISTICS_H
#define TSLT_CLI_STATISTICS_H

#include "print.h"

#define STATISTICS_ALIGNMENTS "rrrrrrr"

void add_statistics_headings(table *rows);
/* NULL gives empty cells. */
void add_statistics(table *rows, const tslt_statistics *statistics);

#endif
