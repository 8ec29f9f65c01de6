#include "formats/arrow/buffer_cache.h"

#include "base/bytes.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/spool.h"

#include <stdlib.h>

#define FIRST_READ (4 * TSLT_KIB)
#define LONGEST_READ (256 * TSLT_KIB)
#define LARGEST_HELD (4 * TSLT_MIB)

void tslt_buffer_cache_open(tslt_buffer_cache *cache, tslt_arena *arena, tslt_blob blob) {
    *cache = (tslt_buffer_cache){
        .arena = arena, .blob = blob, .memory = cache->memory, .capacity = cache->capacity};
    if (blob.data && !tslt_blob_is_mapped(&blob)) {
        cache->data = blob.data;
        cache->end = blob.size;
    }
}

void tslt_buffer_cache_close(tslt_buffer_cache *cache) {
    free(cache->memory);
    *cache = (tslt_buffer_cache){0};
}

/* What it has of the range is kept, since a compressed buffer cannot go back for it. */
static tslt_status read_range(tslt_buffer_cache *cache, uint64_t offset, size_t size,
                              tslt_error *error) {
    size_t kept = offset >= cache->start && offset < cache->end ? cache->end - offset : 0;
    if (kept)
        memmove(cache->memory, cache->data + (offset - cache->start), kept);
    cache->start = cache->end = offset;
    if (size > cache->capacity) {
        if (size > LARGEST_HELD)
            TSLT_TRY(tslt_memory_admit(size, "one value", error));
        uint8_t *grown = realloc(cache->memory, size);
        TSLT_NEED(grown, error);
        cache->memory = grown;
        cache->capacity = size;
    }
    cache->data = cache->memory;
    TSLT_TRY(tslt_blob_read(&cache->blob, offset + kept, size - kept, cache->memory + kept, error));
    cache->end = offset + size;
    return TSLT_OK;
}

tslt_status tslt_buffer_cache_fetch(tslt_buffer_cache *cache, uint64_t offset, uint64_t size,
                                    tslt_error *error) {
    if (!tslt_range_fits(offset, size, cache->blob.size))
        return tslt_fail_invalid(error, "size_mismatch",
                                 "%" PRIu64 " bytes are needed from byte %" PRIu64
                                 " on, and the buffer has %" PRIu64,
                                 size, offset, cache->blob.size);
    /* A step back, as into a dictionary, is the first of many. */
    if (offset < cache->start && cache->blob.size <= LARGEST_HELD) {
        cache->start = cache->end = 0;
        return read_range(cache, 0, cache->blob.size, error);
    }
    if (offset < cache->start && tslt_blob_is_sequential(&cache->blob)) {
        tslt_blob copy;
        TSLT_TRY(tslt_blob_spool(cache->arena, cache->blob, &copy, error));
        tslt_buffer_cache_open(cache, cache->arena, copy);
        if (cache->end)
            return TSLT_OK;
    }
    bool goes_on = offset >= cache->start && offset <= cache->end + FIRST_READ;
    uint64_t ahead = goes_on ? tslt_min(4 * (cache->end - cache->start), LONGEST_READ) : 0;
    uint64_t wanted = tslt_max(size, tslt_max(ahead, FIRST_READ));
    return read_range(cache, offset, tslt_min(wanted, cache->blob.size - offset), error);
}
