/* Parsing one chunk of a table's lines. */
#ifndef TSLT_FILE_TEXT_PARSE_H
#define TSLT_FILE_TEXT_PARSE_H

#include "file/text/table.h"

typedef struct tslt_parsed {
    uint64_t *indices; /* that of an entry on an axis is indices[axis * stride + entry] */
    size_t stride;
    uint64_t *values;      /* one word each, or two if complex */
    tslt_text_facts facts; /* with lines counted from the chunk's start */
} tslt_parsed;

static inline size_t tslt_text_value_fields(const tslt_text_form *form) {
    return form->is_pattern ? 0 : tslt_dtype_part_count(form->dtype);
}

/* The most entries that `size` bytes can hold. */
static inline uint64_t tslt_text_bound(const tslt_text_form *form, uint64_t size) {
    return size / (2 * (form->rank + tslt_text_value_fields(form))) + 1;
}

/* An entry after the first `most` is a fault. A fault lies on the last line of `out->facts`, which
 * the error leaves to the caller to name. */
tslt_status tslt_text_parse(const tslt_text_form *form, tslt_string lines, uint64_t most,
                            tslt_parsed *out, tslt_error *error);

/* Adds the entries of short, ordinary lines whose indices are at most `lengths`, and returns the
 * start of the first line that is not one. It leaves the lines to the caller to count. */
const char *tslt_text_parse_avx2(const tslt_text_form *form, const uint64_t *lengths,
                                 const char *at, const char *last, uint64_t most, tslt_parsed *out);

#endif
