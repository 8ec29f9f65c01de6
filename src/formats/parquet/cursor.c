/* Going through the slots of one leaf, page by page. */
#include "base/context.h"
#include "formats/parquet/values.h"

#include <stdlib.h>

enum {
    REPETITION,
    DEFINITION
};

/* Where a page starts, in the file and among the chunk's slots. */
typedef struct page_place {
    uint64_t offset, slot;
} page_place;

typedef struct cursor {
    const tslt_parquet *parquet;
    const tslt_column *leaf;
    unsigned greatest[2]; /* of each kind of level */

    const tslt_parquet_chunk *chunk;
    tslt_buffer places;  /* the chunk's start, and what follows each data page seen so far */
    uint64_t next_page;  /* in the file */
    uint64_t chunk_left; /* the slots from that page on */
    unsigned lists_open; /* by the last slot */
    bool is_announced;   /* a remote source knows that the rest of the chunk will be read */

    tslt_page_header dictionary_header;
    bool has_dictionary; /* it is loaded */
    tslt_page dictionary_page;
    tslt_parquet_dictionary dictionary;

    tslt_page_header header; /* of the page in hand */
    tslt_page front, page;
    bool is_whole; /* `page` is loaded; otherwise the levels lie in `front` */
    uint64_t page_left;
    tslt_rle levels[2];
    uint32_t definition;
    uint64_t definition_left; /* slots that share it, taken from the levels already */

    tslt_rle_cycle row; /* the repetition levels of a short row, once it is known */

    size_t values_start; /* in the content */
    bool has_values;     /* they have been started */
    tslt_page_values values;
    uint64_t untaken; /* of the run in hand */
    uint64_t passed;  /* values before those, still to be skipped */

    tslt_parquet_level meanings[]; /* of each definition level */
} cursor;

/* Lists what each definition level up to the column's own means, and gives how many there are. */
static unsigned list_levels(const tslt_column *column, tslt_parquet_level *out) {
    unsigned count = column->parent ? list_levels(column->parent, out) : 0;
    if (!column->is_required)
        out[count++] = (tslt_parquet_level){.kind = TSLT_SLOT_NULL, .at = column};
    if (tslt_column_is_list(column))
        out[count++] = (tslt_parquet_level){.kind = TSLT_SLOT_EMPTY, .at = column};
    return count;
}

static tslt_status open_cursor(const tslt_table *table, const tslt_column *leaf, void **out,
                               tslt_error *error) {
    size_t most_levels = 2 * (tslt_column_height(leaf) + 1);
    cursor *at = *out = calloc(1, sizeof *at + most_levels * sizeof *at->meanings);
    TSLT_NEED(at, error);
    at->parquet = (const tslt_parquet *)table;
    at->leaf = leaf;
    at->values.field = leaf->own;
    at->greatest[REPETITION] = leaf->lists;
    at->greatest[DEFINITION] = list_levels(leaf, at->meanings);
    at->meanings[at->greatest[DEFINITION]] =
        (tslt_parquet_level){.kind = TSLT_SLOT_VALUE, .at = leaf};
    return TSLT_OK;
}

static void close_cursor(void *owner) {
    cursor *at = owner;
    tslt_page_close(&at->dictionary_page);
    tslt_page_close(&at->front);
    tslt_page_close(&at->page);
    tslt_buffer_free(&at->places);
    tslt_buffer_free(&at->dictionary.starts);
    tslt_buffer_free(&at->values.built);
    free(at);
}

static page_place last_place(const cursor *at) {
    return ((const page_place *)(at->places.data + at->places.size))[-1];
}

/* A remote chunk comes in one request. In a large one that waits until the reader is past the
 * first pages, since a listing looks only at those. */
static void announce_rest(cursor *at, uint64_t offset) {
    const tslt_source *source = at->parquet->source;
    uint64_t passed = offset - at->chunk->start, size = at->chunk->size;
    if (!source->expect || at->is_announced || passed >= size ||
        (size > (2 << 20) && passed < (256 << 10)))
        return;
    at->is_announced = true;
    source->expect(source, (tslt_extent){.offset = offset, .size = size - passed});
}

