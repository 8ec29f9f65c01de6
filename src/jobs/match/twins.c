#include "jobs/match/twins.h"

#include "jobs/match/search.h"

#define SAMPLE 8

/* Points each chosen tensor at the first with the same key. */
static tslt_status group(tslt_arena *arena, const uint64_t *keys, const size_t *chosen,
                         size_t count, size_t *firsts, tslt_error *error) {
    tslt_map seen = {0};
    for (size_t i = 0; i < count; i++) {
        size_t *first = tslt_map_at(
            &seen, arena, (tslt_string){.data = (const char *)&keys[i], .size = sizeof *keys});
        TSLT_NEED(first, error);
        *first = firsts[chosen[i]] = *first == TSLT_ABSENT ? chosen[i] : *first;
    }
    return TSLT_OK;
}

static uint64_t hash_form(const tslt_tensor *tensor, uint64_t seed) {
    return tslt_hash(tensor->shape, tensor->rank * sizeof *tensor->shape, seed + tensor->dtype);
}

tslt_status tslt_find_twins(tslt_arena *arena, const tslt_tensor *const *tensors, size_t count,
                            size_t **out, tslt_error *error) {
    size_t *firsts = *out = TSLT_NEW_ARRAY(arena, size_t, count);
    size_t *chosen = TSLT_NEW_ARRAY(arena, size_t, count), taken = 0, kept = 0;
    uint64_t *keys = TSLT_NEW_ARRAY(arena, uint64_t, count);
    bool *has_like = TSLT_NEW_ARRAY(arena, bool, count);
    const tslt_tensor **alike = TSLT_NEW_ARRAY(arena, const tslt_tensor *, count);
    TSLT_NEED(firsts && chosen && keys && has_like && alike, error);
    for (size_t i = 0; i < count; i++) {
        double start[SAMPLE] = {0};
        firsts[i] = i;
        if (!tslt_is_real(tensors[i]) || tensors[i]->fault)
            continue;
        TSLT_TRY(
            tslt_read_doubles(tensors[i], 0, tslt_min(tensors[i]->count, SAMPLE), start, error));
        for (size_t k = 0; k < SAMPLE; k++)
            start[k] += 0.0; /* which turns -0.0 into 0.0 */
        keys[taken] = hash_form(tensors[i], tslt_hash(start, sizeof start, 0));
        chosen[taken++] = i;
    }
    TSLT_TRY(group(arena, keys, chosen, taken, firsts, error));
    for (size_t i = 0; i < count; i++)
        if (firsts[i] != i)
            has_like[i] = has_like[firsts[i]] = true;
    for (size_t i = 0; i < count; i++)
        if (has_like[i]) {
            alike[kept] = tensors[i];
            chosen[kept++] = i;
        }
    TSLT_TRY(tslt_tensors_fingerprint(alike, kept, keys, error));
    for (size_t i = 0; i < kept; i++)
        keys[i] = hash_form(alike[i], keys[i]);
    return group(arena, keys, chosen, kept, firsts, error);
}
