/* The calls that every POSIX system has. */
/* With _GNU_SOURCE, strerror_r is another function. */
#undef _GNU_SOURCE
#define _DEFAULT_SOURCE

#include "os/os.h"
#include "os/repeat.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

_Static_assert(PATH_MAX <= TSLT_OS_PATH_SIZE, "realpath fills a buffer of PATH_MAX bytes");

extern char **environ;

const char *tslt_os_error_text(int os_error, char *buffer, size_t size) {
    if (strerror_r(os_error, buffer, size))
        snprintf(buffer, size, "error %d", os_error);
    return buffer;
}

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static tslt_os_kind kind_of(mode_t mode) {
    return S_ISREG(mode)   ? TSLT_OS_FILE
           : S_ISDIR(mode) ? TSLT_OS_FOLDER
           : S_ISLNK(mode) ? TSLT_OS_LINK
                           : TSLT_OS_OTHER;
}

static int give_facts(int failure, const struct stat *about, tslt_os_facts *out) {
    *out = failure ? (tslt_os_facts){0}
                   : (tslt_os_facts){.kind = kind_of(about->st_mode),
                                     .size = (uint64_t)about->st_size,
                                     .device = about->st_dev,
                                     .inode = about->st_ino,
                                     .link_count = about->st_nlink,
                                     .modified = nanoseconds(about->st_mtim),
                                     .changed = nanoseconds(about->st_ctim),
                                     .permissions = about->st_mode & 07777,
                                     .owner = about->st_uid,
                                     .group = about->st_gid};
    return failure;
}

int tslt_os_facts_of(int fd, tslt_os_facts *out) {
    struct stat about = {0};
    return give_facts(REPEAT(fstat(fd, &about)), &about, out);
}

int tslt_os_facts_at(const char *path, tslt_os_facts *out) {
    struct stat about = {0};
    return give_facts(REPEAT(stat(path, &about)), &about, out);
}

tslt_os_kind tslt_os_kind_at(const char *path) {
    struct stat about = {0};
    return REPEAT(lstat(path, &about)) ? TSLT_OS_NOTHING : kind_of(about.st_mode);
}

int tslt_os_resolve(const char *path, char out[TSLT_OS_PATH_SIZE]) {
    return REPEAT(realpath(path, out) ? 0 : -1);
}

int tslt_os_current_folder(char out[TSLT_OS_PATH_SIZE]) {
    return REPEAT(getcwd(out, TSLT_OS_PATH_SIZE) ? 0 : -1);
}

int tslt_os_list(const char *folder, bool (*visit)(void *user, const char *name), void *user) {
    DIR *listing;
    int failure = REPEAT((listing = opendir(folder)) ? 0 : -1);
    if (!listing)
        return failure;
    for (bool more = true; more;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            more = errno == EINTR;
            failure = more ? 0 : errno;
        } else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            more = visit(user, entry->d_name);
        }
    }
    closedir(listing);
    return failure;
}

uint64_t tslt_os_free_disk(int fd) {
    struct statvfs disk = {0};
    uint64_t size;
    if (REPEAT(fstatvfs(fd, &disk)) || !disk.f_blocks ||
        __builtin_mul_overflow(disk.f_bfree, disk.f_frsize, &size))
        return UINT64_MAX;
    return size;
}

int tslt_os_open(const char *path, tslt_os_access access, int *fd) {
    static const int flags[] = {[TSLT_OS_READ] = O_RDONLY,
                                [TSLT_OS_READ_AT_ONCE] = O_RDONLY | O_NONBLOCK,
                                [TSLT_OS_UPDATE] = O_RDWR,
                                [TSLT_OS_APPEND] = O_WRONLY | O_APPEND};
    bool may_wait = access == TSLT_OS_READ || access == TSLT_OS_APPEND;
    do
        *fd = open(path, flags[access] | O_CLOEXEC | O_NOCTTY);
    while (*fd < 0 && errno == EINTR && !may_wait);
    return *fd < 0 ? errno : 0;
}

int tslt_os_duplicate(int original, int *fd) {
    return REPEAT(*fd = fcntl(original, F_DUPFD_CLOEXEC, 0));
}

int tslt_os_create(const char *path, uint32_t permissions, int *fd) {
    return REPEAT(*fd = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, (mode_t)permissions));
}

int tslt_os_create_temporary(const char *folder, int *fd) {
    char path[TSLT_OS_PATH_SIZE];
    *fd = -1;
    if (snprintf(path, sizeof path, "%s/.tenslate-%016llx", folder,
                 (unsigned long long)tslt_os_random()) >= (int)sizeof path)
        return ENAMETOOLONG;
    int failure = tslt_os_create(path, 0600, fd);
    if (!failure)
        tslt_os_remove(path);
    return failure;
}

