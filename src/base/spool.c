#include "base/spool.h"

#include "base/chunks.h"
#include "base/io.h"
#include "base/sink.h"

tslt_status tslt_blob_spool(tslt_arena *arena, tslt_blob blob, tslt_blob *out, tslt_error *error) {
    if (blob.size <= TSLT_LARGEST_SPOOL_IN_MEMORY) {
        *out = tslt_blob_of_memory(NULL, blob.size);
        return tslt_blob_hold(arena, &blob, &out->data, error);
    }
    int fd;
    TSLT_TRY(tslt_io_temporary(NULL, &fd, error));
    /* Written as a stream, so that a false size claims no disk. */
    tslt_sink sink = tslt_sink_of_fd(fd, false, "a temporary file");
    tslt_status status = tslt_sink_write_blob(&sink, blob, error);
    if (status == TSLT_OK)
        status = tslt_sink_flush(&sink, error);
    tslt_sink_free(&sink);
    if (status != TSLT_OK) {
        tslt_os_close(fd);
        return status;
    }
    const tslt_source *source;
    TSLT_TRY(tslt_source_of_fd(arena, fd, sink.name, 0, &source, error));
    *out = tslt_blob_of_source(source, 0, source->size);
    return TSLT_OK;
}
