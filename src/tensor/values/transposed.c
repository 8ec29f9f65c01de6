#include "tensor/values/transposed.h"

#include "base/bytes.h"
#include "base/cpu.h"
#include "base/limits.h"
#include "base/parallel.h"

#include <stdlib.h>

#define SMALLEST (256 * TSLT_KIB)
#define LARGEST (20 * TSLT_MIB)
/* A tile fits the second-level cache. Its rows are padded so that they do not evict each other. */
#define TILE ((size_t)256)
#define PITCH (TILE * sizeof(uint32_t) + 64)

typedef uint32_t four __attribute__((vector_size(16)));

typedef struct matrices {
    tslt_blob bytes[2];
    tslt_window windows[2];
    size_t rows, columns; /* of the first */
    uint8_t *tiles;       /* one for each worker */
    atomic_bool differ;
} matrices;

/* Two rounds, each of which pairs row i with row i + 2, transpose four rows. */
TSLT_INLINE void turn_block(uint8_t *to, const uint8_t *from, size_t pitch) {
    four rows[4], next[4];
    for (size_t i = 0; i < 4; i++)
        memcpy(&rows[i], from + i * pitch, sizeof *rows);
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < 2; i++) {
            next[2 * i] = __builtin_shufflevector(rows[i], rows[i + 2], 0, 4, 1, 5);
            next[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 2], 2, 6, 3, 7);
        }
        for (size_t i = 0; i < 4; i++)
            rows[i] = next[i];
    }
    for (size_t i = 0; i < 4; i++)
        memcpy(to + i * PITCH, &rows[i], sizeof *rows);
}

TSLT_INLINE void turn_body(uint8_t *tile, const uint8_t *from, size_t pitch, size_t rows,
                           size_t columns) {
    size_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (size_t row = 0; row < whole_rows; row += 4)
        for (size_t column = 0; column < whole_columns; column += 4)
            turn_block(tile + column * PITCH + 4 * row, from + row * pitch + 4 * column, pitch);
    for (size_t row = 0; row < rows; row++)
        for (size_t column = row < whole_rows ? whole_columns : 0; column < columns; column++)
            memcpy(tile + column * PITCH + 4 * row, from + row * pitch + 4 * column, 4);
}
TSLT_VOID_KERNEL(turn,
                 (uint8_t * tile, const uint8_t *from, size_t pitch, size_t rows, size_t columns),
                 (tile, from, pitch, rows, columns))

static tslt_status load_side(void *user, size_t side, size_t worker, tslt_error *error) {
    (void)worker;
    matrices *self = user;
    return tslt_window_move(&self->windows[side], &self->bytes[side], 0, self->bytes[side].size,
                            error);
}

static tslt_status compare_tile(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)error;
    matrices *self = user;
    size_t across = tslt_divide_up(self->columns, TILE);
    size_t top = index / across * TILE, left = index % across * TILE;
    size_t height = tslt_min(TILE, self->rows - top), width = tslt_min(TILE, self->columns - left);
    uint8_t *tile = self->tiles + worker * TILE * PITCH;
    if (!self->differ)
        turn(tile, self->windows[1].data + 4 * (left * self->rows + top), 4 * self->rows, width,
             height);
    const uint8_t *own = self->windows[0].data + 4 * (top * self->columns + left);
    for (size_t row = 0; row < height && !self->differ; row++)
        if (memcmp(own + 4 * row * self->columns, tile + row * PITCH, 4 * width) != 0)
            self->differ = true;
    return TSLT_OK;
}

tslt_status tslt_is_transposed_copy(const tslt_tensor *a, const tslt_tensor *b, bool *out,
                                    tslt_error *error) {
    *out = false;
    if (a->dtype != b->dtype || tslt_dtype_width(a->dtype) != 4 || a->rank != 2 || b->rank != 2 ||
        a->shape[0] != b->shape[1] || a->shape[1] != b->shape[0] || a->count < SMALLEST / 4 ||
        a->count > LARGEST / 4)
        return TSLT_OK;
    matrices self = {.rows = (size_t)a->shape[0], .columns = (size_t)a->shape[1]};
    TSLT_TRY(tslt_tensor_bytes(a, &self.bytes[0], error));
    TSLT_TRY(tslt_tensor_bytes(b, &self.bytes[1], error));
    size_t threads = tslt_min(tslt_thread_limit(), tslt_divide_up(4 * a->count, TSLT_MIB));
    TSLT_NEED(self.tiles = malloc(threads * TILE * PITCH), error);
    tslt_status status = tslt_parallel_for(2, threads, load_side, &self, error);
    if (status == TSLT_OK)
        status =
            tslt_parallel_for(tslt_divide_up(self.rows, TILE) * tslt_divide_up(self.columns, TILE),
                              threads, compare_tile, &self, error);
    tslt_window_close(&self.windows[0]);
    tslt_window_close(&self.windows[1]);
    free(self.tiles);
    *out = !self.differ;
    return status;
}
