/* One walk over a header checks its structure, finds its parts and changes its byte order. */
#include "base/limits.h"
#include "base/text.h"
#include "formats/gguf/gguf.h"

#include <stdlib.h>

#define FIRST_READ (64 * TSLT_KIB)
#define MOST_KEYS 1000000

typedef enum swap {
    NO_SWAP,
    FROM_BIG,
    TO_BIG
} swap;

/* Nothing says how long a header is, so more of the source is read whenever the walk needs it. */
typedef struct walk {
    const tslt_source *source; /* NULL if `bytes` has everything */
    uint8_t *bytes;
    size_t held, at;
    swap swap;
    tslt_arena *arena;
    tslt_gguf_header *found; /* may be NULL */
    tslt_error *error;
} walk;

/* Each read adds to what is held in proportion, so that a remote file needs few. */
static tslt_status read_more(walk *w, uint64_t size) {
    TSLT_INVARIANT(w->source);
    if (!tslt_range_fits(w->at, size, w->source->size))
        return tslt_fail_at(w->error, "truncated", w->at,
                            "the header needs %" PRIu64 " more bytes here, and the file ends at "
                            "%" PRIu64,
                            size, w->source->size);
    if (w->at + size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_limit(w->error, "the header is past the limit of 100 MB");
    uint64_t wanted =
        tslt_max(w->held + w->held / (w->held < TSLT_MIB ? 1 : 2), w->at + size + FIRST_READ);
    wanted = tslt_min(wanted, tslt_min(w->source->size, TSLT_MAX_HEADER_SIZE));
    uint8_t *grown = realloc(w->bytes, wanted);
    TSLT_NEED(grown, w->error);
    w->bytes = grown;
    TSLT_TRY(tslt_source_read(w->source, w->held, wanted - w->held, grown + w->held, w->error));
    w->held = wanted;
    return TSLT_OK;
}

static inline tslt_status skip(walk *w, uint64_t size) {
    if (size > w->held - w->at)
        TSLT_TRY(read_more(w, size));
    w->at += size;
    return TSLT_OK;
}

static void reverse(uint8_t *bytes, size_t width) {
    for (size_t low = 0, high = width - 1; low < high; low++, high--) {
        uint8_t byte = bytes[low];
        bytes[low] = bytes[high];
        bytes[high] = byte;
    }
}

/* `width` is 4 or 8. */
static inline tslt_status number(walk *w, size_t width, uint64_t *out) {
    TSLT_TRY(skip(w, width));
    uint8_t *bytes = w->bytes + w->at - width;
    if (w->swap == FROM_BIG)
        reverse(bytes, width);
    *out = width == 4 ? tslt_load_u32(bytes) : tslt_load_u64(bytes);
    if (w->swap == TO_BIG)
        reverse(bytes, width);
    return TSLT_OK;
}

static tslt_status numbers(walk *w, size_t width, uint64_t count) {
    size_t start = w->at;
    TSLT_TRY(skip(w, count > UINT64_MAX / width ? UINT64_MAX : count * width));
    for (size_t at = start; w->swap && at < w->at; at += width)
        reverse(w->bytes + at, width);
    return TSLT_OK;
}

static tslt_status strings(walk *w, uint64_t count) {
    for (uint64_t length; count; count--) {
        TSLT_TRY(number(w, 8, &length));
        TSLT_TRY(skip(w, length));
    }
    return TSLT_OK;
}

/* A type, then one value of it or, in an array, a count and that many. */
static tslt_status typed_values(walk *w, unsigned depth) {
    uint64_t type, count = 1;
    TSLT_TRY(number(w, 4, &type));
    tslt_dtype dtype = tslt_gguf_value_dtype((uint32_t)type);
    if (!dtype && type != TSLT_GGUF_ARRAY)
        return tslt_fail_at(w->error, "bad_metadata", w->at - 4,
                            "%" PRIu64 " is not a type of value", type);
    if (depth)
        TSLT_TRY(number(w, 8, &count));
    if (dtype)
        return dtype == TSLT_STRING ? strings(w, count)
                                    : numbers(w, tslt_dtype_width(dtype), count);
    if (depth == TSLT_MAX_DEPTH)
        return tslt_fail_limit(w->error, "arrays are nested over %d deep", TSLT_MAX_DEPTH);
    for (; count; count--)
        TSLT_TRY(typed_values(w, depth + 1));
    return TSLT_OK;
}

static tslt_string string_at(const uint8_t *bytes) {
    return (tslt_string){(const char *)bytes + 8, tslt_load_u64(bytes)};
}

static tslt_status entry(walk *w) {
    size_t start = w->at;
    TSLT_NEED(!w->found || TSLT_PUSH(w->arena, w->found->keys, (uint32_t)start), w->error);
    TSLT_TRY(strings(w, 1));
    size_t key_size = w->at - start - 8;
    tslt_status status = typed_values(w, 0);
    if (status != TSLT_OK)
        tslt_error_locate(w->error, NULL, (tslt_string){(char *)w->bytes + start + 8, key_size},
                          TSLT_NO_OFFSET);
    return status;
}

static tslt_status record(walk *w) {
    uint64_t rank;
    TSLT_NEED(!w->found || TSLT_PUSH(w->arena, w->found->records, (uint32_t)w->at), w->error);
    TSLT_TRY(strings(w, 1));
    TSLT_TRY(number(w, 4, &rank));
    TSLT_TRY(numbers(w, 8, rank));
    TSLT_TRY(numbers(w, 4, 1));
    return numbers(w, 8, 1);
}

/* All that follows the magic and the version. */
static tslt_status counts_and_parts(walk *w) {
    uint64_t tensor_count, key_count;
    TSLT_TRY(number(w, 8, &tensor_count));
    TSLT_TRY(number(w, 8, &key_count));
    for (uint64_t i = 0; i < key_count; i++)
        TSLT_TRY(i < MOST_KEYS ? entry(w)
                               : tslt_fail_limit(w->error, "there are over %d keys", MOST_KEYS));
    for (uint64_t i = 0; i < tensor_count; i++)
        TSLT_TRY(record(w));
    return TSLT_OK;
}

static tslt_status whole_header(walk *w) {
    TSLT_TRY(skip(w, 4));
    if (memcmp(w->bytes, TSLT_GGUF_MAGIC, 4) != 0)
        return tslt_fail_at(w->error, "bad_magic", 0, "it does not start with 'GGUF'");
    TSLT_TRY(skip(w, 4));
    w->found->is_big_endian = !tslt_load_u16(w->bytes + 4);
    w->swap = w->found->is_big_endian ? FROM_BIG : NO_SWAP;
    if (w->swap)
        reverse(w->bytes + 4, 4);
    uint32_t version = w->found->version = tslt_load_u32(w->bytes + 4);
    if (version < 2 || version > 3)
        return tslt_fail_at(w->error, version < 2 ? "version_too_old" : "version_too_new", 4,
                            "this is GGUF version %" PRIu32 ", and tenslate reads 2 and 3",
                            version);
    return counts_and_parts(w);
}

tslt_status tslt_gguf_header_read(tslt_arena *arena, const tslt_source *source,
                                  tslt_gguf_header *out, tslt_error *error) {
    walk w = {.source = source, .arena = arena, .found = out, .error = error};
    *out = (tslt_gguf_header){0};
    tslt_status status = whole_header(&w);
    if (status != TSLT_OK) {
        free(w.bytes);
        return status;
    }
    uint8_t *trimmed = realloc(w.bytes, w.at);
    out->bytes = trimmed ? trimmed : w.bytes;
    out->size = w.at;
    TSLT_NEED(tslt_arena_own(arena, free, (void *)out->bytes), error);
    return TSLT_OK;
}

tslt_status tslt_gguf_header_swap(void *bytes, size_t size, tslt_error *error) {
    walk w = {.bytes = bytes, .held = size, .at = 8, .swap = TO_BIG, .error = error};
    reverse(w.bytes + 4, 4);
    return counts_and_parts(&w);
}

tslt_gguf_entry tslt_gguf_entry_at(const tslt_gguf_header *header, size_t index) {
    size_t end = index + 1 < header->keys.count ? header->keys.items[index + 1]
                 : header->records.count        ? header->records.items[0]
                                                : header->size;
    tslt_gguf_entry found = {.key = string_at(header->bytes + header->keys.items[index])};
    const char *type = found.key.data + found.key.size, *last = (const char *)header->bytes + end;
    found.encoded = (tslt_string){type, (size_t)(last - type)};
    found.is_array = tslt_load_u32(type) == TSLT_GGUF_ARRAY;
    found.dtype = tslt_gguf_value_dtype(tslt_load_u32(found.is_array ? type + 4 : type));
    found.count = found.is_array ? tslt_load_u64(type + 8) : 1;
    const char *first = type + (found.is_array ? 16 : 4);
    found.elements = (tslt_string){first, (size_t)(last - first)};
    return found;
}

tslt_gguf_record tslt_gguf_record_at(const tslt_gguf_header *header, size_t index) {
    tslt_gguf_record found = {.name = string_at(header->bytes + header->records.items[index])};
    const uint8_t *after_name = (const uint8_t *)found.name.data + found.name.size;
    found.rank = tslt_load_u32(after_name);
    found.lengths = after_name + 4;
    found.type = tslt_load_u32(found.lengths + 8 * (size_t)found.rank);
    found.offset = tslt_load_u64(found.lengths + 8 * (size_t)found.rank + 4);
    return found;
}
