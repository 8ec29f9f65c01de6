/* Stand-ins for linux.c, in a build with TENSLATE_LINUX_CALLS off. */
#include "os/os.h"
#include "os/repeat.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int tslt_os_create_nameless(const char *folder, uint32_t permissions, int *fd) {
    (void)folder, (void)permissions;
    *fd = -1;
    return ENOTSUP;
}

int tslt_os_name_nameless(int fd, const char *to) {
    (void)fd, (void)to;
    return ENOTSUP;
}

int tslt_os_rename_without_replacing(const char *from, const char *to) {
    int failure = tslt_os_link(from, to);
    if (!failure)
        tslt_os_remove(from);
    if (!failure || failure == EEXIST)
        return failure;
    /* A folder cannot be linked, and not every file system has links. */
    return tslt_os_kind_at(to) ? EEXIST : tslt_os_rename(from, to);
}

int tslt_os_exchange(const char *first, const char *second) {
    (void)first, (void)second;
    return ENOTSUP;
}

void tslt_os_acl_at(const char *path, tslt_os_acl *out) {
    (void)path;
    out->size = 0;
}

int tslt_os_set_acl(int fd, const tslt_os_acl *acl) {
    (void)fd, (void)acl;
    return ENOTSUP;
}

int tslt_os_lock_folder(const char *path, int *fd) {
    (void)path;
    *fd = -1;
    return ENOTSUP;
}

void tslt_os_unlock_folder(int fd) {
    (void)fd;
}

/* Where a file system cannot allocate, posix_fallocate writes the whole range. */
void tslt_os_reserve(int fd, uint64_t offset, uint64_t size) {
    (void)fd, (void)offset, (void)size;
}

int tslt_os_pipe(int ends[2]) {
    int failure = REPEAT(pipe(ends));
    for (int i = 0; i < 2 && !failure; i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    return failure;
}

int tslt_os_map_copy(int fd, uint64_t offset, size_t size, void **out) {
    *out = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, (off_t)offset);
    return *out == MAP_FAILED ? errno : 0;
}

int tslt_os_load_pages(const void *start, size_t size) {
    posix_madvise((void *)start, size, POSIX_MADV_WILLNEED);
    return ENOTSUP;
}

void tslt_os_drop_pages(const void *start, size_t size) {
    posix_madvise((void *)start, size, POSIX_MADV_DONTNEED);
}

void tslt_os_prepare_pages(void *start, size_t size) {
    (void)start, (void)size;
}

void tslt_os_prefer_huge_pages(void *start, size_t size) {
    (void)start, (void)size;
}

uint64_t tslt_os_memory_size(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * tslt_os_page_size();
}

size_t tslt_os_cpu_count(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 1 ? (size_t)online : 1;
}
