#include "base/sink.h"

#include "base/chunks.h"
#include "base/io.h"
#include "base/origin.h"
#include "base/text.h"

#include <stdio.h>

#define BUFFER_SIZE ((size_t)1 << 20)
#define UNBUFFERED_WRITE (BUFFER_SIZE / 4)
/* Smaller blobs go through the buffer, which saves a write for each. */
#define LARGE_BLOB 65536
/* How much is fetched ahead of one write. It fits the second-level cache. */
#define FETCHED_PIECE ((size_t)512 << 10)

tslt_sink tslt_sink_of_fd(int fd, bool seekable, const char *name) {
    return (tslt_sink){.fd = fd, .seekable = seekable, .name = name};
}

tslt_sink tslt_sink_of_memory(void) {
    return tslt_sink_of_fd(-1, true, NULL);
}

void tslt_sink_free(tslt_sink *sink) {
    tslt_buffer_free(&sink->buffer);
    tslt_buffer_free(&sink->queued_blobs);
    tslt_buffer_free(&sink->queued_positions);
    tslt_window_close(&sink->window);
}

static tslt_status put(const tslt_sink *sink, const void *data, size_t size, uint64_t position,
                       tslt_error *error) {
    return tslt_io_write(sink->fd, data, size,
                         sink->seekable ? (int64_t)position : TSLT_NO_POSITION, sink->name, error);
}

static tslt_status drain(tslt_sink *sink, tslt_error *error) {
    size_t size = sink->buffer.size;
    if (sink->fd < 0 || !size)
        return TSLT_OK;
    sink->buffer.size = 0;
    return put(sink, sink->buffer.data, size, sink->position - size, error);
}

/* Advances the sink by `size` bytes, which the caller then stores at `*out`, in the buffer. */
static tslt_status claim(tslt_sink *sink, size_t size, char **out, tslt_error *error) {
    if (sink->buffer.size + size > BUFFER_SIZE)
        TSLT_TRY(drain(sink, error));
    *out = tslt_buffer_reserve(&sink->buffer, size);
    TSLT_NEED(*out, error);
    sink->buffer.size += size;
    sink->position += size;
    return TSLT_OK;
}

tslt_status tslt_sink_write(tslt_sink *sink, const void *data, size_t size, tslt_error *error) {
    if (sink->fd >= 0 && size >= UNBUFFERED_WRITE) {
        TSLT_TRY(drain(sink, error));
        sink->position += size;
        return put(sink, data, size, sink->position - size, error);
    }
    char *room;
    TSLT_TRY(claim(sink, size, &room, error));
    tslt_copy(room, data, size);
    return TSLT_OK;
}

tslt_status tslt_sink_align(tslt_sink *sink, uint64_t alignment, tslt_error *error) {
    size_t size = tslt_round_up(sink->position, alignment) - sink->position;
    char *room;
    TSLT_TRY(claim(sink, size, &room, error));
    memset(room, 0, size);
    return TSLT_OK;
}

static tslt_status read_gap(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                            tslt_error *error) {
    const tslt_gap *gap = (const tslt_gap *)self;
    if (gap->is_filled)
        return tslt_io_read_at(gap->sink->fd, out, size, gap->position + offset, gap->sink->name,
                               error);
    return tslt_fail(error, TSLT_ERROR_UNSUPPORTED, "gap", "these bytes have not been given yet");
}

tslt_blob tslt_gap_init(tslt_gap *gap, uint64_t size) {
    *gap = (tslt_gap){.producer = {.read = read_gap, .size = size}};
    return tslt_blob_of_producer(&gap->producer);
}

static bool is_whole_gap(const tslt_blob *blob) {
    return blob->producer && blob->producer->read == read_gap &&
           blob->size == blob->producer->size && !((const tslt_gap *)blob->producer)->is_filled;
}

static tslt_status stream_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    chunk->window->is_for_kernel = chunk->size >= UNBUFFERED_WRITE;
    TSLT_TRY(tslt_chunk_load(chunk, error));
    return tslt_sink_write(user, chunk->window->data, chunk->size, error);
}

/* The kernel caches a file in large pages only where writes are aligned to them, and is then a
 * fifth faster. So a blob that can be cut anywhere is queued in two parts, and this is the first's
 * size. */
static uint64_t unaligned_head(const tslt_blob *blob, uint64_t position) {
    const tslt_producer *producer = blob->producer;
    uint64_t head = -position % FETCHED_PIECE;
    bool is_bound = producer && (producer->sequential || producer->chunk ||
                                 head % tslt_max(producer->grain, 1) || tslt_blob_is_remote(blob));
    return blob->size < TSLT_CHUNK || is_bound ? 0 : head;
}

static void queue(tslt_sink *sink, tslt_blob blob, uint64_t position) {
    tslt_buffer_append(&sink->queued_blobs, &blob, sizeof blob);
    tslt_buffer_append(&sink->queued_positions, &position, sizeof position);
}

