/* Every system call that the library makes. posix.c needs only POSIX; linux.c has the calls that
 * Linux adds, and portable.c stands in for it in a build with TENSLATE_LINUX_CALLS off.
 *
 * A call that returns `int` gives 0 or an errno value. Descriptors are close-on-exec, and -1 after
 * a failure. A call that a signal interrupts is repeated, unless its comment says otherwise. */
#ifndef TSLT_OS_OS_H
#define TSLT_OS_OS_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TSLT_OS_PATH_SIZE 4096
#define TSLT_NO_POSITION (-1)

/* The text of an errno value, in `buffer`. */
const char *tslt_os_error_text(int os_error, char *buffer, size_t size);

/* Asking about files */

typedef enum tslt_os_kind {
    TSLT_OS_NOTHING,
    TSLT_OS_FILE,
    TSLT_OS_FOLDER,
    TSLT_OS_LINK,
    TSLT_OS_OTHER /* a pipe, a socket or a device */
} tslt_os_kind;

typedef struct tslt_os_facts {
    tslt_os_kind kind;
    uint64_t size, device, inode, link_count;
    int64_t modified, changed; /* in nanoseconds; a user cannot set the second */
    uint32_t permissions, owner, group;
} tslt_os_facts;

/* After a failure the facts are zero, so their kind is TSLT_OS_NOTHING. */
int tslt_os_facts_of(int fd, tslt_os_facts *out);
int tslt_os_facts_at(const char *path, tslt_os_facts *out); /* follows links */
/* What has this name, without following a link there. */
tslt_os_kind tslt_os_kind_at(const char *path);

/* The absolute path with no links in it. The file must exist. */
int tslt_os_resolve(const char *path, char out[TSLT_OS_PATH_SIZE]);
int tslt_os_current_folder(char out[TSLT_OS_PATH_SIZE]);

/* Calls `visit` with each name but "." and "..", in no order, until it returns false. */
int tslt_os_list(const char *folder, bool (*visit)(void *user, const char *name), void *user);

/* UINT64_MAX if the file system does not say. */
uint64_t tslt_os_free_disk(int fd);

/* Opening */

typedef enum tslt_os_access {
    TSLT_OS_READ,         /* a FIFO waits for a writer, and a signal ends that with EINTR */
    TSLT_OS_READ_AT_ONCE, /* a FIFO does not wait */
    TSLT_OS_UPDATE,       /* read and write */
    TSLT_OS_APPEND        /* waits as TSLT_OS_READ does */
} tslt_os_access;

enum {
    TSLT_OS_STANDARD_INPUT = 0,
    TSLT_OS_STANDARD_OUTPUT = 1
};

int tslt_os_open(const char *path, tslt_os_access access, int *fd);
int tslt_os_duplicate(int original, int *fd);
/* For reading and writing. Fails with EEXIST if the name is taken. */
int tslt_os_create(const char *path, uint32_t permissions, int *fd);
/* A file that vanishes unless tslt_os_name_nameless names it. Many systems have none. */
int tslt_os_create_nameless(const char *folder, uint32_t permissions, int *fd);
/* A file that goes when it is closed. */
int tslt_os_create_temporary(const char *folder, int *fd);
/* TMPDIR, or the system's default. */
const char *tslt_os_temporary_folder(void);
/* -1 is fine. */
int tslt_os_close(int fd);
/* How many descriptors the process may have open. */
uint64_t tslt_os_descriptor_limit(void);

/* Reading and writing */

/* Each makes one call, at `position` or TSLT_NO_POSITION, and may move fewer bytes than `size`.
 * EINTR and EAGAIN are passed on, so that the caller can be cancelled: see base/io.h. */
