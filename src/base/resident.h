/* Keeps a walk over a mapped file from making all of it resident. Touching one byte may map the
 * whole huge page around it, so the walk says where it goes, and every few pages those that it has
 * been to are evicted. They stay readable. */
#ifndef TSLT_BASE_RESIDENT_H
#define TSLT_BASE_RESIDENT_H

#include "base/source.h"

#define TSLT_RESIDENT_RUNS 8

/* A zeroed one is ready for use, with any sources. */
typedef struct tslt_resident {
    const tslt_source *source;
    uint64_t start, end; /* the run of pages that was touched last */
    struct {
        uint32_t first, past;
    } runs[TSLT_RESIDENT_RUNS]; /* in huge pages */
    uint32_t run_count, page_count, evictions;
    bool is_scattered;
} tslt_resident;

void tslt_resident_enter(tslt_resident *resident, const tslt_source *source, uint64_t offset,
                         uint64_t size);

/* Call it before reading a range in place. */
static inline void tslt_resident_touch(tslt_resident *resident, const tslt_source *source,
                                       uint64_t offset, uint64_t size) {
    if (source != resident->source || offset < resident->start || offset + size > resident->end)
        tslt_resident_enter(resident, source, offset, size);
}

/* For a walk that also reads bytes far from the places that it names, such as a FlatBuffer's
 * vtables and strings: each eviction takes the whole source, which may be NULL. */
void tslt_resident_start_scattered(tslt_resident *resident, const tslt_source *source);

/* A place that is not in the scattered walk's source is ignored. */
static inline void tslt_resident_touch_place(tslt_resident *resident, const void *place) {
    const tslt_source *source = resident->source;
    if (source && tslt_source_offset_of(source, place) < source->size)
        tslt_resident_touch(resident, source, tslt_source_offset_of(source, place), 1);
}

/* Evicts what is left. */
void tslt_resident_close(tslt_resident *resident);

#endif
