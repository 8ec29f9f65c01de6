/* Where a sparse tensor's entries lie, as a grid of densities. The first axis goes down and the
 * last across. */
#include "jobs/report/report.h"
#include "tensor/element.h"
#include "tensor/sparse/sparse.h"

#include <math.h>

#define SAMPLES 1000000
#define FEWEST_CELLS 8 /* along a short axis that is long enough for them */

typedef struct axis {
    uint64_t length;
    size_t cells;
} axis;

/* Cells are about square, and their sizes along an axis differ by at most one. */
static axis divide(uint64_t length, uint64_t longest, size_t side) {
    uint64_t size = tslt_min(tslt_divide_up(longest, side), tslt_divide_up(length, FEWEST_CELLS));
    TSLT_INVARIANT(length && size && size <= length);
    return (axis){.length = length, .cells = length / size};
}

static size_t cell_of(axis along, int64_t coordinate) {
    return (size_t)((unsigned __int128)coordinate * along.cells / along.length);
}

static uint64_t start_of(axis along, size_t cell) {
    return (uint64_t)(((unsigned __int128)cell * along.length + along.cells - 1) / along.cells);
}

static double size_of(axis along, size_t cell) {
    return (double)(start_of(along, cell + 1) - start_of(along, cell));
}

void tslt_report_picture(tslt_buffer *json, const tslt_tensor *sparse, size_t side) {
    size_t last = sparse->rank - 1;
    uint64_t height = last ? (uint64_t)sparse->shape[0] : 1, width = (uint64_t)sparse->shape[last];
    axis down = divide(height, tslt_max(height, width), side);
    axis across = divide(width, tslt_max(height, width), side);
    double cells[TSLT_PICTURE_SIDE * TSLT_PICTURE_SIDE] = {0}, most = 0, depth = 1;
    uint64_t nnz = sparse->sparse->nnz, step = tslt_divide_up(nnz, SAMPLES);
    for (uint64_t at = 0; at < nnz; at += step) {
        /* Even steps could fall in with the length of the rows. */
        uint64_t run = tslt_min(step, nnz - at);
        int64_t place[TSLT_MAX_RANK];
        tslt_stored_place(sparse, at + tslt_hash(&at, sizeof at, 0) % run, place);
        size_t row = last ? cell_of(down, place[0]) : 0;
        cells[row * across.cells + cell_of(across, place[last])] += (double)run;
    }
    size_t count = down.cells * across.cells;
    for (size_t cell = 0; cell < count; cell++) {
        cells[cell] /= size_of(down, cell / across.cells) * size_of(across, cell % across.cells);
        most = fmax(most, cells[cell]);
    }
    for (size_t between = 1; between < last; between++)
        depth *= (double)sparse->shape[between];
    tslt_report_number(json, "height", (double)height);
    tslt_report_number(json, "width", (double)width);
    tslt_report_number(json, "density", (double)nnz / (depth * (double)height * (double)width));
    tslt_report_number(json, "peak", most / depth);
    /* A cell's digit grows with the root of its density, so that thin regions show. */
    tslt_buffer_printf(json, ",\"columns\":%zu,\"picture\":\"", across.cells);
    for (size_t cell = 0; cell < count; cell++)
        tslt_buffer_fill(json, (char)('0' + (int)ceil(9 * sqrt(cells[cell] / most))), 1);
    tslt_buffer_text(json, "\"");
}
