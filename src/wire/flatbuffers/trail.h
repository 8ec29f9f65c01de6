/* Keeps a walk over a large mapping from making all of it resident. A table's vtable and strings
 * may lie anywhere, so this evicts the whole source, and not only the pages that it is told of. */
#ifndef TSLT_WIRE_FLATBUFFERS_TRAIL_H
#define TSLT_WIRE_FLATBUFFERS_TRAIL_H

#include "base/memory.h"
#include "base/source.h"

#define TSLT_FLAT_TRAIL_PAGES 8

typedef struct tslt_flat_trail {
    const tslt_source *source; /* NULL if there is nothing to evict */
    uint64_t last;
    uint64_t pages[TSLT_FLAT_TRAIL_PAGES];
    size_t count;
    uint64_t evictions;
} tslt_flat_trail;

/* `source` may be NULL. */
static inline void tslt_flat_trail_start(tslt_flat_trail *trail, const tslt_source *source) {
    bool is_large =
        source && source->mapped && source->size > TSLT_FLAT_TRAIL_PAGES * TSLT_HUGE_PAGE;
    trail->source = is_large ? source : NULL;
    trail->last = UINT64_MAX;
    trail->count = trail->evictions = 0;
}

void tslt_flat_trail_enter(tslt_flat_trail *trail, uint64_t page);

/* Call it with each table that you visit. Every few pages it evicts the whole source. */
static inline void tslt_flat_trail_touch(tslt_flat_trail *trail, const void *place) {
    if (!trail->source)
        return;
    uint64_t page = ((uintptr_t)place - (uintptr_t)trail->source->data) / TSLT_HUGE_PAGE;
    if (page != trail->last)
        tslt_flat_trail_enter(trail, page);
}

/* Evicts what is left, unless the walk stayed within a page or two. */
void tslt_flat_trail_end(tslt_flat_trail *trail);

#endif
