#include "wire/flatbuffers/trail.h"

static void evict(tslt_flat_trail *trail) {
    tslt_source_evict(trail->source, 0, trail->source->size);
    trail->count = 0;
    trail->evictions++;
}

void tslt_flat_trail_enter(tslt_flat_trail *trail, uint64_t page) {
    trail->last = page;
    for (size_t i = 0; i < trail->count; i++)
        if (trail->pages[i] == page)
            return;
    if (trail->count == TSLT_FLAT_TRAIL_PAGES) {
        /* A walk that keeps coming back would otherwise pay a page fault for each step. */
        if (trail->evictions > 2 * trail->source->size / TSLT_HUGE_PAGE)
            return;
        evict(trail);
    }
    trail->pages[trail->count++] = page;
}

void tslt_flat_trail_end(tslt_flat_trail *trail) {
    if (trail->evictions || trail->count > 2)
        evict(trail);
}
