#include "base/decoder.h"

#include "base/context.h"

#include <stdlib.h>

#define SKIP_SIZE 65536
#define LONGEST_STEP_BACK ((uint64_t)1 << 20)

typedef struct decoded {
    tslt_producer producer;
    const tslt_decoder *decoder;
    const void *input;
    tslt_cursors *cursors;
} decoded;

typedef struct place {
    const decoded *blob;
    void *cursor;
    uint64_t position;
    /* The grain before `position`, since reads that split a grain ask for it twice. */
    uint8_t last_grain[TSLT_MAX_GRAIN];
} place;

/* A reader takes a place out and puts it back, so threads never share a cursor or wait for one.
 * Only its taker may look inside a place, so `blob` and `position` repeat it, as hints. */
typedef struct slot {
    _Atomic(place *) parked;
    _Atomic(const decoded *) blob;
    _Atomic(uint64_t) position;
} slot;

struct tslt_cursors {
    size_t count;
    atomic_size_t evictions;
    slot slots[];
};

static void discard(place *at) {
    if (at && at->cursor)
        at->blob->decoder->close(at->cursor);
    free(at);
}

static void discard_parked(void *owner) {
    tslt_cursors *cursors = owner;
    for (size_t i = 0; i < cursors->count; i++)
        discard(cursors->slots[i].parked);
}

tslt_cursors *tslt_cursors_new(tslt_arena *arena, size_t count) {
    tslt_cursors *cursors = tslt_arena_zeroed(arena, 1, sizeof *cursors + count * sizeof(slot));
    if (!cursors)
        return NULL;
    cursors->count = count;
    return tslt_arena_own(arena, discard_parked, cursors) ? cursors : NULL;
}

static void park(place *at) {
    const decoded *blob = at->blob;
    uint64_t position = at->position;
    tslt_cursors *cursors = blob->cursors;
    slot *chosen = NULL;
    TSLT_INVARIANT(cursors->count);
    for (size_t i = 0; i < cursors->count && !chosen; i++)
        if (atomic_compare_exchange_strong(&cursors->slots[i].parked, &(place *){NULL}, at))
            chosen = &cursors->slots[i];
    if (!chosen) {
        chosen = &cursors->slots[cursors->evictions++ % cursors->count];
        discard(atomic_exchange(&chosen->parked, at));
    }
    chosen->blob = blob;
    chosen->position = position;
}

/* What it costs a cursor at `position` to reach `offset`; UINT64_MAX if a new one does better. */
static uint64_t distance(const decoded *blob, uint64_t position, uint64_t offset) {
    uint64_t limit = offset + blob->producer.grain;
    /* A cursor in another piece is of no help, and its own thread may come back for it. */
    if (blob->decoder->next_piece && position - offset > blob->producer.grain &&
        blob->decoder->next_piece(blob->input, tslt_min(position, offset) + 1) <=
            tslt_max(position, offset))
        return UINT64_MAX;
    if (position <= limit)
        return limit - position;
    return blob->decoder->seek && position - offset <= LONGEST_STEP_BACK ? position - offset
                                                                         : UINT64_MAX;
}

/* The parked place that is nearest to `offset`, or NULL. */
static place *take(const decoded *blob, uint64_t offset) {
    slot *nearest = NULL;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < blob->cursors->count; i++) {
        slot *next = &blob->cursors->slots[i];
        uint64_t away = next->parked && next->blob == blob ? distance(blob, next->position, offset)
                                                           : UINT64_MAX;
        if (away < least) {
            nearest = next;
            least = away;
        }
    }
    place *at = nearest ? atomic_exchange(&nearest->parked, NULL) : NULL;
    if (!at || (at->blob == blob && distance(blob, at->position, offset) != UINT64_MAX))
        return at;
    park(at);
    return NULL;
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
    bool is_new = !at->cursor;
    if (is_new) {
        void *cursor = NULL;
        TSLT_TRY(blob->decoder->open(blob->input, &cursor, error));
        at->cursor = cursor;
    }
    if (blob->decoder->seek && (is_new || at->position != offset)) {
        TSLT_TRY(blob->decoder->seek(at->cursor, offset, error));
        at->position = offset;
    }
    if (at->position < offset)
        TSLT_TRY(skip_to(blob, at, offset, error));
    size_t repeated = at->position - offset;
    memcpy(out, at->last_grain, repeated);
    return size > repeated ? advance(blob, at, size - repeated, out + repeated, error) : TSLT_OK;
}

static tslt_status read_decoded(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                                tslt_error *error) {
    const decoded *blob = (const decoded *)self;
    place *at = take(blob, offset);
    if (!at) {
        at = calloc(1, sizeof *at);
        TSLT_NEED(at, error);
        at->blob = blob;
    }
    tslt_status status = read_from(blob, at, offset, size, out, error);
    if (status == TSLT_OK && at->position < self->size)
        park(at);
    else
        discard(at);
    return status;
}

static uint64_t next_piece(const tslt_producer *self, uint64_t offset) {
    const decoded *blob = (const decoded *)self;
    return blob->decoder->next_piece(blob->input, offset);
}

tslt_status tslt_blob_decoded_among(tslt_arena *arena, tslt_cursors *cursors,
                                    const tslt_decoder *decoder, const void *input, uint64_t size,
                                    unsigned grain, tslt_blob *out, tslt_error *error) {
    decoded *blob = TSLT_NEW(arena, decoded);
    TSLT_NEED(blob, error);
    *blob = (decoded){.producer = {.read = read_decoded,
                                   .size = size,
                                   .grain = grain ? grain : 1,
                                   .sequential = !decoder->seek || decoder->next_piece,
                                   .next_piece = decoder->next_piece ? next_piece : NULL},
                      .decoder = decoder,
                      .input = input,
                      .cursors = cursors};
    *out = tslt_blob_of_producer(&blob->producer);
    return TSLT_OK;
}

tslt_status tslt_blob_decoded(tslt_arena *arena, const tslt_decoder *decoder, const void *input,
                              uint64_t size, unsigned grain, tslt_blob *out, tslt_error *error) {
    tslt_cursors *cursors = tslt_cursors_new(arena, 1);
    TSLT_NEED(cursors, error);
    return tslt_blob_decoded_among(arena, cursors, decoder, input, size, grain, out, error);
}
