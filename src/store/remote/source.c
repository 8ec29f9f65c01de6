#include "store/remote/source.h"

#include "base/io.h"
#include "base/limits.h"
#include "base/map.h"
#include "base/parallel.h"
#include "base/text.h"
#include "store/remote/pieces.h"
#include "store/remote/ranges.h"

#include <stdlib.h>

#define LEAST_REQUEST (16 * TSLT_KIB)
#define MOST_AHEAD (64 * TSLT_MIB)
/* Reads up to this size are kept. */
#define SMALL_READ (64 * TSLT_KIB)
#define LARGEST_PIECE (256 * TSLT_KIB)
/* Of one call to prefetch. It fits among the pieces. */
#define MOST_PREFETCHED (3 * TSLT_MIB)
#define PREFETCH_GAP (4 * TSLT_KIB)
#define CURSOR_COUNT 16

/* Where a reader has stopped, or has said that it will start. */
typedef struct cursor {
    tslt_stream stream;
    uint64_t run; /* the bytes read in a row up to here */
    bool is_set;
} cursor;

typedef struct remote {
    tslt_source source;
    tslt_producer reader;
    tslt_remote_file file; /* its lock guards the rest too */
    tslt_pieces pieces;
    cursor cursors[CURSOR_COUNT]; /* the latest first */
    tslt_error *unreported;       /* a failure whose reader took no error */
} remote;

/* ---- Cursors. A reader takes one out and parks it again, so threads never share one. ---- */

static cursor remove_cursor(remote *self, size_t index) {
    cursor removed = self->cursors[index];
    memmove(&self->cursors[index], &self->cursors[index + 1],
            (CURSOR_COUNT - 1 - index) * sizeof removed);
    self->cursors[CURSOR_COUNT - 1] = (cursor){0};
    return removed;
}

static void park(remote *self, cursor at) {
    pthread_mutex_lock(&self->file.lock);
    /* The oldest goes, or better one that has nothing left to read. */
    size_t dropped = CURSOR_COUNT - 1;
    for (size_t i = 0; i < CURSOR_COUNT; i++)
        if (self->cursors[i].stream.position == self->cursors[i].stream.end)
            dropped = i;
    cursor old = remove_cursor(self, dropped);
    memmove(&self->cursors[1], &self->cursors[0], (CURSOR_COUNT - 1) * sizeof at);
    self->cursors[0] = at;
    self->cursors[0].is_set = true;
    pthread_mutex_unlock(&self->file.lock);
    tslt_stream_close(&old.stream);
}

/* Lower is better: a transfer that is about to bring the byte, a range that was announced, or a run
 * that ended just before. */
static uint64_t rank_for(const cursor *at, uint64_t offset) {
    uint64_t gap = offset - at->stream.position;
    if (!at->is_set || offset < at->stream.position)
        return UINT64_MAX;
    if (offset >= at->stream.end)
        return gap < LEAST_REQUEST ? UINT64_MAX - 1 : UINT64_MAX;
    if (at->stream.transfer)
        return gap <= TSLT_CHEAP_GAP ? gap : UINT64_MAX;
    return TSLT_CHEAP_GAP + 1 + gap;
}

/* The longer a reader has gone on in a row, the more is asked for beyond what it wants now. */
static uint64_t end_for(const remote *self, tslt_extent wanted, uint64_t run) {
    uint64_t ahead = tslt_max(tslt_min(run < TSLT_MIB ? run : run / 2, MOST_AHEAD), LEAST_REQUEST);
    uint64_t end = tslt_min(wanted.offset + ahead, tslt_pieces_next(&self->pieces, wanted.offset));
    return tslt_min(tslt_max(end, wanted.offset + wanted.size), self->file.size);
}

