/* Text with one entry on each line: its coordinates, counted from 1, and then its value. */
#ifndef TSLT_FILE_TEXT_TABLE_H
#define TSLT_FILE_TEXT_TABLE_H

#include "file/format.h"
#include "file/text/lines.h"

#define TSLT_ANY_COUNT UINT64_MAX

typedef struct tslt_text_form {
    const tslt_source *source;
    uint64_t header_lines;
    char comment;
    size_t rank;
    const int64_t *shape; /* NULL if unknown; then a coordinate may be 0, and comes out as -1 */
    tslt_dtype index_dtype;
    tslt_dtype dtype; /* float64, complex128, int64 or uint64 */
    bool is_pattern;  /* there are no values, and each entry gets 1.0 */
    bool is_mirrored; /* the arrays get room for as many entries again */
    uint64_t count;   /* that the header declares, or TSLT_ANY_COUNT */
} tslt_text_form;

/* What is learnt of the entries in passing. */
typedef struct tslt_text_facts {
    uint64_t count, lines;
    uint64_t largest[TSLT_MAX_RANK];    /* coordinate, as written */
    uint64_t zero_lines[TSLT_MAX_RANK]; /* the first line with a 0 on each axis, or 0 */
    uint64_t odd_line;                  /* the first that stricter readers misread, or 0 */
    bool has_large_values;              /* past 2^53, where float64 no longer holds every integer */
} tslt_text_facts;

typedef struct tslt_text_table {
    tslt_text_facts facts;
    void *indices[TSLT_MAX_RANK]; /* counted from 0 */
    void *values;
} tslt_text_table;

/* Parses the entries on all threads. The table lives as long as the arena, or until it is cleared.
 */
tslt_status tslt_text_read(tslt_arena *arena, const tslt_text_form *form, tslt_text_table **out,
                           tslt_error *error);
void tslt_text_clear(tslt_text_table *table);

/* Fails with `cause` and the line of an entry, which it finds by reading the text again. */
tslt_status tslt_text_blame(const tslt_text_form *form, uint64_t entry, const char *code,
                            const char *cause, tslt_error *error);

/* Makes the table the content of a tensor that has its shape. */
tslt_status tslt_text_to_coo(const tslt_text_table *table, const tslt_text_form *form,
                             tslt_tensor *tensor, tslt_error *error);

/* Whether the first line of a file, after its comments, could be an entry. */
bool tslt_text_is_likely(const tslt_source *source, char comment);

/* The tensor as its text should list it: duplicates are merged unless a reader's sum is the same.
 * `*dtype` is the type that the text reads back as. */
tslt_status tslt_text_prepare(tslt_arena *arena, const tslt_tensor **tensor, tslt_dtype *dtype,
                              tslt_error *error);

/* Writes `header`, which it frees, and a line for each entry of a prepared tensor; those of a dense
 * one have no coordinates. The output is gzipped if its name ends in ".gz", or if it replaces a
 * gzipped input. */
tslt_status tslt_text_write(const tslt_contents *contents, tslt_buffer *header,
                            const tslt_tensor *tensor, tslt_dtype dtype, tslt_output *output,
                            tslt_error *error);

#endif
