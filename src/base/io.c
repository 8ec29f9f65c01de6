#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/context.h"

tslt_status tslt_io_fail_shrunk(const char *name, uint64_t position, tslt_error *error) {
    return tslt_in_file(
        tslt_fail_at(error, "truncated", position, "the file shrank after it was opened"), name,
        error);
}

tslt_status tslt_io_read_at(int fd, void *out, size_t size, uint64_t position, const char *name,
                            tslt_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(position + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return tslt_io_fail_shrunk(name, position + done, error);
        else if (errno != EINTR)
            return tslt_fail_system(error, errno, name, "cannot read");
    }
    return TSLT_OK;
}

tslt_status tslt_io_write(int fd, const void *data, size_t size, int64_t position, const char *name,
                          tslt_error *error) {
    for (size_t done = 0; done < size;) {
        const char *rest = (const char *)data + done;
        ssize_t put = position < 0 ? write(fd, rest, size - done)
                                   : pwrite(fd, rest, size - done, position + (off_t)done);
        if (put >= 0)
            done += (size_t)put;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno == EFAULT)
            return tslt_fail_invalid(error, "truncated", "an input shrank after it was opened");
        else if (errno != EINTR)
            return tslt_fail_system(error, errno, name, "cannot write");
        /* A signal, such as Ctrl-C, ends a write to a full pipe early. */
        if (done < size)
            TSLT_TRY(tslt_progress(done, size, error));
    }
    return TSLT_OK;
}

tslt_status tslt_io_temporary(const char *folder, int *fd, tslt_error *error) {
    if (!folder)
        folder = getenv("TMPDIR");
    if (!folder || !*folder)
        folder = P_tmpdir;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.tenslate-XXXXXX", folder);
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0)
        return tslt_fail_system(error, errno, folder, "cannot make a temporary file");
    unlink(path);
    return TSLT_OK;
}

bool tslt_io_is_scarce(int fd) {
    struct rlimit limit;
    return fd >= 16 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd >= limit.rlim_cur / 2;
}
