/* Preloaded into the command, it counts the calls that change the disk and disturbs one of them.
 *   FAULT=kill|interrupt|full  FAULT_STEP=N   at call N: SIGKILL, SIGINT, or ENOSPC from then on
 *   FAULT=pause  FAULT_STEP=N                 at call N: SIGSTOP
 *   FAULT=short                               every write takes at most 7 bytes, or gets EINTR
 *   FAULT=shrink  FAULT_FILE=PATH             that file is cut as soon as it is mapped
 *   FAULT_LOG=PATH                            the calls' names are appended there
 *   FAULT_NO_TMPFILE=1                        as on a file system without nameless files
 *   FAULT_NO_LINKS=1, FAULT_NO_SYNC=1         as on one without hard links, or without fsync */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static bool fault_is(const char *name) {
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

/* True if the call must fail. */
static bool disturb(const char *call) {
    static atomic_long calls;
    const char *log = getenv("FAULT_LOG"), *setting = getenv("FAULT_STEP");
    long step = calls++, chosen = setting ? strtol(setting, NULL, 10) : -1;
    FILE *file = log ? fopen(log, "a") : NULL;
    if (file) {
        fprintf(file, "%s\n", call);
        fclose(file);
    }
    if (step == chosen && !fault_is("full"))
        kill(getpid(), fault_is("kill") ? SIGKILL : fault_is("pause") ? SIGSTOP : SIGINT);
    errno = fault_is("short") ? EINTR : ENOSPC;
    return (fault_is("full") && step >= chosen) ||
           (fault_is("short") && strstr(call, "write") && step % 3 == 0);
}

static size_t allowed(size_t size) {
    return fault_is("short") && size > 7 ? 7 : size;
}

ssize_t write(int fd, const void *data, size_t size) {
    return disturb("write") ? -1 : syscall(SYS_write, fd, data, allowed(size));
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t position) {
    return disturb("write") ? -1 : syscall(SYS_pwrite64, fd, data, allowed(size), position);
}

static int refuse(int reason) {
    errno = reason;
    return -1;
}

int fsync(int fd) {
    if (disturb("sync"))
        return -1;
    return getenv("FAULT_NO_SYNC") ? refuse(EINVAL) : (int)syscall(SYS_fsync, fd);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    if (getenv("FAULT_NO_LINKS"))
        return refuse(EPERM);
    return disturb("link") ? -1 : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

/* This needs no room, so a full disk does not stop it. */
int unlink(const char *path) {
    disturb("remove");
    return (int)syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

int mkdir(const char *path, mode_t mode) {
    return disturb("mkdir") ? -1 : (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    return disturb("rename") ? -1
                             : (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = nameless || flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    /* The files that describe control groups come from a folder of the test's. */
    char moved[4096];
    const char *root = getenv("FAULT_CGROUP_ROOT");
    if (root && strstr(path, "/cgroup") && snprintf(moved, sizeof moved, "%s%s", root, path) > 0)
        path = moved;
    if (!nameless || !getenv("FAULT_NO_TMPFILE"))
        return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    errno = EOPNOTSUPP;
    return -1;
}

static void shrink(void) {
    const char *path = getenv("FAULT_FILE");
    if (path && truncate(path, 4096))
        abort();
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    errno = ENODEV;
    if (fd >= 0 && (fault_is("no_mappings") || (fault_is("direct_io") && flags & MAP_SHARED)))
        return MAP_FAILED;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the system call returns an address */
    void *mapping = (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    const char *path = getenv("FAULT_FILE");
    struct stat mapped, named;
    bool is_that_file = path && fstat(fd, &mapped) == 0 && stat(path, &named) == 0 &&
                        mapped.st_ino == named.st_ino && mapped.st_dev == named.st_dev;
    if (is_that_file && fault_is("shrink"))
        shrink();
    return mapping;
}

/* "shrink_late" strikes just after a large part of the file was found to be there. */
int madvise(void *start, size_t size, int advice) {
    int result = (int)syscall(SYS_madvise, start, size, advice);
    if (advice == MADV_POPULATE_READ && size > 65536 && fault_is("shrink_late"))
        shrink();
    return result;
}

ssize_t pread(int fd, void *out, size_t size, off_t position) {
    static atomic_long calls;
    errno = EINTR;
    if (fault_is("short") && calls++ % 2 == 0)
        return -1;
    ssize_t result = syscall(SYS_pread64, fd, out, allowed(size), position);
    if (size > 65536 && fault_is("shrink_late"))
        shrink();
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument) {
    if (fault_is("tell_threads"))
        fputs("a new thread\n", stderr);
    __typeof__(&pthread_create) next =
        (__typeof__(&pthread_create))dlsym(RTLD_NEXT, "pthread_create");
    return next(thread, attributes, run, argument);
}
