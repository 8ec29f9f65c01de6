#include "base/source.h"

#include "base/context.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/spool.h"

#include <stdlib.h>

/* Up to here, reading a file costs less than mapping it. */
#define SMALL_FILE 32768
/* Up to here, a range that is held is copied out of a mapping. */
#define SMALL_HOLD ((size_t)1 << 20)
#define SPOOL_CHUNK ((size_t)1 << 20)

static void let_go(void *owner) {
    const tslt_source *source = owner;
    if (source->mapped)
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
    source->head = (tslt_string){(const char *)data, tslt_min(source->size, TSLT_HEAD_SIZE)};
    return tslt_io_read_at(fd, data, source->size, 0, source->name, error);
}

typedef struct file_reader {
    tslt_producer producer;
    const tslt_source *source;
} file_reader;

static tslt_status read_file(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                             tslt_error *error) {
    const tslt_source *source = ((const file_reader *)self)->source;
    return tslt_io_read_at(source->fd, out, size, offset, source->name, error);
}

/* Sets `*fd` to -1 if the source keeps it. A file that cannot be mapped, for its file system or for
 * a limit on address space, is read by ranges. */
static tslt_status map(tslt_arena *arena, tslt_source *source, int *fd, tslt_error *error) {
    char *head = tslt_arena_allocate(arena, TSLT_HEAD_SIZE);
    file_reader *reader = TSLT_NEW(arena, file_reader);
    TSLT_NEED(head && reader, error);
    TSLT_TRY(tslt_io_read_at(*fd, head, TSLT_HEAD_SIZE, 0, source->name, error));
    source->head = (tslt_string){head, TSLT_HEAD_SIZE};
    const void *data;
    source->mapped = tslt_os_map(*fd, source->size, &data) == 0;
    source->data = source->mapped ? data : NULL;
    if (!source->mapped || !tslt_io_is_scarce(*fd)) {
        *reader =
            (file_reader){.producer = {.read = read_file, .size = source->size}, .source = source};
        source->reader = &reader->producer;
        source->fd = *fd;
        *fd = -1;
    }
    TSLT_NEED(tslt_arena_own(arena, let_go, source), error);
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
    source->changed = about.changed;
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
        *source = (tslt_source){.data = size ? data : "",
                                .size = size,
                                .name = name,
                                .head = {size ? data : "", tslt_min(size, TSLT_HEAD_SIZE)},
                                .fd = -1};
    return source;
}

static tslt_status require_range(const tslt_source *source, uint64_t offset, uint64_t size,
                                 tslt_error *error) {
    if (tslt_range_fits(offset, size, source->size))
        return TSLT_OK;
    return tslt_fail_at(error, "truncated", tslt_min(offset, source->size),
                        "the file is truncated: %" PRIu64 " bytes are needed at byte %" PRIu64
                        ", and it has only %" PRIu64,
                        size, offset, source->size);
}

tslt_status tslt_source_read(const tslt_source *source, uint64_t offset, size_t size, void *out,
                             tslt_error *error) {
    TSLT_TRY(require_range(source, offset, size, error));
    if (!size)
        return TSLT_OK;
    if (offset + size <= source->head.size) {
        memcpy(out, source->head.data + offset, size);
        return TSLT_OK;
    }
    if (source->reader)
        return source->reader->read(source->reader, offset, size, out, error);
    TSLT_TRY(tslt_source_populate(source, offset, size, error));
    memcpy(out, source->data + offset, size);
    tslt_source_evict(source, offset, size);
    return TSLT_OK;
}

tslt_status tslt_source_hold(tslt_arena *arena, const tslt_source *source, uint64_t offset,
                             uint64_t size, const uint8_t **out, tslt_error *error) {
    TSLT_TRY(require_range(source, offset, size, error));
    tslt_blob range = tslt_blob_of_source(source, offset, size);
    if (size <= SMALL_HOLD && (source->mapped || !source->data)) {
        uint8_t *copy = tslt_arena_allocate(arena, size);
        TSLT_NEED(copy, error);
        *out = copy;
        return tslt_source_read(source, offset, size, copy, error);
    }
    if (!range.data)
        TSLT_TRY(tslt_blob_spool(arena, range, &range, error));
    TSLT_TRY(tslt_source_check_size(source, error));
    *out = range.data;
    return *out ? TSLT_OK : tslt_fail_memory(error);
}

tslt_status tslt_source_in_place(tslt_arena *arena, const tslt_source *source,
                                 const tslt_source **out, tslt_error *error) {
    if (source->data) {
        *out = source;
        return TSLT_OK;
    }
    tslt_blob whole;
    TSLT_TRY(tslt_blob_spool(arena, tslt_blob_of_source(source, 0, source->size), &whole, error));
    tslt_source *copy = tslt_arena_copy(arena, source, sizeof *source);
    TSLT_NEED(copy && whole.data, error);
    copy->data = whole.data;
    copy->expect = NULL;
    copy->prefetch = NULL;
    copy->check = NULL;
    copy->mapped = tslt_blob_is_mapped(&whole);
    copy->reader = whole.source ? whole.source->reader : NULL;
    copy->fd = whole.source ? whole.source->fd : -1;
    *out = copy;
    return TSLT_OK;
}

static tslt_status load_pages(const tslt_source *source, uint64_t offset, uint64_t size,
                              tslt_error *error) {
    uint64_t lead = offset % tslt_os_page_size();
    if (tslt_os_load_pages(source->data + offset - lead, size + lead) == EFAULT)
        return tslt_io_fail_shrunk(source->name, offset, error);
    return TSLT_OK;
}

tslt_status tslt_source_check_size(const tslt_source *source, tslt_error *error) {
    if (!source || !source->mapped)
        return TSLT_OK;
    tslt_os_facts now;
    if (source->fd < 0 || tslt_os_facts_of(source->fd, &now)) {
        TSLT_TRY(load_pages(source, source->size - 1, 1, error));
        tslt_source_evict(source, source->size - 1, 1);
        return TSLT_OK;
    }
    return now.size < source->size ? tslt_io_fail_shrunk(source->name, now.size, error) : TSLT_OK;
}

tslt_status tslt_source_populate(const tslt_source *source, uint64_t offset, uint64_t size,
                                 tslt_error *error) {
    if (!source->mapped || !size)
        return TSLT_OK;
    /* The rest of a page that was cut would read as zeros. */
    if (source->fd >= 0)
        TSLT_TRY(tslt_source_check_size(source, error));
    return load_pages(source, offset, size, error);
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