/* Under the lock. The cursor's range has the first byte of `wanted`. */
static cursor take_cursor(remote *self, tslt_extent wanted) {
    size_t best = 0;
    for (size_t i = 1; i < CURSOR_COUNT; i++)
        if (rank_for(&self->cursors[i], wanted.offset) <
            rank_for(&self->cursors[best], wanted.offset))
            best = i;
    bool is_found = rank_for(&self->cursors[best], wanted.offset) < UINT64_MAX;
    cursor at = is_found ? remove_cursor(self, best) : (cursor){0};
    if (wanted.offset >= at.stream.end) {
        tslt_stream_close(&at.stream);
        at.stream.end = end_for(self, wanted, at.run);
    }
    if (!at.stream.transfer)
        at.stream.position = wanted.offset;
    /* A directory at the end of a file is read backwards. */
    uint64_t tail = self->file.size - tslt_min(self->file.size, LEAST_REQUEST);
    if (!is_found && wanted.offset > tail)
        at.stream.position = tail;
    return at;
}

static void expect(const tslt_source *source, tslt_extent range) {
    remote *self = (remote *)source;
    uint64_t end = range.offset + range.size;
    pthread_mutex_lock(&self->file.lock);
    for (size_t held = 1; held && range.offset < end; range.offset += held)
        held = tslt_pieces_read(&self->pieces, range.offset, end - range.offset, NULL);
    pthread_mutex_unlock(&self->file.lock);
    /* A short range is left to the guess in end_for, which joins it to those that follow. */
    if (end - range.offset > SMALL_READ)
        park(self, (cursor){.stream = {.position = range.offset, .end = end}});
}

/* ---- Reading ---- */

static tslt_status read_piece(remote *self, tslt_stream *stream, size_t size, tslt_extent wanted,
                              void *out, tslt_error *error) {
    uint64_t start = stream->position;
    char *data = malloc(size);
    TSLT_NEED(data, error);
    tslt_status status = tslt_stream_read(&self->file, stream, data, size, error);
    if (status != TSLT_OK) {
        free(data);
        return status;
    }
    if (out)
        memcpy(out, data + (wanted.offset - start), wanted.size);
    pthread_mutex_lock(&self->file.lock);
    tslt_pieces_add(&self->pieces, start, data, size);
    pthread_mutex_unlock(&self->file.lock);
    return TSLT_OK;
}

/* Reads as much of `wanted` as the cursor has, and sets its size to that. */
static tslt_status read_at_cursor(remote *self, cursor *at, tslt_extent *wanted, void *out,
                                  tslt_error *error) {
    tslt_stream *stream = &at->stream;
    uint64_t start = stream->position, gap = wanted->offset - start, left = stream->end - start;
    bool is_small = wanted->size <= SMALL_READ;
    wanted->size = tslt_min(wanted->size, left - gap);
    if (is_small) {
        size_t size = left <= LARGEST_PIECE ? left : tslt_min(gap + SMALL_READ, left);
        TSLT_TRY(read_piece(self, stream, size, *wanted, out, error));
    } else {
        if (gap)
            TSLT_TRY(read_piece(self, stream, gap, (tslt_extent){.offset = start}, NULL, error));
        TSLT_TRY(tslt_stream_read(&self->file, stream, out, wanted->size, error));
    }
    at->run += stream->position - start;
    return TSLT_OK;
}

static tslt_status read_range(remote *self, uint64_t offset, size_t size, char *out,
                              tslt_error *error) {
    for (size_t done = 0; done < size;) {
        tslt_extent wanted = {.offset = offset + done, .size = size - done};
        pthread_mutex_lock(&self->file.lock);
        size_t held = tslt_pieces_read(&self->pieces, wanted.offset, wanted.size, out + done);
        cursor at = held ? (cursor){0} : take_cursor(self, wanted);
        pthread_mutex_unlock(&self->file.lock);
        if (held) {
            done += held;
            continue;
        }
        tslt_status status = read_at_cursor(self, &at, &wanted, out + done, error);
        if (status != TSLT_OK) {
            tslt_stream_close(&at.stream);
            return status;
        }
        park(self, at);
        done += wanted.size;
    }
    return TSLT_OK;
}

