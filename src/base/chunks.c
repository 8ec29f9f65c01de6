#include "base/chunks.h"

#include "base/limits.h"
#include "base/memory.h"
#include "base/origin.h"
#include "base/parallel.h"

#include <stdlib.h>

/* Each thread has a window open, and these must add up to a constant. */
#define WINDOW_BUDGET (64 * TSLT_MIB)
#define MAX_BATCHES 65536
/* Threads that work side by side clear, map and evict the same huge pages. */
#define LONG_BATCH (8 * TSLT_CHUNK)
/* What a blob costs however small it is, in bytes of copying. */
#define BLOB_COST 1024
#define CONNECTIONS 8
/* Each batch of remote blobs costs a request. */
#define SHORTEST_REMOTE_BATCH (2 * TSLT_CHUNK)
#define LONGEST_REMOTE_BATCH (256 * TSLT_CHUNK)
#define FILL_STEP (8 * TSLT_CHUNK)

typedef struct spot {
    size_t blob;
    uint64_t offset;
} spot;

/* Batch i runs from starts[i] to starts[i + 1]. */
typedef struct plan {
    const tslt_blob *blobs;
    tslt_chunk_task task;
    void *user;
    const spot *starts;
    tslt_window *windows;
    bool is_remote;
    const size_t *indices; /* of the blobs as the caller has them, if they were sorted */
    tslt_meter *meter;
} plan;

size_t tslt_chunk_size(const tslt_blob *blob) {
    size_t wanted = blob->producer ? blob->producer->chunk : 0;
    return wanted ? tslt_round_up(wanted, 48) : TSLT_CHUNK;
}

size_t tslt_chunk_workers(void) {
    return tslt_max(tslt_thread_limit(), tslt_connection_limit(CONNECTIONS));
}

/* The first offset from `offset` on where another thread can take over, or else the end or more. */
static uint64_t next_cut(const tslt_blob *blob, uint64_t offset) {
    if (offset >= blob->size || !tslt_blob_is_sequential(blob))
        return offset;
    if (!blob->producer->next_piece)
        return blob->size;
    return blob->producer->next_piece(blob->producer, blob->offset + offset) - blob->offset;
}

/* The next chunk starts with a piece if it can, so that no two threads decode or fetch the same. */
static uint64_t chunk_end(const tslt_blob *blob, uint64_t offset) {
    size_t size = tslt_chunk_size(blob);
    uint64_t end = tslt_round_up(offset + 1, size), cut = next_cut(blob, end);
    return cut < blob->size && cut - end < size ? cut : end;
}

static bool has_remote(const tslt_blob *blobs, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (tslt_blob_is_remote(&blobs[i]))
            return true;
    return false;
}

static bool is_before(spot at, spot end) {
    return at.blob < end.blob || (at.blob == end.blob && at.offset < end.offset);
}

/* Where the part of a blob from `at` on, which ends at `end` at the latest, comes from. */
static tslt_blob origin_at(const plan *work, spot at, spot end) {
    uint64_t last = at.blob == end.blob ? end.offset : work->blobs[at.blob].size;
    return tslt_blob_origin(tslt_blob_slice(work->blobs[at.blob], at.offset, last - at.offset));
}

/* Announces as many blobs from `at` on as one request can fetch, and returns the first of the rest.
 */
static size_t announce(const plan *work, spot at, spot end) {
    tslt_blob run = origin_at(work, at, end);
    spot next = {.blob = at.blob + 1};
    if (!run.source)
        return next.blob;
    while (is_before(next, end) && tslt_origin_join(&run, origin_at(work, next, end)))
        next.blob++;
    run.source->expect(run.source, (tslt_extent){.offset = run.offset, .size = run.size});
    return next.blob;
}

