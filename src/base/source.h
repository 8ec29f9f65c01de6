/* The bytes of an input: a mapped file, memory, or whatever a reader fetches. A source lives in an
 * arena. */
#ifndef TSLT_BASE_SOURCE_H
#define TSLT_BASE_SOURCE_H

#include "base/arena.h"
#include "base/producer.h"

#define TSLT_HEAD_SIZE 4096
/* To skip this much of a remote file costs less than a new request. */
#define TSLT_CHEAP_GAP ((uint64_t)256 << 10)

typedef struct tslt_extent {
    uint64_t offset, size;
} tslt_extent;

typedef struct tslt_source tslt_source;
struct tslt_source {
    uint64_t size;
    const char *name; /* for messages */
    tslt_string head; /* the first TSLT_HEAD_SIZE bytes, or all if there are fewer */

    /* Only base/ uses this pointer. Without it, the bytes come from `reader`. */
    const uint8_t *data;
    const tslt_producer *reader;
    /* Only a remote source has these three. `expect` announces a range that one thread will read
     * from its front. */
    void (*expect)(const tslt_source *self, tslt_extent range);
    tslt_status (*prefetch)(const tslt_source *self, const tslt_extent *ranges, size_t count,
                            tslt_error *error);
    tslt_status (*check)(const tslt_source *self, tslt_error *error);
    bool mapped;
    int fd; /* -1 unless it reads a file; a mapping lets go of it while descriptors are scarce */
    uint64_t device, inode;    /* zero unless it is a regular file */
    int64_t modified, changed; /* in nanoseconds */
};

enum {
    TSLT_SOURCE_UNMAPPED = 1, /* read it all into memory */
    TSLT_SOURCE_REGULAR = 2   /* refuse a pipe or a device; "-" is a plain name */
};

/* A pipe, a device or "-" is spooled to a temporary file. */
tslt_status tslt_source_open(tslt_arena *arena, const char *path, unsigned flags,
                             const tslt_source **out, tslt_error *error);

/* Takes over `fd`, also on failure. */
tslt_status tslt_source_of_fd(tslt_arena *arena, int fd, const char *name, unsigned flags,
                              const tslt_source **out, tslt_error *error);

/* Borrows `data` and `name`. NULL if memory runs out. */
const tslt_source *tslt_source_of_memory(tslt_arena *arena, const void *data, size_t size,
                                         const char *name);

/* Copies a range without making the mapping resident. A range past the end is "truncated". */
tslt_status tslt_source_read(const tslt_source *source, uint64_t offset, size_t size, void *out,
                             tslt_error *error);

/* A range in memory that lives as long as the arena. A large one may lie in a mapping, where
 * touching a byte makes up to 2 MiB resident: see base/resident.h. */
tslt_status tslt_source_hold(tslt_arena *arena, const tslt_source *source, uint64_t offset,
                             uint64_t size, const uint8_t **out, tslt_error *error);

/* For parsers that point into a whole file: the source itself if its bytes lie in memory or in a
 * mapping, or else a copy whose bytes do, with the same name and identity. */
tslt_status tslt_source_in_place(tslt_arena *arena, const tslt_source *source,
                                 const tslt_source **out, tslt_error *error);

/* Where a pointer lies in a source that is in place; `size` or more if it lies elsewhere. */
static inline uint64_t tslt_source_offset_of(const tslt_source *source, const void *place) {
    return source->data ? (uintptr_t)place - (uintptr_t)source->data : UINT64_MAX;
}

/* Says that these small ranges will be read soon, so that a remote source can fetch them side by
 * side. What lies past the end is ignored. */
static inline tslt_status tslt_source_prefetch(const tslt_source *source, const tslt_extent *ranges,
                                               size_t count, tslt_error *error) {
    return source->prefetch ? source->prefetch(source, ranges, count, error) : TSLT_OK;
}

/* Gives, once, the failure of a remote read that was made without an error to fill in. */
static inline tslt_status tslt_source_recall_failure(const tslt_source *source, tslt_error *error) {
    return source->check ? source->check(source, error ? error : &(tslt_error){0}) : TSLT_OK;
}

/* Fails with "truncated" if a mapped file has shrunk, so that touching it could raise SIGBUS. The
 * source may be NULL. */
tslt_status tslt_source_check_size(const tslt_source *source, tslt_error *error);

/* Checks the size, then maps a range's pages in one call, which is faster than faulting on each. */
tslt_status tslt_source_populate(const tslt_source *source, uint64_t offset, uint64_t size,
                                 tslt_error *error);

/* Takes a range, and what may have been mapped around it, out of the resident set. The bytes stay
 * readable. */
void tslt_source_evict(const tslt_source *source, uint64_t offset, uint64_t size);

/* True if `path`, with links followed, is this file. */
bool tslt_source_is_at(const tslt_source *source, const char *path);

#endif
