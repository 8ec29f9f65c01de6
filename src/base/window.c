/* Windows on blobs. */
#include "base/blob.h"
#include "base/bytes.h"
#include "base/memory.h"

#include <stdlib.h>

/* Below this, pread is faster than mapping and evicting. */
#define SMALL_WINDOW 65536
/* Up to here, a second copy costs less than a system call. */
#define TINY_READ 4096

static tslt_status reserve_scratch(tslt_window *window, size_t size, tslt_error *error) {
    window->buffered = (tslt_blob){0};
    if (size > window->scratch_size || !window->scratch) {
        free(window->scratch);
        /* Each aligned allocation leaves a fragment in glibc's heap, and small windows are many. */
        window->scratch = size < SMALL_WINDOW ? malloc(size + 1) : tslt_allocate(size);
        window->scratch_size = size;
        TSLT_NEED(window->scratch, error);
    }
    window->data = window->scratch;
    return TSLT_OK;
}

/* Each read that closely follows the one before is twice as long, up to SMALL_WINDOW. */
static tslt_status move_buffered(tslt_window *window, const tslt_source *source, uint64_t start,
                                 size_t size, tslt_error *error) {
    tslt_blob last = window->buffered;
    bool follows = last.source == source && start >= last.offset &&
                   start - last.offset <= last.size + SMALL_WINDOW / 16;
    if (follows && start - last.offset + size <= last.size) {
        window->data = window->scratch + (start - last.offset);
        return TSLT_OK;
    }
    if (follows)
        size =
            tslt_min(tslt_max(size, tslt_min(2 * last.size, SMALL_WINDOW)), source->size - start);
    TSLT_TRY(reserve_scratch(window, follows ? SMALL_WINDOW : size, error));
    TSLT_TRY(tslt_source_read(source, start, size, window->scratch, error));
    window->buffered = tslt_blob_of_source(source, start, size);
    return TSLT_OK;
}

tslt_status tslt_window_move(tslt_window *window, const tslt_blob *blob, uint64_t offset,
                             size_t size, tslt_error *error) {
    bool is_mapped = tslt_blob_is_mapped(blob);
    if (is_mapped && size < SMALL_WINDOW)
        return move_buffered(window, blob->source, blob->offset + offset, size, error);
    if (!tslt_blob_is_safe_in_place(blob) && !(is_mapped && window->is_for_kernel)) {
        TSLT_TRY(reserve_scratch(window, size, error));
        return tslt_blob_read(blob, offset, size, window->scratch, error);
    }
    window->data = blob->data + offset;
    if (!is_mapped)
        return TSLT_OK;
    tslt_resident_touch(&window->resident, blob->source, blob->offset + offset, size);
    return tslt_source_populate(blob->source, blob->offset + offset, size, error);
}

tslt_status tslt_window_read(tslt_window *window, const tslt_blob *blob, uint64_t offset,
                             size_t size, void *out, tslt_error *error) {
    if (!size || size > TINY_READ || !tslt_blob_is_mapped(blob))
        return tslt_blob_read(blob, offset, size, out, error);
    TSLT_TRY(move_buffered(window, blob->source, blob->offset + offset, size, error));
    memcpy(out, window->data, size);
    return TSLT_OK;
}

void tslt_window_close(tslt_window *window) {
    tslt_resident_close(&window->resident);
    free(window->scratch);
    *window = (tslt_window){0};
}
