#include "base/source.h"

#include "base/context.h"
#include "base/io.h"
#include "base/memory.h"

#include <stdlib.h>

/* Up to here, reading a file costs less than mapping it. */
#define SMALL_FILE 32768
#define SPOOL_CHUNK ((size_t)1 << 20)

static void unmap(void *owner) {
    const tslt_source *source = owner;
    tslt_os_unmap(source->data, source->size);
    tslt_os_close(source->fd);
}

static tslt_status copy_stream(int from, int to, char *chunk, const char *name, tslt_error *error) {
    for (uint64_t total = 0;;) {
        TSLT_TRY(tslt_progress(total, 0, error));
        size_t got;
        TSLT_TRY(tslt_io_read_some(from, chunk, SPOOL_CHUNK, &got, name, error));
        if (!got)
            return TSLT_OK;
        TSLT_TRY(tslt_io_write(to, chunk, got, (int64_t)total, "a temporary file", error));
        total += got;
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
    tslt_os_close(*fd);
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
    const void *data;
    int failure = tslt_os_map(*fd, source->size, &data);
    if (failure)
        return tslt_fail_system(error, failure, source->name, "cannot map");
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
    tslt_os_facts about;
    int failure = tslt_os_facts_of(*fd, &about);
    if (failure || about.kind == TSLT_OS_FOLDER)
        return tslt_fail_system(error, failure ? failure : EISDIR, source->name, "cannot open");
    if (about.kind != TSLT_OS_FILE) {
        if (flags & TSLT_SOURCE_REGULAR)
            return tslt_fail_invalid(error, "not_a_file", "this is a pipe or a device, not a file");
        TSLT_TRY(spool(fd, source->name, error));
        return load(arena, source, fd, flags, error);
    }
    source->size = about.size;
    source->device = about.device;
    source->inode = about.inode;
    source->modified = about.modified;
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
    tslt_os_close(fd);
    *out = source;
    return tslt_in_file(status, name, error);
}

tslt_status tslt_source_open(tslt_arena *arena, const char *path, unsigned flags,
                             const tslt_source **out, tslt_error *error) {
    bool regular = flags & TSLT_SOURCE_REGULAR;
    bool standard = !regular && strcmp(path, "-") == 0;
    const char *name = standard ? "standard input" : path;
    int fd, failure = standard ? tslt_os_duplicate(TSLT_OS_STANDARD_INPUT, &fd) : 0;
    if (failure)
        return tslt_fail_system(error, failure, name, "cannot open");
    if (!standard)
        TSLT_TRY(tslt_io_open(path, regular ? TSLT_OS_READ_AT_ONCE : TSLT_OS_READ, &fd, error));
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
    uint64_t lead = offset % tslt_os_page_size();
    if (tslt_os_load_pages(source->data + offset - lead, size + lead) == EFAULT)
        return tslt_io_fail_shrunk(source->name, offset, error);
    return TSLT_OK;
}

void tslt_source_evict(const tslt_source *source, uint64_t offset, uint64_t size) {
    if (!source->mapped || !size)
        return;
    uint64_t first = offset - offset % TSLT_HUGE_PAGE;
    uint64_t end = tslt_min(tslt_round_up(offset + size, TSLT_HUGE_PAGE), source->size);
    if (first < end)
        tslt_os_drop_pages(source->data + first, end - first);
}

bool tslt_source_is_at(const tslt_source *source, const char *path) {
    tslt_os_facts about;
    return source->inode && tslt_os_facts_at(path, &about) == 0 && about.device == source->device &&
           about.inode == source->inode;
}
