/* Buffered output to a descriptor or to memory. */
#ifndef TSLT_BASE_SINK_H
#define TSLT_BASE_SINK_H

#include "base/blob.h"
#include "base/buffer.h"

typedef struct tslt_sink {
    int fd;            /* -1 for memory: then `buffer` ends up with everything */
    bool seekable;     /* a new regular file, or memory */
    const char *name;  /* for messages */
    uint64_t position; /* bytes given so far */
    tslt_buffer buffer;
    tslt_buffer queued_blobs, queued_positions;
    tslt_window window; /* on the small blobs since the last flush */
} tslt_sink;

/* The descriptor stays the caller's. */
tslt_sink tslt_sink_of_fd(int fd, bool seekable, const char *name);
tslt_sink tslt_sink_of_memory(void);
void tslt_sink_free(tslt_sink *sink);

tslt_status tslt_sink_write(tslt_sink *sink, const void *data, size_t size, tslt_error *error);

/* Writes zeros up to the next multiple of `alignment`. */
tslt_status tslt_sink_align(tslt_sink *sink, uint64_t alignment, tslt_error *error);

/* A file only queues a large blob, and writes all of them on all threads at the next flush. So what
 * the blob refers to must live until then, and a failure to read it may show only then. */
tslt_status tslt_sink_write_blob(tslt_sink *sink, tslt_blob blob, tslt_error *error);

/* Seekable sinks only: overwrites bytes given to tslt_sink_write. */
tslt_status tslt_sink_patch(tslt_sink *sink, uint64_t position, const void *data, size_t size,
                            tslt_error *error);

/* Refuses at once to write `size` more bytes to a file whose disk is too small. */
tslt_status tslt_sink_admit(const tslt_sink *sink, uint64_t size, tslt_error *error);

tslt_status tslt_sink_flush(tslt_sink *sink, tslt_error *error);

/* Bytes that the caller will write itself. Given its blob, a file sink leaves a gap and records
 * where that is. */
typedef struct tslt_gap {
    tslt_producer producer;
    const tslt_sink *sink; /* NULL until it is placed */
    uint64_t position;
    bool is_filled; /* set by the caller: from then on the blob reads what is there */
} tslt_gap;

tslt_blob tslt_gap_init(tslt_gap *gap, uint64_t size);

#endif
