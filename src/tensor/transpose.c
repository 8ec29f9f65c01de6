#include "tensor/transpose.h"

#include "base/cpu.h"

#include <string.h>

#define LINE 64

/* Every CPU has vectors of this size. */
typedef uint8_t vector __attribute__((vector_size(16)));

#define PLACE(width, half, i)                                                                      \
    ((i) / (width) % 2 * 16 + (half)*8 + (i) / (2 * (width)) * (width) + (i) % (width))
#define PLACES_4(w, half, i)                                                                       \
    PLACE(w, half, i), PLACE(w, half, (i) + 1), PLACE(w, half, (i) + 2), PLACE(w, half, (i) + 3)
#define ZIP(a, b, w, half)                                                                         \
    __builtin_shufflevector(a, b, PLACES_4(w, half, 0), PLACES_4(w, half, 4),                      \
                            PLACES_4(w, half, 8), PLACES_4(w, half, 12))

/* The elements of one half of `a` and of `b`, taking turns. */
#define INTERLEAVE(a, b, width, half)                                                              \
    ((width) == 1   ? ZIP(a, b, 1, half)                                                           \
     : (width) == 2 ? ZIP(a, b, 2, half)                                                           \
     : (width) == 4 ? ZIP(a, b, 4, half)                                                           \
                    : ZIP(a, b, 8, half))

/* A square of one vector a row. Each round pairs a row with the one half the square below it. */
TSLT_INLINE void transpose_square(uint8_t *to, int64_t to_pitch, const uint8_t *from,
                                  int64_t from_pitch, int64_t width) {
    const int64_t side = 16 / width;
    vector rows[16], next[16];
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        memcpy(&rows[i], from + i * from_pitch, sizeof *rows);
#pragma GCC unroll 4
    for (int64_t done = 1; done < side; done *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < side / 2; i++) {
            next[2 * i] = INTERLEAVE(rows[i], rows[i + side / 2], width, 0);
            next[2 * i + 1] = INTERLEAVE(rows[i], rows[i + side / 2], width, 1);
        }
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            rows[i] = next[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        memcpy(to + i * to_pitch, &rows[i], sizeof *rows);
}

/* Fills a few rows of the result at a time, from left to right, and fetches the next few. */
TSLT_INLINE void transpose_as(tslt_transposition m, int64_t width) {
    const int64_t side = 16 / width;
    int64_t whole_rows = m.rows / side * side, whole_columns = m.columns / side * side;
    for (int64_t row = 0; row < whole_rows; row += side)
        for (int64_t column = 0; column < whole_columns; column += side) {
            uint8_t *to = m.to + row * m.to_pitch + column * width;
            if (column * width % LINE == 0 && row + 2 * side <= m.rows)
                for (int64_t i = side; i < 2 * side; i++)
                    __builtin_prefetch(to + i * m.to_pitch, 1);
            transpose_square(to, m.to_pitch, m.from + column * m.from_pitch + row * width,
                             m.from_pitch, width);
        }
    for (int64_t row = whole_columns < m.columns ? 0 : whole_rows; row < m.rows; row++)
        for (int64_t column = row < whole_rows ? whole_columns : 0; column < m.columns; column++)
            memcpy(m.to + row * m.to_pitch + column * width,
                   m.from + column * m.from_pitch + row * width, (size_t)width);
}

TSLT_INLINE void transpose_body(const tslt_transposition *matrix, size_t width) {
    if (width == 1)
        transpose_as(*matrix, 1);
    else if (width == 2)
        transpose_as(*matrix, 2);
    else if (width == 4)
        transpose_as(*matrix, 4);
    else
        transpose_as(*matrix, 8);
}
TSLT_VOID_KERNEL(transpose, (const tslt_transposition *matrix, size_t width), (matrix, width))

/* The lines of this many rows of `from` stay in the first-level cache until they are used up. */
#define STRIP 256

void tslt_transpose(const tslt_transposition *matrix, size_t width) {
    for (int64_t left = 0; left < matrix->columns; left += STRIP) {
        tslt_transposition strip = *matrix;
        strip.to += left * (int64_t)width;
        strip.from += left * matrix->from_pitch;
        strip.columns = matrix->columns - left < STRIP ? matrix->columns - left : STRIP;
        transpose(&strip, width);
    }
}
