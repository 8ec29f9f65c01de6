/* Printing text from a file so that it stays text. */
#ifndef TSLT_CLI_PRINT_H
#define TSLT_CLI_PRINT_H

#include "tenslate/tenslate.h"

#include <stdio.h>

void print_text(FILE *stream, tslt_string text);

/* As much of a long text as suits a line. */
tslt_string cut_short(tslt_string text);

/* Prints and frees a result's JSON, if making it has succeeded. */
tslt_status print_json(tslt_status made, char *const *json);

void print_count(FILE *stream, uint64_t count);            /* 1,024 */
void print_shape(FILE *stream, const tslt_tensor *tensor); /* [batch=2, 3] */
void print_size(FILE *stream, uint64_t bytes);             /* 1.5 GiB */

/* Rows whose cells line up. Print each cell to `cell`, and end it with table_next. */
typedef struct table {
    const char *alignments; /* 'l' or 'r' for each column */
    FILE *cell;
    char *text;
    size_t size;
} table;

void table_start(table *rows, const char *alignments);
void table_next(table *rows);
void table_add(table *rows, const char *text);

/* Prints the table, without columns that are empty below the first row, and frees it. */
void table_print(table *rows, size_t indent, bool has_heading);

#endif