/* Reads headers from `place` on, up to that of a page with slots. */
static tslt_status find_data_page(cursor *at, page_place place, tslt_page_header *out,
                                  tslt_error *error) {
    announce_rest(at, place.offset);
    for (;; place.offset = tslt_page_end(out)) {
        /* After a seek, it may be the page in hand. */
        *out = at->header;
        if (out->offset != place.offset)
            TSLT_TRY(tslt_page_read_header(at->parquet, at->chunk, place.offset,
                                           (uint64_t)at->chunk->slots - place.slot, out, error));
        if (tslt_page_has_slots(out))
            break;
        if (out->type == TSLT_PAGE_DICTIONARY)
            at->dictionary_header = *out;
    }
    page_place after = {.offset = tslt_page_end(out), .slot = place.slot + (uint64_t)out->count};
    if (after.slot > last_place(at).slot)
        tslt_buffer_append(&at->places, &after, sizeof after);
    TSLT_NEED(!at->places.failed, error);
    return TSLT_OK;
}

static tslt_status enter_chunk(cursor *at, const tslt_parquet_chunk *chunk, tslt_error *error) {
    TSLT_TRY(tslt_parquet_check_chunk(at->parquet, at->leaf, chunk, error));
    at->chunk = chunk;
    at->is_announced = false;
    at->header.offset = at->dictionary_header.offset = 0;
    at->has_dictionary = false;
    at->places.size = 0;
    tslt_buffer_append(&at->places, &(page_place){.offset = chunk->start}, sizeof(page_place));
    TSLT_NEED(!at->places.failed, error);
    return TSLT_OK;
}

static tslt_status seek(void *owner, size_t group, uint64_t slot, uint64_t row_slots,
                        uint64_t *reached, tslt_error *error) {
    (void)row_slots;
    cursor *at = owner;
    const tslt_parquet_chunk *chunk = tslt_parquet_chunk_of(&at->parquet->table, at->leaf, group);
    if (chunk != at->chunk)
        TSLT_TRY(enter_chunk(at, chunk, error));
    while (last_place(at).slot < tslt_min(slot, (uint64_t)chunk->slots)) {
        TSLT_TRY(tslt_progress(last_place(at).slot, slot, error));
        TSLT_TRY(find_data_page(at, last_place(at), &(tslt_page_header){0}, error));
    }
    const page_place *places = (const page_place *)at->places.data;
    page_place place =
        places[tslt_first_above(&places->slot, sizeof place, at->places.size / sizeof place, slot) -
               1];
    at->next_page = place.offset;
    at->chunk_left = (uint64_t)chunk->slots - place.slot;
    at->lists_open = place.slot ? at->leaf->lists : 0;
    at->page_left = 0;
    *reached = place.slot;
    return TSLT_OK;
}

static tslt_status start_levels(cursor *at, const tslt_page *page, tslt_error *error) {
    const tslt_page_header *header = &at->header;
    tslt_string bytes = {page->levels.data, 0}, rest = page->content;
    for (size_t kind = REPETITION; kind <= DEFINITION; kind++) {
        unsigned greatest = at->greatest[kind];
        if (header->type == TSLT_PAGE_DATA_V2)
            bytes = (tslt_string){bytes.data + bytes.size, (size_t)header->level_sizes[kind]};
        else if (greatest && header->level_encodings[kind] != TSLT_ENCODING_RLE)
            return tslt_parquet_fail_encoding(header->level_encodings[kind], "the levels", error);
        else if (greatest && !tslt_parquet_take_sized(&rest, &bytes))
            return tslt_fail_page(error, header, "its levels reach past its end");
        if (greatest)
            at->levels[kind] = tslt_rle_start(bytes, 32 - (unsigned)__builtin_clz(greatest));
    }
    at->values_start = page->content.size - rest.size;
    return TSLT_OK;
}