const char *tslt_os_temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : P_tmpdir;
}

/* An interrupted close has freed the descriptor all the same. */
int tslt_os_close(int fd) {
    return fd < 0 || close(fd) == 0 || errno == EINTR ? 0 : errno;
}

uint64_t tslt_os_descriptor_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) ? UINT64_MAX : limit.rlim_cur;
}

static int count_moved(ssize_t result, size_t *done) {
    *done = result < 0 ? 0 : (size_t)result;
    return result < 0 ? errno : 0;
}

int tslt_os_read(int fd, void *out, size_t size, int64_t position, size_t *done) {
    return count_moved(position < 0 ? read(fd, out, size) : pread(fd, out, size, position), done);
}

int tslt_os_write(int fd, const void *data, size_t size, int64_t position, size_t *done) {
    return count_moved(position < 0 ? write(fd, data, size) : pwrite(fd, data, size, position),
                       done);
}

bool tslt_os_wait(int fd, bool for_writing, int milliseconds) {
    struct pollfd wanted = {.fd = fd, .events = for_writing ? POLLOUT : POLLIN};
    return poll(&wanted, 1, milliseconds) > 0;
}

int64_t tslt_os_position(int fd) {
    return lseek(fd, 0, SEEK_CUR);
}

void tslt_os_move_to_end(int fd) {
    lseek(fd, 0, SEEK_END);
}

int tslt_os_sync(int fd) {
    int failure = REPEAT(fsync(fd));
    return failure == EINVAL || failure == ENOSYS || failure == ENOTSUP ? 0 : failure;
}

int tslt_os_sync_folder(const char *path) {
    int fd, failure = REPEAT(fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!failure)
        failure = tslt_os_sync(fd);
    tslt_os_close(fd);
    return failure;
}

int tslt_os_rename(const char *from, const char *to) {
    return REPEAT(rename(from, to));
}

int tslt_os_link(const char *from, const char *to) {
    return REPEAT(linkat(AT_FDCWD, from, AT_FDCWD, to, 0));
}

int tslt_os_remove(const char *path) {
    return REPEAT(unlink(path));
}

int tslt_os_make_folder(const char *path, uint32_t permissions) {
    return REPEAT(mkdir(path, (mode_t)permissions));
}

int tslt_os_remove_folder(const char *path) {
    return REPEAT(rmdir(path));
}

int tslt_os_set_owner(int fd, uint32_t owner, uint32_t group) {
    return REPEAT(fchown(fd, owner == TSLT_OS_SAME_OWNER ? (uid_t)-1 : owner, group));
}

int tslt_os_set_permissions(int fd, uint32_t permissions) {
    return REPEAT(fchmod(fd, (mode_t)permissions));
}

size_t tslt_os_page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Private, because FUSE with direct_io refuses a shared mapping. */
int tslt_os_map(int fd, size_t size, const void **out) {
    *out = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    return *out == MAP_FAILED ? errno : 0;
}

void tslt_os_unmap(const void *start, size_t size) {
    munmap((void *)start, size);
}

void tslt_os_yield(void) {
    sched_yield();
}

static int64_t now_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return nanoseconds(now);
}

int64_t tslt_os_milliseconds(void) {
    return now_on(CLOCK_MONOTONIC) / 1000000;
}

void tslt_os_sleep(int milliseconds) {
    poll(NULL, 0, milliseconds);
}

uint64_t tslt_os_random(void) {
    static atomic_uint calls;
    uint64_t random;
    if (getentropy(&random, sizeof random) == 0)
        return random;
    return (uint64_t)now_on(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40 ^ (uint64_t)calls++ << 28;
}

int tslt_os_process_id(void) {
    return getpid();
}

void *tslt_os_load_library(const char *name) {
    return dlopen(name, RTLD_LAZY | RTLD_LOCAL);
}

void *tslt_os_find_function(void *library, const char *name) {
    return dlsym(library, name);
}

static int start(char *const arguments[], int input, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    if (posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0))
        failure = ENOMEM;
    else
        failure = posix_spawnp(child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

int tslt_os_spawn(char *const arguments[], int input, tslt_os_child *out) {
    int ends[2], failure = tslt_os_pipe(ends);
    if (failure)
        return failure;
    pid_t child = 0;
    failure = start(arguments, input, ends[1], &child);
    close(ends[1]);
    if (failure)
        close(ends[0]);
    *out = (tslt_os_child){.id = child, .output = ends[0]};
    return failure;
}

void tslt_os_finish_child(const tslt_os_child *child, bool kill_it) {
    if (kill_it)
        kill(child->id, SIGKILL);
    close(child->output);
    (void)REPEAT(waitpid(child->id, NULL, 0));
}