tslt_status tslt_sink_write_blob(tslt_sink *sink, tslt_blob blob, tslt_error *error) {
    bool is_file = sink->fd >= 0 && sink->seekable, is_gap = is_file && is_whole_gap(&blob);
    if (sink->fd < 0 ||
        (blob.size < LARGE_BLOB && !is_gap && !(is_file && tslt_blob_is_remote(&blob)))) {
        char *room;
        TSLT_TRY(claim(sink, blob.size, &room, error));
        return sink->fd >= 0 && tslt_blob_is_mapped(&blob)
                   ? tslt_window_read(&sink->window, &blob, 0, blob.size, room, error)
                   : tslt_blobs_copy(&blob, (void *[]){room}, 1, error);
    }
    if (!is_file)
        return tslt_chunks_in_order(&blob, stream_chunk, sink, error);
    if (!tslt_range_fits(sink->position, blob.size, INT64_MAX))
        return tslt_fail_system(error, EFBIG, sink->name, "cannot write");
    TSLT_TRY(drain(sink, error));
    if (is_gap) {
        tslt_gap *gap = (tslt_gap *)blob.producer;
        gap->sink = sink;
        gap->position = sink->position;
    }
    uint64_t head = is_gap ? 0 : unaligned_head(&blob, sink->position);
    if (head)
        queue(sink, tslt_blob_slice(blob, 0, head), sink->position);
    queue(sink, is_gap ? (tslt_blob){0} : tslt_blob_slice(blob, head, blob.size - head),
          sink->position + head);
    TSLT_NEED(!sink->queued_blobs.failed && !sink->queued_positions.failed, error);
    sink->position += blob.size;
    return TSLT_OK;
}

tslt_status tslt_sink_patch(tslt_sink *sink, uint64_t position, const void *data, size_t size,
                            tslt_error *error) {
    uint64_t buffered_from = sink->position - sink->buffer.size;
    if (position >= buffered_from) {
        memcpy(sink->buffer.data + (position - buffered_from), data, size);
        return TSLT_OK;
    }
    if (position + size > buffered_from)
        TSLT_TRY(drain(sink, error));
    return put(sink, data, size, position, error);
}

/* Brings bytes into the CPU's cache before they are written. The kernel lets only one thread write
 * to a file at a time, so cache misses during the write would hold up the others too. A load does
 * this best, but in a mapped file that has shrunk it would raise SIGBUS, and a prefetch does not.
 */
static void fetch_into_cache(const uint8_t *data, size_t size, bool is_mapped) {
    for (size_t at = 0; at < size; at += 64)
        if (is_mapped)
            __builtin_prefetch(data + at, 0, 2);
        else
            (void)*(const volatile uint8_t *)(data + at);
}

static tslt_status place_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    const tslt_sink *sink = user;
    const uint64_t *positions = (const uint64_t *)sink->queued_positions.data;
    chunk->window->is_for_kernel = true;
    TSLT_TRY(tslt_chunk_load(chunk, error));
    uint64_t position = positions[chunk->index] + chunk->offset;
    size_t step = chunk->blob->data ? FETCHED_PIECE : chunk->size;
    for (size_t at = 0; at < chunk->size; at += step) {
        size_t size = tslt_min(step, chunk->size - at);
        if (chunk->blob->data)
            fetch_into_cache(chunk->window->data + at, size, tslt_blob_is_mapped(chunk->blob));
        TSLT_TRY(put(sink, chunk->window->data + at, size, position + at, error));
    }
    return TSLT_OK;
}

tslt_status tslt_sink_admit(const tslt_sink *sink, uint64_t size, tslt_error *error) {
    if (size < LARGE_BLOB || !sink->seekable || size <= tslt_os_free_disk(sink->fd))
        return TSLT_OK;
    char action[sizeof(tslt_phrase) + 16];
    snprintf(action, sizeof action, "cannot write %s", tslt_size_text(size).text);
    return tslt_fail_system(error, ENOSPC, sink->name, action);
}

/* Allocating first makes the writes faster, and a disk that is too small fails before any work. */
static tslt_status reserve_disk(const tslt_sink *sink, uint64_t start, tslt_error *error) {
    uint64_t size = sink->position - start;
    TSLT_TRY(tslt_sink_admit(sink, size, error));
    tslt_os_reserve(sink->fd, start, size);
    return TSLT_OK;
}

tslt_status tslt_sink_flush(tslt_sink *sink, tslt_error *error) {
    tslt_window_close(&sink->window);
    size_t count = sink->queued_blobs.size / sizeof(tslt_blob);
    if (count)
        TSLT_TRY(reserve_disk(sink, tslt_load_u64(sink->queued_positions.data), error));
    TSLT_TRY(drain(sink, error));
    sink->queued_blobs.size = sink->queued_positions.size = 0;
    return tslt_chunks_for_each((const tslt_blob *)sink->queued_blobs.data, count, place_chunk,
                                sink, error);
}
