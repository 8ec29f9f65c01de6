/* System calls that finish their job. `name` is the file to blame. */
#ifndef TSLT_BASE_IO_H
#define TSLT_BASE_IO_H

#include "base/error.h"
#include "os/os.h"

/* Waits for a FIFO's other end, and can be cancelled meanwhile. */
tslt_status tslt_io_open(const char *path, tslt_os_access access, int *fd, tslt_error *error);

/* Waits for some bytes of a stream, even one that is non-blocking. `*got` is 0 at its end. */
tslt_status tslt_io_read_some(int fd, void *out, size_t size, size_t *got, const char *name,
                              tslt_error *error);

tslt_status tslt_io_read_at(int fd, void *out, size_t size, uint64_t position, const char *name,
                            tslt_error *error);

/* With TSLT_NO_POSITION it writes at the descriptor's own position. */
tslt_status tslt_io_write(int fd, const void *data, size_t size, int64_t position, const char *name,
                          tslt_error *error);

/* A nameless file in `folder`, or in TMPDIR if that is NULL. It goes when it is closed. */
tslt_status tslt_io_temporary(const char *folder, int *fd, tslt_error *error);

/* True once descriptors are scarce, and `fd` is better closed than kept. */
bool tslt_io_is_scarce(int fd);

tslt_status tslt_io_fail_shrunk(const char *name, uint64_t position, tslt_error *error);

#endif