static tslt_status load_whole(cursor *at, tslt_error *error) {
    if (!at->is_whole)
        TSLT_TRY(
            tslt_page_load(&at->page, at->parquet->source, at->chunk->codec, &at->header, error));
    at->is_whole = true;
    return TSLT_OK;
}

/* A search for odd rows takes no values. So unless some were taken from the last page, the front of
 * this one is tried first. */
static tslt_status enter_next_page(cursor *at, tslt_error *error) {
    page_place place = {.offset = at->next_page,
                        .slot = (uint64_t)at->chunk->slots - at->chunk_left};
    tslt_page_header header;
    TSLT_TRY(find_data_page(at, place, &header, error));
    at->is_whole &= header.offset == at->header.offset;
    bool tries_front = !at->is_whole && !at->has_values;
    at->header = header;
    at->next_page = tslt_page_end(&header);
    at->page_left = (uint64_t)header.count;
    at->chunk_left -= at->page_left;
    at->definition_left = at->untaken = at->passed = 0;
    at->has_values = false;
    if (tries_front) {
        tslt_page *front = &at->front;
        TSLT_TRY(
            tslt_page_load_front(front, at->parquet->source, at->chunk->codec, &header, error));
        if ((front->levels.size || front->content.size) && start_levels(at, front, NULL) == TSLT_OK)
            return TSLT_OK;
    }
    TSLT_TRY(load_whole(at, error));
    return start_levels(at, &at->page, error);
}

static bool take_definitions(cursor *at) {
    tslt_rle *levels = &at->levels[DEFINITION];
    at->definition_left = at->page_left;
    if (!at->greatest[DEFINITION])
        return true;
    if (!tslt_rle_next(levels, &at->definition) || at->definition > at->greatest[DEFINITION])
        return false;
    at->definition_left = 1 + tslt_rle_take_like(levels, at->definition, at->page_left - 1);
    return true;
}

/* A slot can only go on with a list that both it and the slot before it are in. */
static bool take_repetitions(cursor *at, tslt_slots *out) {
    tslt_rle *levels = &at->levels[REPETITION];
    uint32_t repeat;
    if (!tslt_rle_next(levels, &repeat) || repeat > at->lists_open || repeat > out->at->lists)
        return false;
    at->lists_open = out->at->lists;
    out->repeat = repeat;
    out->count = 1 + tslt_rle_take_like(levels, at->lists_open, at->definition_left - 1);
    return true;
}

/* Gives all the slots that share the next one's definition level, whatever rows they are in. */
static inline tslt_status look_ahead(cursor *at, tslt_slots *out, tslt_error *error) {
    *out = (tslt_slots){0};
    if (!at->page_left && !at->chunk_left)
        return TSLT_OK;
    if (!at->page_left)
        TSLT_TRY(enter_next_page(at, error));
    if (!at->definition_left && !take_definitions(at))
        return tslt_fail_page(error, &at->header, "its definition levels are malformed");
    out->kind = at->meanings[at->definition].kind;
    out->at = at->meanings[at->definition].at;
    out->count = at->definition_left;
    return TSLT_OK;
}

static void begin_run(cursor *at, tslt_slots *run) {
    at->definition_left -= run->count;
    at->page_left -= run->count;
    run->ends_page = !at->page_left;
    at->passed += at->untaken;
    at->untaken = run->kind == TSLT_SLOT_VALUE ? run->count : 0;
}

static tslt_status next(void *owner, tslt_slots *out, tslt_error *error) {
    cursor *at = owner;
    TSLT_TRY(look_ahead(at, out, error));
    if (!out->count)
        return TSLT_OK;
    if (at->greatest[REPETITION] && !take_repetitions(at, out))
        return tslt_fail_page(error, &at->header, "its repetition levels are malformed");
    begin_run(at, out);
    return TSLT_OK;
}

