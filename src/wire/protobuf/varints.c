/* Counting notes how many varints end in each page, so that decoding can start anywhere. */
#include "wire/protobuf/varints.h"

#include "base/chunks.h"
#include "wire/protobuf/varint_kernels.h"
#include "wire/protobuf/wire.h"

#define PAGE ((size_t)16384)
_Static_assert(TSLT_CHUNK % PAGE == 0, "a page must not lie across two chunks");

/* Encoded bytes that are not in plain memory pass through a buffer that stays in the cache. */
#define PIECE (4 * PAGE)

typedef struct census {
    atomic_uint_fast64_t total;
    uint64_t *page_counts; /* or NULL */
} census;

static int64_t place_in_file(const tslt_blob *blob, uint64_t offset) {
    return blob->source ? (int64_t)(blob->offset + offset) : TSLT_NO_OFFSET;
}

/* `data` is at `offset` of the blob, and `lead` bytes before it are there too. */
static tslt_status count_pages(census *c, const tslt_blob *blob, uint64_t offset,
                               const uint8_t *data, size_t size, size_t lead, tslt_error *error) {
    unsigned open = 0;
    uint64_t total = 0;
    if (lead)
        tslt_varints_tally(data - lead, lead, &open);
    for (size_t done = 0; done < size; done += PAGE) {
        size_t count = tslt_varints_tally(data + done, tslt_min(size - done, PAGE), &open);
        if (open >= TSLT_PB_MAX_VARINT)
            return tslt_fail_at(error, "malformed", place_in_file(blob, offset + done),
                                "a run of packed numbers has a varint of more than ten bytes");
        if (c->page_counts)
            c->page_counts[(offset + done) / PAGE] = count;
        total += count;
    }
    if (open && offset + size == blob->size)
        return tslt_fail_at(error, "malformed", place_in_file(blob, blob->size - open),
                            "a run of packed numbers ends inside a number");
    c->total += total;
    return TSLT_OK;
}

static tslt_status count_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    size_t lead = tslt_min(chunk->offset, TSLT_PB_MAX_VARINT);
    TSLT_TRY(tslt_window_move(chunk->window, chunk->blob, chunk->offset - lead, chunk->size + lead,
                              error));
    return count_pages(user, chunk->blob, chunk->offset, chunk->window->data + lead, chunk->size,
                       lead, error);
}

static bool is_plain_memory(const tslt_blob *blob) {
    return blob->data && !tslt_blob_is_mapped(blob);
}

static tslt_status take_census(census *c, const tslt_blob *encoded, tslt_error *error) {
    if (is_plain_memory(encoded) && encoded->size <= TSLT_CHUNK)
        return count_pages(c, encoded, 0, encoded->data, encoded->size, 0, error);
    return tslt_chunks_for_each(encoded, 1, count_chunk, c, error);
}

tslt_status tslt_varints_count(const tslt_blob *encoded, uint64_t *count, tslt_error *error) {
    census c = {0};
    TSLT_TRY(take_census(&c, encoded, error));
    *count = c.total;
    return TSLT_OK;
}

typedef struct decoded {
    tslt_producer producer;
    tslt_blob encoded;
    tslt_varint_target target;
    const uint64_t *ended; /* how many varints have ended by the end of each page */
    size_t page_count;
} decoded;

/* The first page by whose end `count` varints have ended. */
static size_t page_of(const decoded *d, uint64_t count) {
    return count ? tslt_first_above(d->ended, sizeof *d->ended, d->page_count - 1, count - 1) : 0;
}

static tslt_status fail_stray(const decoded *d, uint64_t index, int64_t value, tslt_error *error) {
    return tslt_fail_at(error, "value_range", place_in_file(&d->encoded, 0),
                        "value %" PRIu64 " is %" PRId64 ", outside the range of %s (%" PRId64
                        " to %" PRId64 ")",
                        index, value, d->target.name, d->target.least, d->target.most);
}

static tslt_status read_decoded(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                                tslt_error *error) {
    const decoded *d = (const decoded *)self;
    uint64_t first = offset / d->target.width;
    size_t count = size / d->target.width, page = page_of(d, first);
    size_t skipped = first - (page ? d->ended[page - 1] : 0);
    uint64_t end = tslt_min((page_of(d, first + count) + 1) * PAGE, d->encoded.size);
    uint8_t piece[PIECE];
    for (uint64_t position = page * PAGE, done = 0; done < count; skipped = 0) {
        bool in_place = is_plain_memory(&d->encoded);
        size_t available = in_place ? end - position : tslt_min(end - position, PIECE);
        const uint8_t *data = in_place ? d->encoded.data + position : piece;
        if (!in_place)
            TSLT_TRY(tslt_blob_read(&d->encoded, position, available, piece, error));
        tslt_varint_cursor cursor = {tslt_varints_skip(data, data + available, skipped),
                                     data + available};
        size_t got = tslt_varints_decode(&cursor, &d->target, (char *)out + done * d->target.width,
                                         count - done);
        done += got;
        if (cursor.has_stray)
            return fail_stray(d, first + done, cursor.stray, error);
        if (!got)
            return tslt_fail_at(error, "malformed", place_in_file(&d->encoded, position),
                                "the file changed after it was opened");
        position += (uint64_t)(cursor.at - data);
    }
    return TSLT_OK;
}

tslt_status tslt_varints_decoded(tslt_arena *arena, tslt_blob encoded, tslt_varint_target target,
                                 tslt_blob *out, tslt_error *error) {
    size_t page_count = tslt_divide_up(encoded.size, PAGE);
    decoded *d = tslt_arena_allocate(arena, sizeof *d);
    census c = {.page_counts = TSLT_NEW_ARRAY(arena, uint64_t, page_count)};
    TSLT_NEED(d && c.page_counts, error);
    TSLT_TRY(take_census(&c, &encoded, error));
    for (size_t i = 1; i < page_count; i++)
        c.page_counts[i] += c.page_counts[i - 1];
    *d = (decoded){{read_decoded, c.total * target.width, target.width},
                   encoded,
                   target,
                   c.page_counts,
                   page_count};
    *out = tslt_blob_of_producer(&d->producer);
    return TSLT_OK;
}
