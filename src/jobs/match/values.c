/* Indexes that find a checkpoint's tensors without their names. Each is made on first use. */
#include "base/context.h"
#include "jobs/match/search.h"

#include <math.h>

/* Sources with one key are chained in the order of the file. */
typedef struct chain_link {
    size_t source, next;
} chain_link;

typedef struct chains {
    tslt_map firsts;
    TSLT_LIST(chain_link) links;
    bool is_made;
} chains;

typedef struct tslt_value_index {
    chains by_value[TSLT_DTYPE_COUNT], by_count;
} value_index;

typedef struct key {
    uint64_t bits;
    uint64_t count; /* or 0 for any */
} key;

static tslt_string text_of(const key *sought) {
    return (tslt_string){.data = (const char *)sought, .size = sizeof *sought};
}

/* Sources must be added from the last to the first. */
static tslt_status add(tslt_search *search, chains *index, key under, size_t source) {
    const key *kept = tslt_arena_copy(search->arena, &under, sizeof under);
    size_t *first = kept ? tslt_map_at(&index->firsts, search->arena, text_of(kept)) : NULL;
    TSLT_NEED(first, search->error);
    if (*first != TSLT_ABSENT && index->links.items[*first].source == source)
        return TSLT_OK;
    TSLT_NEED(
        TSLT_PUSH(search->arena, index->links, (chain_link){.source = source, .next = *first}),
        search->error);
    *first = index->links.count - 1;
    return TSLT_OK;
}

/* Adds the chain's unused sources to `out`, and then if `takes_used` the used ones. A long run of
 * used ones at its start is cut short for good, so that the next search does not walk it again. */
static tslt_status gather(tslt_search *search, chains *index, key sought, bool takes_used,
                          tslt_candidates *out) {
    if (tslt_map_get(&index->firsts, text_of(&sought)) == TSLT_ABSENT)
        return TSLT_OK;
    size_t *first = tslt_map_at(&index->firsts, search->arena, text_of(&sought));
    TSLT_NEED(first, search->error);
    const chain_link *links = index->links.items;
    size_t used[TSLT_MOST_CANDIDATES], used_count = 0, given = out->count;
    for (size_t at = *first; at != TSLT_ABSENT && out->count < TSLT_MOST_CANDIDATES;
         at = links[at].next) {
        if (!search->is_used[links[at].source])
            out->items[out->count++] = links[at].source;
        else if (used_count < TSLT_MOST_CANDIDATES)
            used[used_count++] = links[at].source;
        else if (out->count == given)
            *first = links[*first].next;
    }
    for (size_t i = 0; takes_used && i < used_count && out->count < TSLT_MOST_CANDIDATES; i++)
        out->items[out->count++] = used[i];
    return TSLT_OK;
}

static tslt_status read_key(const tslt_tensor *tensor, uint64_t at, tslt_dtype dtype, key *out,
                            tslt_error *error) {
    double value;
    TSLT_TRY(tslt_read_doubles(tensor, at, 1, &value, error));
    value += 0.0; /* which turns -0.0 into 0.0 */
    *out = (key){0};
    tslt_cast_elements(TSLT_FLOAT64, &value, dtype, &out->bits, 1, true);
    return TSLT_OK;
}

static tslt_status add_by_value(tslt_search *search, chains *index, tslt_dtype dtype,
                                size_t source) {
    const tslt_tensor *tensor = search->sources[source];
    key under;
    TSLT_TRY(read_key(tensor, 0, dtype, &under, search->error));
    TSLT_TRY(add(search, index, under, source));
    TSLT_TRY(add(search, index, (key){.bits = under.bits, .count = tensor->count}, source));
    if (!tensor->rank || tslt_blob_is_sequential(&tensor->bytes))
        return TSLT_OK;
    /* Parts along the first axis, and along the last. */
    uint64_t lengths[] = {(uint64_t)tensor->shape[0], (uint64_t)tensor->shape[tensor->rank - 1]};
    for (size_t side = 0; side < tslt_min(tensor->rank, 2); side++)
        for (uint64_t parts = 2; parts <= 4; parts++)
            for (uint64_t i = 1; i < parts && lengths[side] % parts == 0; i++) {
                uint64_t at = (side ? lengths[side] : tensor->count) / parts * i;
                TSLT_TRY(read_key(tensor, at, dtype, &under, search->error));
                TSLT_TRY(add(search, index, under, source));
            }
    return TSLT_OK;
}

static tslt_status need_indexes(tslt_search *search) {
    TSLT_NEED(search->values || (search->values = TSLT_NEW(search->arena, value_index)),
              search->error);
    return TSLT_OK;
}

tslt_status tslt_search_by_value(tslt_search *search, const tslt_tensor *weight, uint64_t at,
                                 tslt_candidates *out) {
    TSLT_TRY(need_indexes(search));
    chains *index = &search->values->by_value[weight->dtype];
    for (size_t i = search->source_count; !index->is_made && i-- > 0;) {
        TSLT_TRY(tslt_progress(search->source_count - i, search->source_count, search->error));
        if (tslt_search_can_take(search, i) && !search->sources[i]->fault)
            TSLT_TRY(add_by_value(search, index, weight->dtype, i));
    }
    index->is_made = true;
    key sought;
    TSLT_TRY(read_key(weight, at, weight->dtype, &sought, search->error));
    out->count = 0;
    /* Tensors that start alike are many, and those of the weight's own size are likeliest. */
    if (!at)
        TSLT_TRY(
            gather(search, index, (key){.bits = sought.bits, .count = weight->count}, true, out));
    return gather(search, index, sought, true, out);
}

static tslt_status make_by_count(tslt_search *search, chains **out) {
    TSLT_TRY(need_indexes(search));
    chains *index = *out = &search->values->by_count;
    for (size_t i = search->source_count; !index->is_made && i-- > 0;)
        if (tslt_search_can_take(search, i) && !search->sources[i]->fault)
            TSLT_TRY(add(search, index, (key){.count = search->sources[i]->count}, i));
    index->is_made = true;
    return TSLT_OK;
}

tslt_status tslt_search_by_count(tslt_search *search, uint64_t count, tslt_candidates *out) {
    chains *index;
    out->count = 0;
    TSLT_TRY(make_by_count(search, &index));
    return gather(search, index, (key){.count = count}, false, out);
}

tslt_status tslt_search_by_ratio(tslt_search *search, const tslt_tensor *kernel, uint64_t run,
                                 tslt_candidates *out) {
    chains *index;
    double found[2], stored[2];
    out->count = 0;
    TSLT_TRY(make_by_count(search, &index));
    /* Whether the first two elements are of one channel. */
    bool has_pair = run > 1;
    if (has_pair)
        TSLT_TRY(tslt_read_doubles(kernel, 0, 2, found, search->error));
    for (size_t at = tslt_map_get(&index->firsts, text_of(&(key){.count = kernel->count}));
         at != TSLT_ABSENT && out->count < TSLT_MOST_CANDIDATES; at = index->links.items[at].next) {
        size_t source = index->links.items[at].source;
        if (search->is_used[source] || search->sources[source]->rank != kernel->rank)
            continue;
        if (has_pair)
            TSLT_TRY(tslt_read_doubles(search->sources[source], 0, 2, stored, search->error));
        double cross = has_pair ? found[0] * stored[1] : 0;
        if (!has_pair || fabs(cross - found[1] * stored[0]) <= 0.05 * fabs(cross))
            out->items[out->count++] = source;
    }
    return TSLT_OK;
}
