#include "base/resident.h"

#include "base/bytes.h"
#include "base/memory.h"

#define MOST_PAGES 3
#define MOST_SCATTERED_PAGES TSLT_RESIDENT_RUNS

static void evict(tslt_resident *self) {
    if (self->is_scattered)
        tslt_source_evict(self->source, 0, self->source->size);
    for (size_t i = 0; !self->is_scattered && i < self->run_count; i++)
        tslt_source_evict(self->source, self->runs[i].first * TSLT_HUGE_PAGE,
                          (self->runs[i].past - self->runs[i].first) * TSLT_HUGE_PAGE);
    self->run_count = self->page_count = 0;
    self->evictions++;
}

/* A walk that keeps coming back would otherwise pay a page fault for each step. */
static bool evicts_in_vain(const tslt_resident *self) {
    return self->is_scattered && self->evictions > 2 * self->source->size / TSLT_HUGE_PAGE;
}

void tslt_resident_enter(tslt_resident *self, const tslt_source *source, uint64_t offset,
                         uint64_t size) {
    if (source != self->source && self->run_count)
        evict(self);
    self->source = source;
    if (!source->mapped || evicts_in_vain(self)) {
        self->start = 0;
        self->end = UINT64_MAX;
        return;
    }
    uint32_t first = (uint32_t)(offset / TSLT_HUGE_PAGE);
    uint32_t past = (uint32_t)tslt_divide_up(offset + tslt_max(size, 1), TSLT_HUGE_PAGE);
    /* The pages join a run that they begin in or just after, or else start one. */
    size_t i = 0;
    while (i < self->run_count && (first < self->runs[i].first || first > self->runs[i].past))
        i++;
    uint32_t added = past - (i < self->run_count ? tslt_min(self->runs[i].past, past) : first);
    uint32_t most = self->is_scattered ? MOST_SCATTERED_PAGES : MOST_PAGES;
    if (added && self->run_count && self->page_count + added > most) {
        evict(self);
        i = 0;
        added = past - first;
    }
    if (i == self->run_count) {
        self->runs[i].first = self->runs[i].past = first;
        self->run_count++;
    }
    self->runs[i].past += added;
    self->page_count += added;
    self->start = self->runs[i].first * TSLT_HUGE_PAGE;
    self->end = self->runs[i].past * TSLT_HUGE_PAGE;
}

void tslt_resident_start_scattered(tslt_resident *self, const tslt_source *source) {
    bool is_large =
        source && source->mapped && source->size > MOST_SCATTERED_PAGES * TSLT_HUGE_PAGE;
    *self = (tslt_resident){.source = is_large ? source : NULL, .is_scattered = true};
}

/* A short scattered walk leaves its page or two, since many such walks may follow. */
void tslt_resident_close(tslt_resident *self) {
    if (self->run_count && (!self->is_scattered || self->evictions || self->page_count > 2))
        evict(self);
    self->source = NULL;
}
