/* Reading ranges of one version of a remote file. Errors do not name the file. */
#ifndef TSLT_STORE_REMOTE_RANGES_H
#define TSLT_STORE_REMOTE_RANGES_H

#include "store/remote/http.h"

#include <pthread.h>

typedef struct tslt_remote_file {
    const char *url; /* asking it again gives a fresh `target` */
    const tslt_credentials *credentials;
    /* From the first answer. All later ones must agree. */
    uint64_t size;
    const char *etag, *last_modified;

    pthread_mutex_t lock; /* for the rest, which grows in `arena` */
    tslt_arena *arena;
    const char *target; /* where redirects led, which may be signed and expire */
} tslt_remote_file;

/* A run of the file that is read from its front. It asks the server at the first read, and again
 * from where it is if the answer breaks off. Zero all but the first two members to start one. */
typedef struct tslt_stream {
    uint64_t position, end;
    tslt_transfer *transfer;
    uint64_t transfer_end;
} tslt_stream;

/* Learns the file's size and version from an answer with the status 206, which the stream takes
 * over even on failure. */
tslt_status tslt_stream_adopt_first(tslt_remote_file *file, tslt_transfer *answer, uint64_t asked,
                                    tslt_stream *out, tslt_error *error);

/* The stream has at least `size` bytes left. */
tslt_status tslt_stream_read(tslt_remote_file *file, tslt_stream *stream, void *out, size_t size,
                             tslt_error *error);

void tslt_stream_close(tslt_stream *stream);

#endif
