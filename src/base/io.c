#include "base/io.h"

#include "base/context.h"

/* How long a wait lasts before the caller is asked whether to go on. */
#define WAIT_MILLISECONDS 100

tslt_status tslt_io_fail_shrunk(const char *name, uint64_t position, tslt_error *error) {
    return tslt_in_file(
        tslt_fail_at(error, "truncated", position, "the file shrank after it was opened"), name,
        error);
}

tslt_status tslt_io_open(const char *path, tslt_os_access access, int *fd, tslt_error *error) {
    int failure;
    while ((failure = tslt_os_open(path, access, fd)) == EINTR)
        TSLT_TRY(tslt_progress(0, 0, error));
    return failure ? tslt_fail_system(error, failure, path, "cannot open") : TSLT_OK;
}

tslt_status tslt_io_read_at(int fd, void *out, size_t size, uint64_t position, const char *name,
                            tslt_error *error) {
    for (size_t done = 0, got; done < size; done += got) {
        int failure =
            tslt_os_read(fd, (char *)out + done, size - done, (int64_t)(position + done), &got);
        if (failure && failure != EINTR)
            return tslt_fail_system(error, failure, name, "cannot read");
        if (!failure && !got)
            return tslt_io_fail_shrunk(name, position + done, error);
    }
    return TSLT_OK;
}

tslt_status tslt_io_read_some(int fd, void *out, size_t size, size_t *got, const char *name,
                              tslt_error *error) {
    for (int failure; (failure = tslt_os_read(fd, out, size, TSLT_NO_POSITION, got));) {
        if (failure == EAGAIN)
            tslt_os_wait(fd, false, WAIT_MILLISECONDS);
        else if (failure != EINTR)
            return tslt_fail_system(error, failure, name, "cannot read");
        TSLT_TRY(tslt_progress(0, 0, error));
    }
    return TSLT_OK;
}

tslt_status tslt_io_write(int fd, const void *data, size_t size, int64_t position, const char *name,
                          tslt_error *error) {
    for (size_t done = 0, put; done < size;) {
        int failure = tslt_os_write(fd, (const char *)data + done, size - done,
                                    position < 0 ? position : position + (int64_t)done, &put);
        done += put;
        if (failure == EAGAIN)
            tslt_os_wait(fd, true, WAIT_MILLISECONDS);
        else if (failure == EFAULT)
            return tslt_fail_invalid(error, "truncated", "an input shrank after it was opened");
        else if (failure && failure != EINTR)
            return tslt_fail_system(error, failure, name, "cannot write");
        /* A signal, such as Ctrl-C, ends a write to a full pipe early. */
        if (done < size)
            TSLT_TRY(tslt_progress(done, size, error));
    }
    return TSLT_OK;
}

tslt_status tslt_io_temporary(const char *folder, int *fd, tslt_error *error) {
    folder = folder && *folder ? folder : tslt_os_temporary_folder();
    int failure = tslt_os_create_temporary(folder, fd);
    return failure ? tslt_fail_system(error, failure, folder, "cannot make a temporary file")
                   : TSLT_OK;
}

bool tslt_io_is_scarce(int fd) {
    return fd >= 16 && (uint64_t)fd >= tslt_os_descriptor_limit() / 2;
}
