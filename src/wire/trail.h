/* Keeps a walk over many small parts of a mapping from making all of it resident, without the
 * system call for each part that a tslt_window makes. A zeroed trail is empty. */
#ifndef TSLT_WIRE_TRAIL_H
#define TSLT_WIRE_TRAIL_H

#include "base/blob.h"
#include "base/memory.h"

#define TSLT_TRAIL_SPAN (2 * TSLT_HUGE_PAGE)
/* Larger parts are better read as blobs. */
#define TSLT_TRAIL_PART 4096

typedef struct tslt_trail {
    const tslt_source *source;
    uint64_t start; /* of the span that may be resident */
} tslt_trail;

static inline void tslt_trail_close(tslt_trail *trail) {
    if (trail->source)
        tslt_source_evict(trail->source, trail->start, TSLT_TRAIL_SPAN + TSLT_TRAIL_PART);
    trail->source = NULL;
}

/* Call it before touching the bytes at `offset`. */
static inline void tslt_trail_visit(tslt_trail *trail, const tslt_source *source, uint64_t offset) {
    if (source == trail->source && offset - trail->start < TSLT_TRAIL_SPAN)
        return;
    tslt_trail_close(trail);
    *trail = (tslt_trail){source, offset - offset % TSLT_HUGE_PAGE};
}

/* True, after visiting it, if the blob is small and may be read in place. */
static inline bool tslt_trail_admit(tslt_trail *trail, const tslt_blob *blob) {
    if (blob->producer || blob->size > TSLT_TRAIL_PART)
        return false;
    if (tslt_blob_is_mapped(blob))
        tslt_trail_visit(trail, blob->source, blob->offset);
    return true;
}

#endif
