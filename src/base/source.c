#include "base/source.h"

#include "base/context.h"
#include "base/io.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Up to here, reading a file costs less than mapping it. */
#define SMALL_FILE 32768
#define SPOOL_CHUNK ((size_t)1 << 20)

static void unmap(void *owner) {
    const tslt_source *source = owner;
    munmap((void *)source->data, source->size);
    if (source->fd >= 0)
        close(source->fd);
}

static tslt_status copy_stream(int from, int to, char *chunk, const char *name, tslt_error *error) {
    for (uint64_t total = 0;;) {
        TSLT_TRY(tslt_progress(total, 0, error));
        ssize_t got = read(from, chunk, SPOOL_CHUNK);
        if (got == 0)
            return TSLT_OK;
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return tslt_fail_system(error, errno, name, "cannot read");
        TSLT_TRY(tslt_io_write(to, chunk, (size_t)got, (int64_t)total, "a temporary file", error));
        total += (uint64_t)got;
    }
}

/* Replaces `*fd` with a temporary file that holds all it gives. */
static tslt_status spool(int *fd, const char *name, tslt_error *error) {
    int temporary;
    TSLT_TRY(tslt_io_temporary(NULL, &temporary, error));
    char *chunk = malloc(SPOOL_CHUNK);
    tslt_status status =
        chunk ? copy_stream(*fd, temporary, chunk, name, error) : tslt_fail_memory(error);
    free(chunk);
    close(*fd);
    *fd = temporary;
    return status;
}

static tslt_status read_whole(tslt_arena *arena, tslt_source *source, int fd, tslt_error *error) {
    TSLT_TRY(tslt_memory_admit(source->size, "the unmapped file", error));
    uint8_t *data = tslt_allocate(source->size);
    TSLT_NEED(data && tslt_arena_own(arena, free, data), error);
    source->data = data;
    return tslt_io_read_at(fd, data, source->size, 0, source->name, error);
}

/* Sets `*fd` to -1 if the source keeps it. */
static tslt_status map(tslt_arena *arena, tslt_source *source, int *fd, tslt_error *error) {
    void *data = mmap(NULL, source->size, PROT_READ, MAP_SHARED, *fd, 0);
    if (data == MAP_FAILED)
        return tslt_fail_system(error, errno, source->name, "cannot map");
    source->data = data;
    source->mapped = true;
    if (!tslt_io_is_scarce(*fd)) {
        source->fd = *fd;
        *fd = -1;
    }
    TSLT_NEED(tslt_arena_own(arena, unmap, source), error);
    return TSLT_OK;
}

static tslt_status load(tslt_arena *arena, tslt_source *source, int *fd, unsigned flags,
                        tslt_error *error) {
    struct stat about;
    if (fstat(*fd, &about))
        return tslt_fail_system(error, errno, source->name, "cannot open");
    if (S_ISDIR(about.st_mode))
        return tslt_fail_system(error, EISDIR, source->name, "cannot open");
    if (!S_ISREG(about.st_mode)) {
        if (flags & TSLT_SOURCE_REGULAR)
            return tslt_fail_invalid(error, "not_a_file", "this is a pipe or a device, not a file");
        TSLT_TRY(spool(fd, source->name, error));
        return load(arena, source, fd, flags, error);
    }
    source->size = (uint64_t)about.st_size;
    source->device = about.st_dev;
    source->inode = about.st_ino;
    source->modified = about.st_mtim.tv_sec * INT64_C(1000000000) + about.st_mtim.tv_nsec;
    if (source->size <= SMALL_FILE || flags & TSLT_SOURCE_UNMAPPED)
        return read_whole(arena, source, *fd, error);
    return map(arena, source, fd, error);
}

tslt_status tslt_source_of_fd(tslt_arena *arena, int fd, const char *name, unsigned flags,
                              const tslt_source **out, tslt_error *error) {
    tslt_source *source = TSLT_NEW(arena, tslt_source);
    if (source)
        *source =
            (tslt_source){.name = tslt_arena_string(arena, tslt_string_of(name)).data, .fd = -1};
    tslt_status status =
        source && source->name ? load(arena, source, &fd, flags, error) : tslt_fail_memory(error);
    if (fd >= 0)
        close(fd);
    *out = source;
    return tslt_in_file(status, name, error);
}

tslt_status tslt_source_open(tslt_arena *arena, const char *path, unsigned flags,
                             const tslt_source **out, tslt_error *error) {
    bool regular = flags & TSLT_SOURCE_REGULAR;
    bool standard = !regular && strcmp(path, "-") == 0;
    const char *name = standard ? "standard input" : path;
    /* O_NONBLOCK keeps a FIFO from holding us until it has a writer. */
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                      : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (regular ? O_NONBLOCK : 0));
    if (fd < 0)
        return tslt_fail_system(error, errno, name, "cannot open");
    return tslt_source_of_fd(arena, fd, name, flags, out, error);
}

const tslt_source *tslt_source_of_memory(tslt_arena *arena, const void *data, size_t size,
                                         const char *name) {
    tslt_source *source = tslt_arena_allocate(arena, sizeof *source);
    if (source)
        *source = (tslt_source){.data = size ? data : "", .size = size, .name = name, .fd = -1};
    return source;
}

tslt_status tslt_source_read(const tslt_source *source, uint64_t offset, size_t size, void *out,
                             tslt_error *error) {
    if (!tslt_range_fits(offset, size, source->size))
        return tslt_fail_at(error, "truncated", tslt_min(offset, source->size),
                            "the file is truncated: %zu bytes are needed at byte %" PRIu64
                            ", and it has only %" PRIu64,
                            size, offset, source->size);
    if (source->fd >= 0)
        return tslt_io_read_at(source->fd, out, size, offset, source->name, error);
    TSLT_TRY(tslt_source_populate(source, offset, size, error));
    tslt_copy(out, source->data + offset, size);
    tslt_source_evict(source, offset, size);
    return TSLT_OK;
}

tslt_status tslt_source_populate(const tslt_source *source, uint64_t offset, uint64_t size,
                                 tslt_error *error) {
    if (!source->mapped || !size)
        return TSLT_OK;
    uint64_t lead = offset % (uint64_t)sysconf(_SC_PAGESIZE);
    /* Any other failure, as on a kernel before 5.14, leaves the pages to fault in as usual. */
    if (madvise((void *)(source->data + offset - lead), size + lead, MADV_POPULATE_READ) &&
        errno == EFAULT)
        return tslt_io_fail_shrunk(source->name, offset, error);
    return TSLT_OK;
}

void tslt_source_evict(const tslt_source *source, uint64_t offset, uint64_t size) {
    if (!source->mapped || !size)
        return;
    uint64_t first = offset - offset % TSLT_HUGE_PAGE;
    uint64_t end = tslt_min(tslt_round_up(offset + size, TSLT_HUGE_PAGE), source->size);
    if (first < end)
        madvise((void *)(source->data + first), end - first, MADV_DONTNEED);
}

bool tslt_source_is_at(const tslt_source *source, const char *path) {
    struct stat about;
    return source->inode && stat(path, &about) == 0 && about.st_dev == source->device &&
           about.st_ino == source->inode;
}