static void learn_row(cursor *at, const uint64_t *periods) {
    _Static_assert(TSLT_SHORT_ROW <= TSLT_LONGEST_CYCLE, "a short row is one cycle");
    uint8_t repeats[TSLT_SHORT_ROW] = {0};
    for (size_t slot = 0; slot < periods[0]; slot++)
        while (slot % periods[repeats[slot]])
            repeats[slot]++;
    tslt_rle_cycle_set(&at->row, at->levels[REPETITION].width, repeats, (unsigned)periods[0]);
}

static tslt_status next_in_rows(void *owner, const uint64_t *periods, uint64_t inside,
                                tslt_slots *out, tslt_error *error) {
    cursor *at = owner;
    TSLT_TRY(look_ahead(at, out, error));
    if (!out->count || out->kind != TSLT_SLOT_VALUE) {
        out->count = 0;
        return TSLT_OK;
    }
    if (!at->row.period)
        learn_row(at, periods);
    out->count =
        tslt_rle_take_cycle(&at->levels[REPETITION], &at->row, (unsigned)inside, out->count);
    if (out->count)
        at->lists_open = at->leaf->lists;
    begin_run(at, out);
    return TSLT_OK;
}

static tslt_status load_dictionary(cursor *at, tslt_error *error) {
    const tslt_page_header *header = &at->dictionary_header;
    if (!header->offset)
        return tslt_fail_page(error, &at->header, "it uses a dictionary, and there is none");
    TSLT_TRY(
        tslt_page_load(&at->dictionary_page, at->parquet->source, at->chunk->codec, header, error));
    TSLT_TRY(tslt_parquet_dictionary_read(&at->dictionary, at->values.field, header,
                                          at->dictionary_page.content, error));
    at->has_dictionary = true;
    return TSLT_OK;
}

static tslt_status start_values(cursor *at, tslt_error *error) {
    TSLT_TRY(load_whole(at, error));
    if (tslt_page_uses_dictionary(&at->header) && !at->has_dictionary)
        TSLT_TRY(load_dictionary(at, error));
    tslt_string content = at->page.content;
    size_t start = tslt_min(at->values_start, content.size);
    at->has_values = true;
    return tslt_page_values_start(&at->values, &at->header,
                                  (tslt_string){content.data + start, content.size - start},
                                  &at->dictionary, error);
}

/* Values cost nothing until one is taken. */
static tslt_status reach_values(cursor *at, tslt_error *error) {
    if (!at->has_values)
        TSLT_TRY(start_values(at, error));
    uint64_t passed = at->passed;
    at->passed = 0;
    return passed ? tslt_page_values_skip(&at->values, passed, error) : TSLT_OK;
}

static tslt_status take(void *owner, size_t count, void *out, tslt_error *error) {
    cursor *at = owner;
    at->untaken -= count;
    if (!out) {
        at->passed += count;
        return TSLT_OK;
    }
    TSLT_TRY(reach_values(at, error));
    return tslt_page_values_take(&at->values, count, (size_t)at->leaf->size, out, error);
}

static tslt_status take_strings(void *owner, bool are_wanted, size_t *count, tslt_string *out,
                                tslt_error *error) {
    (void)are_wanted;
    cursor *at = owner;
    TSLT_TRY(reach_values(at, error));
    TSLT_TRY(tslt_page_values_strings(&at->values, count, out, error));
    at->untaken -= *count;
    return TSLT_OK;
}

static bool is_suspect(const tslt_table *table, const tslt_column *leaf, size_t group,
                       uint64_t slots, bool takes_nulls) {
    const tslt_parquet_chunk *chunk = tslt_parquet_chunk_of(table, leaf, group);
    return (uint64_t)chunk->slots != slots || (chunk->null_count > 0 && !takes_nulls) ||
           tslt_parquet_check_chunk((const tslt_parquet *)table, leaf, chunk, NULL) != TSLT_OK;
}

const tslt_table_reader tslt_parquet_reader = {
    .open = open_cursor,
    .seek = seek,
    .next = next,
    .next_in_rows = next_in_rows,
    .take = take,
    .take_strings = take_strings,
    .close = close_cursor,
    .is_suspect = is_suspect,
};
