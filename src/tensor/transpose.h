/* Transposing a matrix in memory. */
#ifndef TSLT_TENSOR_TRANSPOSE_H
#define TSLT_TENSOR_TRANSPOSE_H

#include <stddef.h>
#include <stdint.h>

/* `to` gets `rows` rows of `columns` elements, and `from` has `columns` rows of `rows`. A pitch is
 * the distance in bytes from one row to the next. */
typedef struct tslt_transposition {
    uint8_t *to;
    const uint8_t *from;
    int64_t to_pitch, from_pitch;
    int64_t rows, columns;
} tslt_transposition;

/* For elements of 1, 2, 4 or 8 bytes. */
void tslt_transpose(const tslt_transposition *matrix, size_t width);

#endif
