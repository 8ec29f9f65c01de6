/* The calls that only Linux has. portable.c stands in for this file elsewhere. */
#include "os/cgroup.h"
#include "os/os.h"
#include "os/repeat.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A nameless file is linked through /proc. Looking costs a tenth of writing a small file. */
static bool has_proc(void) {
    static atomic_bool seen;
    if (!seen)
        seen = tslt_os_kind_at("/proc/self/fd") != TSLT_OS_NOTHING;
    return seen;
}

int tslt_os_create_nameless(const char *folder, uint32_t permissions, int *fd) {
    *fd = -1;
    if (!has_proc())
        return ENOTSUP;
    return REPEAT(*fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, (mode_t)permissions));
}

int tslt_os_name_nameless(int fd, const char *to) {
    /* This is the faster way, but before Linux 6.10 it needs a privilege. */
    int failure = REPEAT(linkat(fd, "", AT_FDCWD, to, AT_EMPTY_PATH));
    if (failure != ENOENT)
        return failure;
    char descriptor[32];
    snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", fd);
    return REPEAT(linkat(AT_FDCWD, descriptor, AT_FDCWD, to, AT_SYMLINK_FOLLOW));
}

int tslt_os_rename_without_replacing(const char *from, const char *to) {
    int failure = REPEAT(renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE));
    /* Network file systems lack the flag. */
    if (failure != EINVAL && failure != ENOSYS)
        return failure;
    return tslt_os_kind_at(to) ? EEXIST : tslt_os_rename(from, to);
}

int tslt_os_exchange(const char *first, const char *second) {
    return REPEAT(renameat2(AT_FDCWD, first, AT_FDCWD, second, RENAME_EXCHANGE));
}

#define POSIX_ACL "system.posix_acl_access"

void tslt_os_acl_at(const char *path, tslt_os_acl *out) {
    static const char *const attributes[] = {POSIX_ACL, "system.nfs4_acl"};
    out->size = 0;
    for (size_t i = 0; !out->size && i < sizeof attributes / sizeof *attributes; i++) {
        ssize_t size;
        out->attribute = attributes[i];
        int failure = REPEAT(size = getxattr(path, out->attribute, out->data, sizeof out->data));
        if (failure != ENODATA && failure != ENOTSUP && failure != ENOSYS)
            out->size = failure ? SIZE_MAX : (size_t)size;
    }
}

int tslt_os_set_acl(int fd, const tslt_os_acl *acl) {
    if (!acl)
        return REPEAT(fremovexattr(fd, POSIX_ACL));
    if (acl->size > sizeof acl->data)
        return ERANGE;
    return REPEAT(fsetxattr(fd, acl->attribute, acl->data, acl->size, 0));
}

int tslt_os_lock_folder(const char *path, int *fd) {
    int failure = REPEAT(*fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!failure && (failure = REPEAT(flock(*fd, LOCK_EX | LOCK_NB)))) {
        tslt_os_close(*fd);
        *fd = -1;
    }
    return failure;
}

void tslt_os_unlock_folder(int fd) {
    /* Closing is not enough if the process has forked meanwhile. */
    if (fd >= 0)
        flock(fd, LOCK_UN);
    tslt_os_close(fd);
}

void tslt_os_reserve(int fd, uint64_t offset, uint64_t size) {
    (void)REPEAT(fallocate(fd, 0, (off_t)offset, (off_t)size));
}

int tslt_os_pipe(int ends[2]) {
    return REPEAT(pipe2(ends, O_CLOEXEC));
}

int tslt_os_map_copy(int fd, uint64_t offset, size_t size, void **out) {
    *out = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, (off_t)offset);
    return *out == MAP_FAILED ? errno : 0;
}

int tslt_os_load_pages(const void *start, size_t size) {
    return REPEAT(madvise((void *)start, size, MADV_POPULATE_READ));
}

void tslt_os_drop_pages(const void *start, size_t size) {
    madvise((void *)start, size, MADV_DONTNEED);
}

void tslt_os_prepare_pages(void *start, size_t size) {
    madvise(start, size, MADV_POPULATE_WRITE);
}

void tslt_os_prefer_huge_pages(void *start, size_t size) {
    madvise(start, size, MADV_HUGEPAGE);
}

/* Reading the limits takes several calls, so it is done once. Threads that race store the same. */
static tslt_cgroup_limits own_limits(void) {
    static _Atomic uint64_t cpus, memory;
    if (!cpus) {
        tslt_cgroup_limits found = tslt_cgroup_read();
        memory = found.memory;
        cpus = found.cpus;
    }
    return (tslt_cgroup_limits){.cpus = cpus, .memory = memory};
}

uint64_t tslt_os_memory_size(void) {
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * tslt_os_page_size();
    uint64_t allowed = own_limits().memory;
    return allowed < installed ? allowed : installed;
}

size_t tslt_os_cpu_count(void) {
    cpu_set_t set;
    long usable = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                              : sysconf(_SC_NPROCESSORS_ONLN);
    if (usable <= 1)
        return 1;
    uint64_t allowed = own_limits().cpus;
    return allowed < (uint64_t)usable ? allowed : (size_t)usable;
}
