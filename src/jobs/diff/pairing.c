#include "jobs/diff/diff.h"

tslt_status tslt_pairing_init(tslt_pairing *pairing, tslt_arena *arena, size_t first_count,
                              size_t second_count, tslt_error *error) {
    *pairing = (tslt_pairing){{first_count, second_count}};
    for (size_t side = 0; side < 2; side++) {
        pairing->partners[side] = TSLT_NEW_ARRAY(arena, size_t, pairing->counts[side]);
        TSLT_NEED(pairing->partners[side], error);
        for (size_t i = 0; i < pairing->counts[side]; i++)
            pairing->partners[side][i] = TSLT_ABSENT;
    }
    return TSLT_OK;
}

static tslt_string key_if_single(const tslt_pairing *pairing, tslt_key_fn key, void *user,
                                 size_t side, size_t index) {
    return pairing->partners[side][index] == TSLT_ABSENT ? key(user, side, index)
                                                         : (tslt_string){0};
}

tslt_status tslt_pairing_match(tslt_pairing *pairing, tslt_arena *arena, tslt_key_fn key,
                               void *user, tslt_error *error) {
    /* For each key, a queue of the second side's items. */
    tslt_map heads = {0};
    size_t *next = TSLT_NEW_ARRAY(arena, size_t, pairing->counts[1]);
    TSLT_NEED(next, error);
    for (size_t i = pairing->counts[1]; i-- > 0;) {
        tslt_string text = key_if_single(pairing, key, user, 1, i);
        if (!text.data)
            continue;
        size_t *head = tslt_map_at(&heads, arena, text);
        TSLT_NEED(head, error);
        next[i] = *head;
        *head = i;
    }
    for (size_t i = 0; i < pairing->counts[0]; i++) {
        tslt_string text = key_if_single(pairing, key, user, 0, i);
        if (!text.data || tslt_map_get(&heads, text) == TSLT_ABSENT)
            continue;
        size_t *head = tslt_map_at(&heads, arena, text);
        TSLT_NEED(head, error);
        tslt_pairing_join(pairing, i, *head);
        *head = next[*head];
    }
    return TSLT_OK;
}
