#include "statistics.h"

#include <inttypes.h>
#include <math.h>

void add_statistics_headings(table *rows) {
    static const char *const headings[] = {"Min",   "Max", "Mean", "Deviation",
                                           "Zeros", "NaN", "Inf"};
    for (size_t i = 0; i < sizeof headings / sizeof *headings; i++)
        table_add(rows, headings[i]);
}

static void add_rounded(table *rows, double value) {
    if (!isnan(value))
        fprintf(rows->cell, "%.6g", value);
    table_next(rows);
}

/* Only a sparse tensor has too many elements to count. */
static void add_count(table *rows, uint64_t count, bool is_short) {
    fprintf(rows->cell, "%s%" PRIu64, is_short ? "over " : "", count);
    table_next(rows);
}

void add_statistics(table *rows, const tslt_statistics *statistics) {
    if (!statistics) {
        for (const char *column = STATISTICS_ALIGNMENTS; *column; column++)
            table_next(rows);
        return;
    }
    table_add(rows, isnan(statistics->minimum) ? "" : statistics->minimum_text);
    table_add(rows, isnan(statistics->maximum) ? "" : statistics->maximum_text);
    add_rounded(rows, statistics->mean);
    add_rounded(rows, statistics->deviation);
    add_count(rows, statistics->zeros, statistics->count == UINT64_MAX);
    add_count(rows, statistics->nans, false);
    add_count(rows, statistics->infinities, false);
}
