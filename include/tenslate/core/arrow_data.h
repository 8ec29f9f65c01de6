/* Tensors in and out through the Arrow C Data Interface, without copying. */
#ifndef TENSLATE_CORE_ARROW_DATA_H
#define TENSLATE_CORE_ARROW_DATA_H

#include "tenslate/core/file.h"

/* Arrow fixes these structs and their guards, so that each project can declare them for itself. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

#endif

/* Exports a dense tensor with its first axis as the rows: a plain array at rank 1, and otherwise a
 * fixed_shape_tensor. A row-major view is shared; anything else, and booleans, which Arrow packs
 * into bits, is copied. Release each result through its own `release`. */
TSLT_API tslt_status tslt_tensor_export_arrow(const tslt_tensor *tensor, struct ArrowSchema *schema,
                                              struct ArrowArray *array, tslt_error *error);

/* The same in the type that `requested` describes, where the tensor can take it: lists of any kind,
 * one for each axis of a row or one for them all, of numbers that it casts to or of strings. Any
 * other request is ignored, so look at `schema`. `requested` is only read, and may be NULL. */
TSLT_API tslt_status tslt_tensor_export_arrow_as(const tslt_tensor *tensor,
                                                 const struct ArrowSchema *requested,
                                                 struct ArrowSchema *schema,
                                                 struct ArrowArray *array, tslt_error *error);

/* Makes a tensor of an array, which may be a slice, by the rules for a file's columns. Ragged rows
 * are an error, and so is a null unless it stands for a float. The call takes over `array`, also
 * when it fails, and only reads `schema`. */
TSLT_API tslt_status tslt_tensor_import_arrow(const struct ArrowSchema *schema,
                                              struct ArrowArray *array, tslt_tensor **out,
                                              tslt_error *error);

/* The same for all the arrays of a stream, end to end. The call releases the stream. */
TSLT_API tslt_status tslt_tensor_import_arrow_stream(struct ArrowArrayStream *stream,
                                                     tslt_tensor **out, tslt_error *error);

/* Opens a stream of record batches as a file of its columns. The call releases the stream. */
TSLT_API tslt_status tslt_file_import_arrow_stream(struct ArrowArrayStream *stream, tslt_file **out,
                                                   tslt_error *error);

/* Whether the file's tensors are the columns of a table. Some may then be unreadable though legal,
 * and tslt_file_select leaves those out. */
TSLT_API bool tslt_file_is_table(const tslt_file *file);

#endif
