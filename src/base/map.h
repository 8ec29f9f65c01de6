/* A hash map from strings to indices. Keys are borrowed, and a zeroed map is empty. */
#ifndef TSLT_BASE_MAP_H
#define TSLT_BASE_MAP_H

#include "base/arena.h"

#define TSLT_ABSENT SIZE_MAX

typedef struct tslt_map {
    struct tslt_map_slot *slots;
    size_t slot_count;
    TSLT_LIST(struct tslt_map_entry) entries;
} tslt_map;

/* Makes room for `count` keys in all, to spare the regrowth. */
bool tslt_map_reserve(tslt_map *map, tslt_arena *arena, size_t count);

/* The key's value, or TSLT_ABSENT. */
size_t tslt_map_get(const tslt_map *map, tslt_string key);

/* Where the key's value is kept, until the next call; a new key has TSLT_ABSENT. NULL if memory
 * runs out. */
size_t *tslt_map_at(tslt_map *map, tslt_arena *arena, tslt_string key);

uint64_t tslt_hash(const void *data, size_t size, uint64_t seed);

#endif
