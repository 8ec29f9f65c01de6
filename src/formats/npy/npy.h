/* NumPy's array file: a magic string, a header that is a Python dict, then the elements. */
#ifndef TSLT_FORMATS_NPY_H
#define TSLT_FORMATS_NPY_H

#include "file/format.h"

#define TSLT_NPY_MAGIC "\x93NUMPY"
#define TSLT_NPY_DTYPES                                                                            \
    (TSLT_BIT(TSLT_BOOL) | TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES | TSLT_COMPLEX_DTYPES |          \
     TSLT_BIT(TSLT_STRING))

#define TSLT_NPY_RECORDS "structured records"

typedef struct tslt_npy_type {
    tslt_dtype dtype;
    const char *unread; /* what the elements are, if tenslate has no type for them */
    uint64_t item_size; /* 0 for unread elements whose size is not known */
    bool unicode;       /* strings are UTF-32, not bytes */
    bool big_endian;
    bool is_pickled;
    char spelling[24]; /* for messages; empty for a list of fields */
} tslt_npy_type;

/* False if NumPy has no such type. */
bool tslt_npy_parse_type(tslt_string text, tslt_npy_type *out);
void tslt_npy_append_type(tslt_buffer *out, const tslt_npy_type *type);

/* Why NumPy refuses a header that tenslate reads. */
typedef struct tslt_npy_flaw {
    tslt_severity severity;
    const char *code, *message;
} tslt_npy_flaw;

typedef struct tslt_npy_header {
    uint64_t size; /* where the elements start */
    tslt_npy_type type;
    bool fortran_order;
    size_t rank;
    int64_t shape[TSLT_MAX_RANK];
    const tslt_npy_flaw *flaw; /* or NULL */
} tslt_npy_header;

tslt_status tslt_npy_read_header(const tslt_blob *array, tslt_npy_header *out, tslt_error *error);

/* Appends a header whose size is a multiple of 64. */
void tslt_npy_append_header(tslt_buffer *out, const tslt_npy_header *header);

/* Gives `tensor` its shape and content, and says how many bytes of `array` follow those. An
 * array of unread elements gets a fault that says so. */
tslt_status tslt_npy_describe(tslt_tensor *tensor, const tslt_npy_header *header, tslt_blob array,
                              uint64_t *unused, tslt_error *error);

/* An array ready to be written: its header, then its elements. */
typedef struct tslt_npy_parts {
    tslt_string head;
    tslt_blob body;
} tslt_npy_parts;

/* For a resolved, dense tensor. The parts live in the arena. `old` is the header of the array that
 * it stands for, or is zeroed: bytes do not become str, and with `keeps_form` the byte order, the
 * order of axes and the width of strings stay too. */
tslt_status tslt_npy_encode(tslt_arena *arena, const tslt_tensor *tensor,
                            const tslt_npy_header *old, bool keeps_form, tslt_npy_parts *out,
                            tslt_error *error);

/* Fixed-width strings, padded with NULs. */
tslt_status tslt_npy_describe_strings(tslt_tensor *tensor, const tslt_npy_header *header,
                                      tslt_blob items, tslt_error *error);
/* Changes `type` as far as the strings need: to bytes if any is not UTF-8, and to a greater width.
 */
tslt_status tslt_npy_encode_strings(tslt_arena *arena, const tslt_tensor *tensor,
                                    tslt_npy_type *type, tslt_blob *out, tslt_error *error);

#endif
