/* NumPy's array file: a magic string, a header that is a Python dict, then the elements. */
#ifndef TSLT_FORMATS_NPY_H
#define TSLT_FORMATS_NPY_H

#include "file/format.h"

#define TSLT_NPY_MAGIC "\x93NUMPY"
#define TSLT_NPY_DTYPES                                                                            \
    (TSLT_BIT(TSLT_BOOL) | TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES | TSLT_COMPLEX_DTYPES |          \
     TSLT_BIT(TSLT_STRING))

typedef struct tslt_npy_header {
    uint64_t size; /* where the elements start */
    tslt_dtype dtype;
    uint64_t item_size;
    bool unicode; /* strings are UTF-32, not bytes */
    bool big_endian;
    bool fortran_order;
    size_t rank;
    int64_t shape[TSLT_MAX_RANK];
} tslt_npy_header;

tslt_status tslt_npy_read_header(const tslt_blob *array, tslt_npy_header *out, tslt_error *error);

/* Appends a header whose size is a multiple of 64. */
void tslt_npy_append_header(tslt_buffer *out, const tslt_npy_header *header);

/* Gives `tensor` its shape and content, and says how many bytes of `array` follow those. */
tslt_status tslt_npy_describe(tslt_tensor *tensor, const tslt_npy_header *header, tslt_blob array,
                              uint64_t *unused, tslt_error *error);

/* An array ready to be written: its header, then its elements. */
typedef struct tslt_npy_parts {
    tslt_string head;
    tslt_blob body;
} tslt_npy_parts;

/* For a resolved, dense tensor. The parts live in the arena. */
tslt_status tslt_npy_encode(tslt_arena *arena, const tslt_tensor *tensor, tslt_npy_parts *out,
                            tslt_error *error);

/* Fixed-width strings, padded with NULs. */
tslt_status tslt_npy_describe_strings(tslt_tensor *tensor, const tslt_npy_header *header,
                                      tslt_blob items, tslt_error *error);
tslt_status tslt_npy_encode_strings(tslt_arena *arena, const tslt_tensor *tensor,
                                    tslt_npy_header *header, tslt_blob *out, tslt_error *error);

#endif