static tslt_status run_batch(void *user, size_t batch, size_t worker, tslt_error *error) {
    const plan *work = user;
    spot end = work->starts[batch + 1];
    size_t announced = 0;
    for (spot at = work->starts[batch]; is_before(at, end); at = (spot){.blob = at.blob + 1}) {
        if (work->is_remote && at.blob >= announced)
            announced = announce(work, at, end);
        const tslt_blob *blob = &work->blobs[at.blob];
        uint64_t last = at.blob == end.blob ? end.offset : blob->size;
        tslt_chunk chunk = {.blob = blob,
                            .index = work->indices ? work->indices[at.blob] : at.blob,
                            .offset = at.offset,
                            .worker = worker,
                            .window = &work->windows[worker]};
        for (; chunk.offset < last; chunk.offset += chunk.size) {
            if (chunk.size)
                TSLT_TRY(tslt_progress(chunk.offset, blob->size, error));
            chunk.size = tslt_min(chunk_end(blob, chunk.offset), last) - chunk.offset;
            TSLT_TRY(work->task(work->user, &chunk, error));
            if (work->meter)
                work->meter->done += chunk.size;
        }
    }
    return TSLT_OK;
}

static tslt_status run_serially(const tslt_blob *blobs, size_t count, tslt_chunk_task task,
                                void *user, tslt_error *error) {
    tslt_window window = {0};
    plan work = {.blobs = blobs,
                 .task = task,
                 .user = user,
                 .starts = (spot[]){{0}, {.blob = count}},
                 .windows = &window,
                 .is_remote = has_remote(blobs, count)};
    tslt_status status = run_batch(&work, 0, 0, error);
    tslt_window_close(&window);
    return status;
}

tslt_status tslt_chunks_in_order(const tslt_blob *blob, tslt_chunk_task task, void *user,
                                 tslt_error *error) {
    return run_serially(blob, 1, task, user, error);
}

/* Cuts the blobs into batches that cost at least `target`, and returns how many there are. */
static size_t cut_batches(const tslt_blob *blobs, size_t count, uint64_t target, spot *starts) {
    size_t batches = 0;
    uint64_t cost = 0;
    starts[0] = (spot){0, 0};
    for (size_t i = 0; i < count; i++) {
        size_t chunk = tslt_chunk_size(&blobs[i]);
        uint64_t step = tslt_round_up(target, chunk), offset = 0;
        for (uint64_t cut;
             (cut = next_cut(&blobs[i], offset - offset % chunk + step)) < blobs[i].size;) {
            starts[++batches] = (spot){i, offset = cut};
            cost = 0;
        }
        cost += tslt_min(blobs[i].size - offset, target) + BLOB_COST;
        if (cost >= target || i + 1 == count) {
            starts[++batches] = (spot){i + 1, 0};
            cost = 0;
        }
    }
    return batches;
}

static tslt_status run_batches(plan work, size_t count, uint64_t total, uint64_t target,
                               size_t threads, tslt_error *error) {
    target = tslt_max(target, total / MAX_BATCHES);
    spot *starts = malloc((total / target + 3) * sizeof *starts);
    work.starts = starts;
    work.windows = calloc(threads, sizeof *work.windows);
    tslt_status status =
        starts && work.windows
            ? tslt_parallel_for_metered(cut_batches(work.blobs, count, target, starts), threads,
                                        run_batch, &work, work.meter, error)
            : tslt_fail_memory(error);
    for (size_t i = 0; work.windows && i < threads; i++)
        tslt_window_close(&work.windows[i]);
    free(work.windows);
    free(starts);
    return status;
}

/* Each thread streams one long run of the files. */
static tslt_status run_remote(plan work, size_t count, uint64_t total, size_t threads,
                              tslt_error *error) {
    size_t *indices = tslt_order_by_origin(work.blobs, count);
    tslt_blob *sorted = indices ? malloc(count * sizeof *sorted) : NULL;
    for (size_t i = 0; sorted && i < count; i++)
        sorted[i] = work.blobs[indices[i]];
    work.blobs = sorted;
    work.indices = indices;
    work.is_remote = true;
    work.meter = &(tslt_meter){.total = total};
    uint64_t target =
        tslt_min(tslt_max(total / threads, SHORTEST_REMOTE_BATCH), LONGEST_REMOTE_BATCH);
    tslt_status status =
        sorted ? run_batches(work, count, total, target, threads, error) : tslt_fail_memory(error);
    free(sorted);
    free(indices);
    return status;
}

