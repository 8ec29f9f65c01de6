#include "tensor/gather.h"

#include "base/bytes.h"
#include "base/cpu.h"
#include "tensor/transpose.h"

#include <stdlib.h>

/* A staged box fits the second-level cache. */
#define STAGE_SIZE ((uint64_t)256 << 10)
/* Reading across a gap this wide costs about as much as a second read. */
#define CHEAP_GAP 2048

TSLT_INLINE void swap_body(uint8_t *data, size_t size, size_t unit) {
    if (unit == 2)
        for (size_t at = 0; at < size; at += 2)
            tslt_store_u16(data + at, __builtin_bswap16(tslt_load_u16(data + at)));
    else if (unit == 4)
        for (size_t at = 0; at < size; at += 4)
            tslt_store_u32(data + at, __builtin_bswap32(tslt_load_u32(data + at)));
    else
        for (size_t at = 0; at < size; at += 8)
            tslt_store_u64(data + at, __builtin_bswap64(tslt_load_u64(data + at)));
}

TSLT_VOID_KERNEL(swap, (uint8_t * data, size_t size, size_t unit), (data, size, unit))

void tslt_swap_bytes(void *data, size_t size, size_t unit) {
    swap(data, size, unit);
}

/* Goes down the rows in strips one cache line wide, so that a transpose uses each line it loads. */
TSLT_INLINE void copy_plane_of(uint8_t *to, const uint8_t *from, tslt_stored_axis rows,
                               tslt_stored_axis columns, size_t width) {
    const int64_t strip = width < 8 ? 64 / (int64_t)width : 8, band = 64;
    for (int64_t top = 0; top < rows.count; top += band) {
        int64_t bottom = top + band < rows.count ? top + band : rows.count, left = 0;
        for (; left + strip <= columns.count; left += strip)
            for (int64_t row = top; row < bottom; row++)
                for (int64_t column = left; column < left + strip; column++)
                    memcpy(to + row * rows.to + column * (int64_t)width,
                           from + row * rows.from + column * columns.from, width);
        for (; left < columns.count; left++)
            for (int64_t row = top; row < bottom; row++)
                memcpy(to + row * rows.to + left * (int64_t)width,
                       from + row * rows.from + left * columns.from, width);
    }
}

static void copy_plane(uint8_t *to, const uint8_t *from, tslt_stored_axis rows,
                       tslt_stored_axis columns, size_t width) {
    if (columns.from == (int64_t)width) {
        for (int64_t row = 0; row < rows.count; row++)
            memcpy(to + row * rows.to, from + row * rows.from, (size_t)columns.count * width);
        return;
    }
    if (rows.from == (int64_t)width && width <= 8 && !(width & (width - 1))) {
        tslt_transpose(&(tslt_transposition){.to = to,
                                             .from = from,
                                             .to_pitch = rows.to,
                                             .from_pitch = columns.from,
                                             .rows = rows.count,
                                             .columns = columns.count},
                       width);
        return;
    }
    switch (width) {
    case 1:
        copy_plane_of(to, from, rows, columns, 1);
        break;
    case 2:
        copy_plane_of(to, from, rows, columns, 2);
        break;
    case 4:
        copy_plane_of(to, from, rows, columns, 4);
        break;
    case 8:
        copy_plane_of(to, from, rows, columns, 8);
        break;
    case 16:
        copy_plane_of(to, from, rows, columns, 16);
        break;
    default:
        copy_plane_of(to, from, rows, columns, width);
    }
}

static void copy_planes(uint8_t *to, const uint8_t *from, const tslt_stored_axis *axes, size_t rank,
                        size_t width) {
    if (rank == 2) {
        copy_plane(to, from, axes[0], axes[1], width);
        return;
    }
    for (int64_t i = 0; i < axes->count; i++)
        copy_planes(to + i * axes->to, from + i * axes->from, axes + 1, rank - 1, width);
}

/* The plane is the result's last axis and whichever other axis is stored most closely. */
static void copy_box(uint8_t *to, const uint8_t *from, const tslt_stored_axis *axes, size_t rank,
                     size_t width) {
    tslt_stored_axis order[TSLT_MAX_RANK + 1];
    order[0] = (tslt_stored_axis){1, 0, 0};
    size_t used = 1;
    for (size_t i = 0; i + 1 < rank; i++) {
        if (axes[i].count == 1)
            continue;
        order[used] = axes[i];
        if (used > 1 && llabs(order[used - 1].from) < llabs(axes[i].from)) {
            order[used] = order[used - 1];
            order[used - 1] = axes[i];
        }
        used++;
    }
    order[used++] = axes[rank - 1];
    copy_planes(to, from, order, used, width);
}

typedef struct staging {
    const tslt_arrangement *stored;
    uint8_t *stage;
    size_t order[TSLT_MAX_RANK]; /* the axes, most closely stored first */
} staging;

