/* Tensors in and out through the Arrow C Data Interface, without copying. */
#ifndef TENSLATE_CORE_ARROW_DATA_H
#define TENSLATE_CORE_ARROW_DATA_H

#include "tenslate/core/tensor.h"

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

/* Makes a tensor of a plain, fixed-size list or fixed_shape_tensor array, which may be a slice. A
 * null is an error. The call takes over `array`, also when it fails, and only reads `schema`. */
TSLT_API tslt_status tslt_tensor_import_arrow(const struct ArrowSchema *schema,
                                              struct ArrowArray *array, tslt_tensor **out,
                                              tslt_error *error);

/* The same for all the arrays of a stream, end to end. The call releases the stream. */
TSLT_API tslt_status tslt_tensor_import_arrow_stream(struct ArrowArrayStream *stream,
                                                     tslt_tensor **out, tslt_error *error);

#endif
