#include "base/decoder.h"

#include "base/context.h"

#include <stdlib.h>

#define SKIP_SIZE 65536

typedef struct place {
    void *cursor;
    uint64_t position;
    /* The grain before `position`, since reads that split a grain ask for it twice. */
    uint8_t last_grain[TSLT_MAX_GRAIN];
} place;

typedef struct decoded {
    tslt_producer producer;
    const tslt_decoder *decoder;
    const void *input;
    /* A reader takes it out and puts it back, so threads never share a cursor or wait for one. */
    _Atomic(place *) parked;
} decoded;

static void discard(const decoded *blob, place *at) {
    if (at && at->cursor)
        blob->decoder->close(at->cursor);
    free(at);
}

static void discard_parked(void *owner) {
    decoded *blob = owner;
    discard(blob, blob->parked);
}

static tslt_status advance(const decoded *blob, place *at, size_t size, uint8_t *out,
                           tslt_error *error) {
    unsigned grain = blob->producer.grain;
    at->position += size;
    TSLT_TRY(
        blob->decoder->read(at->cursor, size, at->position == blob->producer.size, out, error));
    if (size >= grain)
        memcpy(at->last_grain, out + size - grain, grain);
    return TSLT_OK;
}

static tslt_status skip_to(const decoded *blob, place *at, uint64_t offset, tslt_error *error) {
    uint8_t *skipped = malloc(SKIP_SIZE);
    TSLT_NEED(skipped, error);
    size_t step = SKIP_SIZE - SKIP_SIZE % blob->producer.grain;
    tslt_status status = TSLT_OK;
    while (status == TSLT_OK && at->position < offset) {
        status = tslt_progress(at->position, offset, error);
        if (status == TSLT_OK)
            status = advance(blob, at, tslt_min(step, offset - at->position), skipped, error);
    }
    free(skipped);
    return status;
}

static tslt_status read_from(const decoded *blob, place *at, uint64_t offset, size_t size,
                             uint8_t *out, tslt_error *error) {
    if (!at->cursor) {
        void *cursor = NULL;
        TSLT_TRY(blob->decoder->open(blob->input, &cursor, error));
        at->cursor = cursor;
    }
    if (at->position < offset)
        TSLT_TRY(skip_to(blob, at, offset, error));
    size_t repeated = at->position - offset;
    memcpy(out, at->last_grain, repeated);
    return size > repeated ? advance(blob, at, size - repeated, out + repeated, error) : TSLT_OK;
}

static tslt_status read_decoded(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                                tslt_error *error) {
    decoded *blob = (decoded *)self;
    place *at = atomic_exchange(&blob->parked, NULL);
    if (!at || at->position > offset + self->grain) {
        discard(blob, at);
        at = calloc(1, sizeof *at);
        TSLT_NEED(at, error);
    }
    tslt_status status = read_from(blob, at, offset, size, out, error);
    if (status == TSLT_OK && at->position < self->size)
        at = atomic_exchange(&blob->parked, at);
    discard(blob, at);
    return status;
}

tslt_status tslt_blob_decoded(tslt_arena *arena, const tslt_decoder *decoder, const void *input,
                              uint64_t size, unsigned grain, tslt_blob *out, tslt_error *error) {
    decoded *blob = TSLT_NEW(arena, decoded);
    TSLT_NEED(blob, error);
    blob->producer =
        (tslt_producer){read_decoded, size, .grain = grain ? grain : 1, .sequential = true};
    blob->decoder = decoder;
    blob->input = input;
    TSLT_NEED(tslt_arena_own(arena, discard_parked, blob), error);
    *out = tslt_blob_of_producer(&blob->producer);
    return TSLT_OK;
}
