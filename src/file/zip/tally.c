#include "file/zip/tally.h"

#include "base/buffer.h"
#include "file/zip/records.h"

#include <pthread.h>

/* Scattered reads past this many are not counted, and are read again at the end. */
#define MOST_GAPS 256

struct tslt_crc_tally {
    tslt_producer producer;
    tslt_blob bytes;
    pthread_mutex_t lock; /* for the rest */
    tslt_buffer gaps;     /* the extents that have not been counted, in no order */
    uint32_t crc;
};

/* `share` is that of all of `data`, which is usually what is new. */
static void count(tslt_crc_tally *self, uint64_t offset, size_t size, const char *data,
                  uint32_t share) {
    for (size_t i = self->gaps.size / sizeof(tslt_extent); i-- > 0;) {
        tslt_extent gap = ((tslt_extent *)self->gaps.data)[i];
        uint64_t start = tslt_max(gap.offset, offset), gap_end = gap.offset + gap.size;
        uint64_t end = tslt_min(gap_end, offset + size);
        if (start >= end)
            continue;
        tslt_extent before = {.offset = gap.offset, .size = start - gap.offset};
        tslt_extent after = {.offset = end, .size = gap_end - end};
        if (before.size && after.size) {
            if (self->gaps.size >= MOST_GAPS * sizeof gap ||
                !tslt_buffer_reserve(&self->gaps, sizeof gap))
                continue;
            tslt_buffer_append(&self->gaps, &after, sizeof after);
        }
        tslt_extent *gaps = (tslt_extent *)self->gaps.data;
        gaps[i] = before.size ? before : after;
        if (!gaps[i].size) {
            self->gaps.size -= sizeof gap;
            gaps[i] = gaps[self->gaps.size / sizeof gap];
        }
        self->crc ^= end - start == size ? share
                                         : tslt_crc_share(data + (start - offset), end - start,
                                                          self->bytes.size - end);
    }
}

static tslt_status read_counted(const tslt_producer *producer, uint64_t offset, size_t size,
                                void *out, tslt_error *error) {
    tslt_crc_tally *self = (tslt_crc_tally *)producer;
    TSLT_TRY(tslt_blob_read(&self->bytes, offset, size, out, error));
    uint32_t share = tslt_crc_share(out, size, self->bytes.size - offset - size);
    pthread_mutex_lock(&self->lock);
    count(self, offset, size, out, share);
    pthread_mutex_unlock(&self->lock);
    return TSLT_OK;
}

static void release(void *owner) {
    tslt_buffer_free(&((tslt_crc_tally *)owner)->gaps);
}

tslt_status tslt_crc_tally_new(tslt_arena *arena, tslt_blob *blob, tslt_crc_tally **out,
                               tslt_error *error) {
    tslt_crc_tally *self = *out = TSLT_NEW(arena, tslt_crc_tally);
    TSLT_NEED(self && tslt_arena_own(arena, release, self), error);
    *self = (tslt_crc_tally){
        .producer = {.read = read_counted, .size = blob->size, .input = &self->bytes},
        .bytes = *blob,
        .lock = PTHREAD_MUTEX_INITIALIZER};
    tslt_buffer_append(&self->gaps, &(tslt_extent){.size = blob->size}, sizeof(tslt_extent));
    TSLT_NEED(!self->gaps.failed, error);
    *blob = tslt_blob_of_producer(&self->producer);
    return TSLT_OK;
}

/* The gaps are read past the tally, which other threads may be feeding meanwhile. */
tslt_status tslt_crc_tally_finish(tslt_crc_tally *self, uint32_t *crc, tslt_error *error) {
    tslt_extent gaps[MOST_GAPS];
    pthread_mutex_lock(&self->lock);
    size_t gap_count = self->gaps.size / sizeof *gaps;
    memcpy(gaps, self->gaps.data, self->gaps.size);
    *crc = self->crc;
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 0; i < gap_count; i++) {
        tslt_blob gap = tslt_blob_slice(self->bytes, gaps[i].offset, gaps[i].size);
        uint32_t part;
        TSLT_TRY(tslt_crc_of_blob(&gap, &part, error));
        *crc ^= tslt_crc_followed(part, self->bytes.size - gaps[i].offset - gap.size);
    }
    return TSLT_OK;
}