/* A probe takes a failed read for "not this format". So that it cannot hide the network's fault, or
 * wait for it again, such a failure is repeated until it has been reported. */
static tslt_status check(const tslt_source *source, tslt_error *error) {
    remote *self = (remote *)source;
    pthread_mutex_lock(&self->file.lock);
    tslt_status status =
        self->unreported ? tslt_pass(self->unreported->status, self->unreported, error) : TSLT_OK;
    if (error) {
        free(self->unreported);
        self->unreported = NULL;
    }
    pthread_mutex_unlock(&self->file.lock);
    return status;
}

static tslt_status read_remote(const tslt_producer *reader, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    remote *self = (remote *)((const char *)reader - offsetof(remote, reader));
    TSLT_TRY(check(&self->source, error));
    tslt_error caught;
    tslt_status status = read_range(self, offset, size, out, &caught);
    if (tslt_in_file(status, self->source.name, &caught) != TSLT_OK && !error) {
        pthread_mutex_lock(&self->file.lock);
        if (!self->unreported && (self->unreported = malloc(sizeof caught)))
            *self->unreported = caught;
        pthread_mutex_unlock(&self->file.lock);
    }
    return tslt_pass(status, &caught, error);
}

/* ---- Prefetching ---- */

typedef struct prefetching {
    remote *self;
    const tslt_extent *ranges;
} prefetching;

static tslt_status prefetch_one(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    const prefetching *work = user;
    tslt_extent range = work->ranges[index];
    tslt_stream stream = {.position = range.offset, .end = range.offset + range.size};
    tslt_status status = read_piece(work->self, &stream, range.size,
                                    (tslt_extent){.offset = range.offset}, NULL, error);
    tslt_stream_close(&stream);
    return status;
}

