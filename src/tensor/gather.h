/* Copying elements out of a strided arrangement. */
#ifndef TSLT_TENSOR_GATHER_H
#define TSLT_TENSOR_GATHER_H

#include "tensor/tensor.h"

typedef struct tslt_stored_axis {
    int64_t count;
    int64_t from; /* bytes between neighbours where they are stored */
    int64_t to;   /* and in the row-major result */
} tslt_stored_axis;

/* Elements of `width` bytes along one or more axes, all of which lie in `blob`. */
typedef struct tslt_arrangement {
    tslt_blob blob;
    int64_t first;
    size_t width;
    size_t rank;
    const tslt_stored_axis *axes;
} tslt_arrangement;

/* Copies a range of whole elements of the row-major result, in bounded memory. */
tslt_status tslt_gather(const tslt_arrangement *stored, uint64_t offset, size_t size, void *out,
                        tslt_error *error);

/* Reverses each `unit` of 2, 4 or 8 bytes in place. */
void tslt_swap_bytes(void *data, size_t size, size_t unit);

#endif