tslt_status tslt_chunks_for_each(const tslt_blob *blobs, size_t count, tslt_chunk_task task,
                                 void *user, tslt_error *error) {
    uint64_t total = 0, widest = 2 * TSLT_HUGE_PAGE;
    for (size_t i = 0; i < count; i++) {
        if (!tslt_add(total, blobs[i].size, &total) || !tslt_add(total, BLOB_COST, &total))
            return tslt_fail_limit(error, "the data adds up to more than 2^64 bytes");
        widest = tslt_max(widest, tslt_chunk_size(&blobs[i]));
    }
    plan work = {.blobs = blobs, .task = task, .user = user};
    size_t affordable = tslt_max(WINDOW_BUDGET / (2 * widest), 2);
    if (has_remote(blobs, count))
        return run_remote(work, count, total,
                          tslt_min(tslt_connection_limit(CONNECTIONS), affordable), error);
    if (total <= TSLT_CHUNK)
        return run_serially(blobs, count, task, user, error);
    size_t threads = tslt_min(tslt_thread_limit(), affordable);
    uint64_t target = tslt_max(tslt_min(total / (8 * threads), LONG_BATCH), TSLT_CHUNK);
    return run_batches(work, count, total, target, threads, error);
}

static tslt_status copy_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    return tslt_chunk_copy(chunk, ((void *const *)user)[chunk->index], error);
}

typedef struct fill {
    const tslt_blob *blob;
    char *out;
    uint64_t offset;
} fill;

/* Task 0 decodes one step, while task 1 has the kernel clear the pages of the next. */
static tslt_status fill_step(void *user, size_t task, size_t worker, tslt_error *error) {
    (void)worker;
    const fill *at = user;
    uint64_t start = tslt_min(at->offset + task * FILL_STEP, at->blob->size);
    size_t size = tslt_min(FILL_STEP, at->blob->size - start);
    if (!task)
        return tslt_blob_read(at->blob, start, size, at->out + start, error);
    tslt_memory_populate(at->out + start, size);
    return TSLT_OK;
}

/* Only one thread can decode the blob, and faults on fresh memory would take a third of its time.
 * The other stays one step ahead, so a blob that fails early has cost little memory. */
static tslt_status fill_with_helper(const tslt_blob *blob, void *out, tslt_error *error) {
    for (fill at = {blob, out}; at.offset < blob->size; at.offset += FILL_STEP) {
        TSLT_TRY(tslt_progress(at.offset, blob->size, error));
        TSLT_TRY(tslt_parallel_for(2, tslt_thread_limit(), fill_step, &at, error));
    }
    return TSLT_OK;
}

tslt_status tslt_blobs_copy(const tslt_blob *blobs, void *const *buffers, size_t count,
                            tslt_error *error) {
    if (count == 1 && blobs->size > FILL_STEP && next_cut(blobs, 1) >= blobs->size)
        return fill_with_helper(blobs, buffers[0], error);
    return tslt_chunks_for_each(blobs, count, copy_chunk, (void *)buffers, error);
}

tslt_status tslt_blob_hold(tslt_arena *arena, const tslt_blob *blob, const uint8_t **out,
                           tslt_error *error) {
    *out = blob->data;
    if (blob->data)
        return tslt_source_check_size(blob->source, error);
    TSLT_TRY(tslt_memory_admit(blob->size, "the decoded data", error));
    void *copy = tslt_allocate(blob->size);
    TSLT_NEED(copy && tslt_arena_own(arena, free, copy), error);
    *out = copy;
    return tslt_blobs_copy(blob, &copy, 1, error);
}