static int by_offset(const void *first, const void *second) {
    const tslt_extent *a = first, *b = second;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Leaves the parts that are still to fetch, with neighbours joined, and returns how many. */
static size_t join_ranges(remote *self, tslt_extent *ranges, size_t count) {
    qsort(ranges, count, sizeof *ranges, by_offset);
    size_t kept = 0;
    uint64_t total = 0, reached = 0;
    pthread_mutex_lock(&self->file.lock);
    for (size_t i = 0; i < count && ranges[i].offset < self->file.size; i++) {
        uint64_t start = tslt_max(ranges[i].offset, reached);
        uint64_t end =
            ranges[i].offset + tslt_min(ranges[i].size, self->file.size - ranges[i].offset);
        start += start < end ? tslt_pieces_read(&self->pieces, start, end - start, NULL) : 0;
        if (start >= end)
            continue;
        bool joins = kept && start - reached <= PREFETCH_GAP;
        if ((total += end - (joins ? reached : start)) > MOST_PREFETCHED)
            break;
        if (!joins)
            ranges[kept++].offset = start;
        ranges[kept - 1].size = end - ranges[kept - 1].offset;
        reached = end;
    }
    pthread_mutex_unlock(&self->file.lock);
    return kept;
}

static tslt_status prefetch(const tslt_source *source, const tslt_extent *ranges, size_t count,
                            tslt_error *error) {
    tslt_extent *joined = malloc((count + 1) * sizeof *joined);
    TSLT_NEED(joined, error);
    tslt_copy(joined, ranges, count * sizeof *joined);
    prefetching work = {.self = (remote *)source, .ranges = joined};
    tslt_status status =
        tslt_parallel_for(join_ranges(work.self, joined, count),
                          tslt_connection_limit(TSLT_MOST_REQUESTS), prefetch_one, &work, error);
    free(joined);
    return tslt_in_file(status, source->name, error);
}

/* ---- Opening ---- */

static void release(void *owner) {
    remote *self = owner;
    for (size_t i = 0; i < CURSOR_COUNT; i++)
        tslt_stream_close(&self->cursors[i].stream);
    tslt_pieces_free(&self->pieces);
    free(self->unreported);
}

/* Stands in for the time of the last change. */
static int64_t version_of(const char *etag, const char *last_modified) {
    const char *version = *etag ? etag : last_modified;
    return (int64_t)tslt_hash(version, strlen(version), 0);
}

static tslt_status read_start(remote *self, tslt_stream *stream, tslt_error *error) {
    size_t size = tslt_min(stream->end, TSLT_HEAD_SIZE);
    char *head = tslt_arena_allocate(self->file.arena, size);
    TSLT_NEED(head, error);
    TSLT_TRY(read_piece(self, stream, stream->end, (tslt_extent){.size = size}, head, error));
    park(self, (cursor){.stream = *stream, .run = stream->end});
    self->reader = (tslt_producer){.read = read_remote, .size = self->file.size};
    self->source = (tslt_source){.size = self->file.size,
                                 .head = {head, size},
                                 .reader = &self->reader,
                                 .prefetch = prefetch,
                                 .expect = expect,
                                 .check = check,
                                 .fd = -1,
                                 .modified = version_of(self->file.etag, self->file.last_modified)};
    return TSLT_OK;
}

static tslt_status open_by_ranges(tslt_arena *arena, const tslt_request *request,
                                  tslt_transfer *answer, tslt_source **out, tslt_error *error) {
    remote *self = TSLT_NEW(arena, remote);
    if (!self || !tslt_arena_own(arena, release, self)) {
        tslt_transfer_close(answer);
        return tslt_fail_memory(error);
    }
    self->file = (tslt_remote_file){.url = request->url,
                                    .credentials = request->credentials,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .arena = arena};
    tslt_stream stream;
    tslt_status status =
        tslt_stream_adopt_first(&self->file, answer, request->range.size, &stream, error);
    if (status == TSLT_OK)
        status = read_start(self, &stream, error);
    tslt_stream_close(&stream);
    *out = &self->source;
    return status;
}

/* A body that starts over gets a new file, as it may be shorter than the last. */
static tslt_status save_part(void *user, uint64_t position, const void *data, size_t size,
                             tslt_error *error) {
    int *fd = user;
    if (!position) {
        tslt_os_close(*fd);
        TSLT_TRY(tslt_io_temporary(NULL, fd, error));
    }
    return tslt_io_write(*fd, data, size, (int64_t)position, "a temporary file", error);
}

static tslt_status open_whole(tslt_arena *arena, tslt_request request, tslt_transfer *answer,
                              const char *name, tslt_source **out, tslt_error *error) {
    int fd = -1;
    request.range.size = 0;
    tslt_status status = tslt_http_read_body(&request, &answer, save_part, &fd, error);
    int64_t modified = status == TSLT_OK ? version_of(answer->headers[TSLT_HEADER_ETAG],
                                                      answer->headers[TSLT_HEADER_LAST_MODIFIED])
                                         : 0;
    tslt_transfer_close(answer);
    if (status != TSLT_OK) {
        tslt_os_close(fd);
        return status;
    }
    TSLT_TRY(tslt_source_of_fd(arena, fd, name, 0, (const tslt_source **)out, error));
    (*out)->modified = modified;
    (*out)->changed = 0;
    return TSLT_OK;
}

tslt_status tslt_remote_source(tslt_arena *arena, const tslt_request *request,
                               tslt_transfer *answer, const char *name, tslt_source **out,
                               tslt_error *error) {
    /* An empty file has no first byte to give. */
    if (answer->status == 416) {
        tslt_transfer_close(answer);
        TSLT_NEED(*out = (tslt_source *)tslt_source_of_memory(arena, "", 0, name), error);
    } else if (answer->status == 206) {
        TSLT_TRY(open_by_ranges(arena, request, answer, out, error));
    } else {
        TSLT_TRY(open_whole(arena, *request, answer, name, out, error));
    }
    (*out)->name = name;
    (*out)->device = UINT64_MAX;
    (*out)->inode = tslt_hash(name, strlen(name), 0);
    return TSLT_OK;
}
