/* Many small reads from one buffer, mostly forward, in bounded memory. */
#ifndef TSLT_FORMATS_ARROW_BUFFER_CACHE_H
#define TSLT_FORMATS_ARROW_BUFFER_CACHE_H

#include "base/blob.h"

/* A zeroed one is closed. */
typedef struct tslt_buffer_cache {
    tslt_arena *arena; /* that of the blob; NULL until the cache is given one */
    tslt_blob blob;
    const uint8_t *data; /* the blob from `start` to `end` */
    uint64_t start, end;
    uint8_t *memory;
    size_t capacity;
} tslt_buffer_cache;

/* It keeps the memory of any earlier blob. */
void tslt_buffer_cache_open(tslt_buffer_cache *cache, tslt_arena *arena, tslt_blob blob);
void tslt_buffer_cache_close(tslt_buffer_cache *cache);

tslt_status tslt_buffer_cache_fetch(tslt_buffer_cache *cache, uint64_t offset, uint64_t size,
                                    tslt_error *error);

/* Points at a range, until the next call. One that the buffer lacks is an error. */
static inline tslt_status tslt_buffer_cache_get(tslt_buffer_cache *cache, uint64_t offset,
                                                uint64_t size, const uint8_t **out,
                                                tslt_error *error) {
    if (offset < cache->start || offset >= cache->end || size > cache->end - offset)
        TSLT_TRY(tslt_buffer_cache_fetch(cache, offset, size, error));
    *out = cache->data + (offset - cache->start);
    return TSLT_OK;
}

#endif
