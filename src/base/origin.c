#include "base/origin.h"

#include "base/bytes.h"

#include <stdlib.h>

static uint64_t in_proportion(uint64_t offset, const tslt_producer *producer) {
    return (uint64_t)((unsigned __int128)offset * producer->input->size / producer->size);
}

tslt_blob tslt_blob_origin(tslt_blob blob) {
    while (blob.size && tslt_blob_is_computed(&blob) && blob.producer->input) {
        uint64_t start = in_proportion(blob.offset, blob.producer);
        uint64_t end = in_proportion(blob.offset + blob.size, blob.producer);
        blob = tslt_blob_slice(*blob.producer->input, start, end - start);
    }
    return blob.source && blob.source->expect ? blob : (tslt_blob){0};
}

typedef struct placed {
    uintptr_t source;
    uint64_t offset;
    size_t index;
} placed;

static int by_place(const void *first, const void *second) {
    const placed *a = first, *b = second;
    if (a->source != b->source)
        return a->source < b->source ? -1 : 1;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

size_t *tslt_order_by_origin(const tslt_blob *blobs, size_t count) {
    placed *places = malloc(count * sizeof *places);
    size_t *order = places ? malloc(count * sizeof *order) : NULL;
    for (size_t i = 0; order && i < count; i++) {
        tslt_blob origin = tslt_blob_origin(blobs[i]);
        places[i] =
            (placed){.source = (uintptr_t)origin.source, .offset = origin.offset, .index = i};
    }
    if (order)
        qsort(places, count, sizeof *places, by_place);
    for (size_t i = 0; order && i < count; i++)
        order[i] = places[i].index;
    free(places);
    return order;
}

/* A gap is fetched only if it is small beside what is wanted around it. */
bool tslt_origin_join(tslt_blob *run, tslt_blob next) {
    uint64_t end = run->offset + run->size;
    if (!next.size)
        return next.source == run->source;
    uint64_t gap =
        tslt_min(tslt_max((run->size + next.size) / 32, TSLT_CHEAP_GAP / 16), TSLT_CHEAP_GAP);
    if (next.source != run->source || next.offset < end || next.offset - end > gap)
        return false;
    run->size = next.offset + next.size - run->offset;
    return true;
}
