#include "tensor/values/transposed.h"

#include "base/bytes.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "tensor/transpose.h"

#include <stdlib.h>

#define SMALLEST (256 * TSLT_KIB)
#define LARGEST (20 * TSLT_MIB)
/* A tile fits the second-level cache. Its rows are padded so that they do not evict each other. */
#define TILE ((size_t)256)
#define PITCH(self) (TILE * (self)->width + 64)

typedef struct matrices {
    tslt_blob bytes[2];
    tslt_window windows[2];
    size_t rows, columns; /* of the first */
    size_t width;         /* of an element */
    uint8_t *tiles;       /* one for each worker */
    atomic_bool differ;
} matrices;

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
    size_t rows = tslt_min(TILE, self->rows - top), columns = tslt_min(TILE, self->columns - left);
    size_t width = self->width, pitch = PITCH(self);
    uint8_t *tile = self->tiles + worker * TILE * pitch;
    tslt_transposition turned = {.to = tile,
                                 .from = self->windows[1].data + width * (left * self->rows + top),
                                 .to_pitch = (int64_t)pitch,
                                 .from_pitch = (int64_t)(width * self->rows),
                                 .rows = (int64_t)rows,
                                 .columns = (int64_t)columns};
    if (!self->differ)
        tslt_transpose(&turned, width);
    const uint8_t *own = self->windows[0].data + width * (top * self->columns + left);
    for (size_t row = 0; row < rows && !self->differ; row++)
        if (memcmp(own + width * row * self->columns, tile + row * pitch, width * columns) != 0)
            self->differ = true;
    return TSLT_OK;
}

tslt_status tslt_is_transposed_copy(const tslt_tensor *a, const tslt_tensor *b, bool *out,
                                    tslt_error *error) {
    *out = false;
    size_t width = tslt_dtype_width(a->dtype);
    if (a->dtype != b->dtype || !width || width > 8 || a->rank != 2 || b->rank != 2 ||
        a->shape[0] != b->shape[1] || a->shape[1] != b->shape[0] || a->count < SMALLEST / width ||
        a->count > LARGEST / width)
        return TSLT_OK;
    matrices self = {.rows = (size_t)a->shape[0], .columns = (size_t)a->shape[1], .width = width};
    TSLT_TRY(tslt_tensor_bytes(a, &self.bytes[0], error));
    TSLT_TRY(tslt_tensor_bytes(b, &self.bytes[1], error));
    size_t threads = tslt_min(tslt_thread_limit(), tslt_divide_up(width * a->count, TSLT_MIB));
    TSLT_NEED(self.tiles = malloc(threads * TILE * PITCH(&self)), error);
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