int tslt_os_read(int fd, void *out, size_t size, int64_t position, size_t *done);
int tslt_os_write(int fd, const void *data, size_t size, int64_t position, size_t *done);
/* True once the descriptor is ready. False after the time is up, or a signal. */
bool tslt_os_wait(int fd, bool for_writing, int milliseconds);
/* The descriptor's own position, or TSLT_NO_POSITION for a pipe. */
int64_t tslt_os_position(int fd);
void tslt_os_move_to_end(int fd);
/* Allocates disk for a range, where that is quick. */
void tslt_os_reserve(int fd, uint64_t offset, uint64_t size);
/* These succeed on a file system that cannot sync. */
int tslt_os_sync(int fd);
int tslt_os_sync_folder(const char *path);

/* Names and permissions */

int tslt_os_rename(const char *from, const char *to);
/* These three fail with EEXIST if `to` is taken. */
int tslt_os_rename_without_replacing(const char *from, const char *to);
int tslt_os_link(const char *from, const char *to);
int tslt_os_name_nameless(int fd, const char *to);
int tslt_os_remove(const char *path);
/* Swaps two names in one step. Many file systems cannot. */
int tslt_os_exchange(const char *first, const char *second);
int tslt_os_make_folder(const char *path, uint32_t permissions);
int tslt_os_remove_folder(const char *path);

#define TSLT_OS_SAME_OWNER UINT32_MAX
int tslt_os_set_owner(int fd, uint32_t owner, uint32_t group);
int tslt_os_set_permissions(int fd, uint32_t permissions);

/* An access control list, as the system stores it. */
typedef struct tslt_os_acl {
    size_t size; /* 0 if the file has none; past the size of `data` if it has one that is unknown */
    const char *attribute;
    char data[4096];
} tslt_os_acl;

void tslt_os_acl_at(const char *path, tslt_os_acl *out); /* follows links */
/* NULL removes the one that the file has. */
int tslt_os_set_acl(int fd, const tslt_os_acl *acl);

/* A lock that only those who ask for it heed. Fails with EWOULDBLOCK while another has it. */
int tslt_os_lock_folder(const char *path, int *fd);
void tslt_os_unlock_folder(int fd); /* -1 is fine */

/* Memory */

size_t tslt_os_page_size(void);
/* The machine's memory, or its control group's limit if that is less. */
uint64_t tslt_os_memory_size(void);

/* Maps the start of a file, to be read. */
int tslt_os_map(int fd, size_t size, const void **out);
/* Maps a range that may be written without changing the file. `offset` is in whole pages. */
int tslt_os_map_copy(int fd, uint64_t offset, size_t size, void **out);
void tslt_os_unmap(const void *start, size_t size);

/* For these, `start` is the start of a page. */
/* Maps the pages of a range of a file. EFAULT means that the file no longer has them; after any
 * other failure they fault in as usual. */
int tslt_os_load_pages(const void *start, size_t size);
/* Takes pages of a file out of the resident set. They stay readable. */
void tslt_os_drop_pages(const void *start, size_t size);
/* Faults in writable pages, and leaves their contents as they are. */
void tslt_os_prepare_pages(void *start, size_t size);
void tslt_os_prefer_huge_pages(void *start, size_t size);

/* Threads, time and other programs */

/* The CPUs that the process may run on, or its control group's quota if that is less. */
size_t tslt_os_cpu_count(void);
void tslt_os_yield(void);
/* From some fixed moment. */
int64_t tslt_os_milliseconds(void);
void tslt_os_sleep(int milliseconds); /* a signal ends it early */
/* For names that must not collide; not for secrets. */
uint64_t tslt_os_random(void);

int tslt_os_process_id(void);

/* NULL if it is not there. A library stays loaded. */
void *tslt_os_load_library(const char *name);
void *tslt_os_find_function(void *library, const char *name);

/* `ends[0]` reads what `ends[1]` writes. */
int tslt_os_pipe(int ends[2]);

typedef struct tslt_os_child {
    int id;
    int output; /* a pipe from its standard output */
} tslt_os_child;

/* Runs a program from PATH, without a shell, reading `input`. Its standard error is dropped. */
int tslt_os_spawn(char *const arguments[], int input, tslt_os_child *out);
/* Closes the pipe and waits for the child, after killing it if `kill_it`. */
void tslt_os_finish_child(const tslt_os_child *child, bool kill_it);

#endif
