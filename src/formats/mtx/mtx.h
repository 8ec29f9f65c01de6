/* Matrix Market: a banner, comments, a size line, and then a table of entries. */
#ifndef TSLT_FORMATS_MTX_H
#define TSLT_FORMATS_MTX_H

#include "file/text/table.h"

typedef enum tslt_symmetry {
    TSLT_GENERAL,
    TSLT_SYMMETRIC,
    TSLT_SKEW_SYMMETRIC,
    TSLT_HERMITIAN
} tslt_symmetry;

typedef struct tslt_mtx_header {
    tslt_text_form form; /* of rank 0 for an array */
    tslt_symmetry symmetry;
    int64_t shape[2];
    bool has_comments;
    _Atomic uint64_t odd_line; /* one that SciPy refuses or misreads, as far as the file is read */
} tslt_mtx_header;

/* Both give a tensor that has its shape the whole matrix that a table of the file stands for. */
tslt_status tslt_mtx_set_entries(tslt_tensor *tensor, const tslt_mtx_header *header,
                                 tslt_text_table *table, tslt_error *error);
tslt_status tslt_mtx_set_array(tslt_tensor *tensor, const tslt_mtx_header *header,
                               tslt_text_table *table, tslt_error *error);

#endif