static tslt_status read_runs(const staging *work, const tslt_stored_axis *box,
                             const tslt_stored_axis *staged, size_t level, size_t run_levels,
                             int64_t offset, size_t run_size, uint8_t *to, tslt_error *error) {
    if (level == run_levels)
        return tslt_blob_read(&work->stored->blob, (uint64_t)offset, run_size, to, error);
    size_t axis = work->order[level - 1];
    for (int64_t i = 0; i < box[axis].count; i++)
        TSLT_TRY(read_runs(work, box, staged, level - 1, run_levels, offset + i * box[axis].from,
                           run_size, to + i * staged[axis].from, error));
    return TSLT_OK;
}

/* Reads the box's runs side by side into the stage and copies from there. False if too large. */
static bool try_staging(const staging *work, const tslt_stored_axis *box, int64_t first,
                        uint8_t *to, tslt_status *status, tslt_error *error) {
    size_t rank = work->stored->rank, level = 0;
    uint64_t run_size = work->stored->width;
    int64_t lead = 0; /* how far negative strides reach back from the first element */
    for (; level < rank; level++) {
        tslt_stored_axis axis = box[work->order[level]];
        if (axis.count > 1 && (uint64_t)llabs(axis.from) > run_size + CHEAP_GAP)
            break;
        run_size += (uint64_t)(llabs(axis.from) * (axis.count - 1));
        lead -= axis.from < 0 ? axis.from * (axis.count - 1) : 0;
    }
    tslt_stored_axis staged[TSLT_MAX_RANK];
    memcpy(staged, box, rank * sizeof *box);
    /* Runs an odd number of cache lines apart do not evict one another. */
    uint64_t size = run_size < 256 || level == rank ? run_size : tslt_round_up(run_size, 64) | 64;
    for (size_t outer = level; outer < rank; outer++) {
        staged[work->order[outer]].from = (int64_t)size;
        if (!tslt_multiply(size, box[work->order[outer]].count, &size))
            return false;
    }
    if (size > STAGE_SIZE + work->stored->width)
        return false;
    *status = read_runs(work, box, staged, rank, level, first - lead, run_size, work->stage, error);
    if (*status == TSLT_OK)
        copy_box(to, work->stage + lead, staged, rank, work->stored->width);
    return true;
}

static tslt_status fetch_box(const staging *work, tslt_stored_axis *box, int64_t first, uint8_t *to,
                             tslt_error *error) {
    const tslt_arrangement *stored = work->stored;
    tslt_status status = TSLT_OK;
    if (!work->stage) {
        copy_box(to, stored->blob.data + first, box, stored->rank, stored->width);
        return TSLT_OK;
    }
    if (try_staging(work, box, first, to, &status, error))
        return status;
    /* Halve the axis stored farthest apart, unless that leaves the result only short runs. */
    size_t level = stored->rank - 1;
    while (level > 0 && box[work->order[level]].count == 1)
        level--;
    tslt_stored_axis *cut = &box[work->order[level]];
    if (cut == &box[stored->rank - 1] && (size_t)cut->count * stored->width <= 256)
        for (size_t lower = 0; lower < level; lower++)
            cut = box[work->order[lower]].count > 1 ? &box[work->order[lower]] : cut;
    int64_t whole = cut->count, half = whole / 2;
    cut->count = half;
    status = fetch_box(work, box, first, to, error);
    cut->count = whole - half;
    if (status == TSLT_OK)
        status = fetch_box(work, box, first + half * cut->from, to + half * cut->to, error);
    cut->count = whole;
    return status;
}

/* Makes `box` the largest one that starts at `offset` in the result and has at most `size` bytes,
 * and returns its size. */
static uint64_t next_box(const tslt_arrangement *stored, uint64_t offset, uint64_t size,
                         tslt_stored_axis *box, int64_t *first) {
    uint64_t taken = 0;
    *first = stored->first;
    for (size_t i = 0; i < stored->rank; i++) {
        box[i] = stored->axes[i];
        if (taken)
            continue;
        uint64_t step = (uint64_t)box[i].to, index = offset / step;
        offset %= step;
        *first += (int64_t)index * box[i].from;
        uint64_t steps = offset ? 0 : tslt_min(size / step, (uint64_t)box[i].count - index);
        box[i].count = (int64_t)tslt_max(steps, 1);
        taken = steps * step;
    }
    return taken;
}

tslt_status tslt_gather(const tslt_arrangement *stored, uint64_t offset, size_t size, void *out,
                        tslt_error *error) {
    staging work = {stored};
    if (!stored->blob.data || tslt_blob_is_mapped(&stored->blob)) {
        work.stage = malloc(STAGE_SIZE + stored->width);
        TSLT_NEED(work.stage, error);
    }
    for (size_t i = 0; i < stored->rank; i++) {
        size_t at = i;
        for (; at && llabs(stored->axes[work.order[at - 1]].from) > llabs(stored->axes[i].from);
             at--)
            work.order[at] = work.order[at - 1];
        work.order[at] = i;
    }
    tslt_status status = TSLT_OK;
    for (uint64_t done = 0, taken; done < size && status == TSLT_OK; done += taken) {
        tslt_stored_axis box[TSLT_MAX_RANK] = {{0}};
        int64_t first;
        taken = next_box(stored, offset + done, size - done, box, &first);
        status = fetch_box(&work, box, first, (uint8_t *)out + done, error);
    }
    free(work.stage);
    return status;
}
