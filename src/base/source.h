/* The bytes of an input: a mapped file, or memory. A source lives in an arena. */
#ifndef TSLT_BASE_SOURCE_H
#define TSLT_BASE_SOURCE_H

#include "base/arena.h"

typedef struct tslt_source {
    /* Touching a mapping makes up to 2 MiB around that byte resident. Use tslt_source_read for
     * scattered bytes, and tslt_source_evict behind you when you scan. */
    const uint8_t *data;
    uint64_t size;
    const char *name; /* for messages */
    bool mapped;
    int fd; /* -1 unless mapped, and for a mapping made while descriptors are scarce */
    uint64_t device, inode; /* zero unless it is a regular file */
    int64_t modified;       /* in nanoseconds */
} tslt_source;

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

/* Maps a range's pages in one call, which is faster than faulting on each. */
tslt_status tslt_source_populate(const tslt_source *source, uint64_t offset, uint64_t size,
                                 tslt_error *error);

/* Takes a range, and what may have been mapped around it, out of the resident set. The bytes stay
 * readable. */
void tslt_source_evict(const tslt_source *source, uint64_t offset, uint64_t size);

/* True if `path`, with links followed, is this file. */
bool tslt_source_is_at(const tslt_source *source, const char *path);

#endif
