#include "statistics.h"

#include "console.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool has_statistics(const tslt_tensor *tensor) {
    return !tslt_tensor_fault(tensor) && tslt_tensor_dtype(tensor) != TSLT_STRING;
}

tslt_status measure_file(const tslt_file *file, tslt_statistics **out, tslt_error *error) {
    size_t count = tslt_file_tensor_count(file);
    const tslt_tensor **tensors = console_need(calloc(count + 1, sizeof *tensors));
    *out = console_need(calloc(count + 1, sizeof **out));
    tslt_status status = TSLT_OK;
    /* Each run of tensors that have statistics is measured at once. */
    for (size_t first = 0, end = 0; first < count && status == TSLT_OK; first = ++end) {
        while (end < count && has_statistics(tensors[end] = tslt_file_tensor_at(file, end)))
            end++;
        status = tslt_tensor_statistics(tensors + first, end - first, *out + first, error);
    }
    free(tensors);
    return status;
}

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

/* The double is exact but for a large integer, whose text is. */
static void print_json_extreme(double value, const char *text) {
    if (fabs(value) < 0x1p53 || strpbrk(text, ".e"))
        printf("%.17g", value);
    else
        fputs(text, stdout);
}

void print_json_statistics(const tslt_statistics *statistics) {
    if (!statistics) {
        fputs("null", stdout);
        return;
    }
    fputs("{\"minimum\": ", stdout);
    if (isnan(statistics->minimum)) {
        fputs("null, \"maximum\": null, \"mean\": null, \"deviation\": null", stdout);
    } else {
        print_json_extreme(statistics->minimum, statistics->minimum_text);
        fputs(", \"maximum\": ", stdout);
        print_json_extreme(statistics->maximum, statistics->maximum_text);
        printf(", \"mean\": %.17g, \"deviation\": %.17g", statistics->mean, statistics->deviation);
    }
    printf(", \"zeros\": %" PRIu64 ", \"nans\": %" PRIu64 ", \"infinities\": %" PRIu64 "}",
           statistics->zeros, statistics->nans, statistics->infinities);
}
