#include "base/map.h"

#include "base/bytes.h"
#include "base/text.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct tslt_map_slot {
    uint32_t hash;
    uint32_t entry; /* counted from 1; 0 is a free slot */
} slot;

typedef struct tslt_map_entry {
    tslt_string key;
    size_t value;
} entry;

uint64_t tslt_hash(const void *data, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(data, size, seed);
}

/* Seeded by the library's random load address, so that a file cannot bring colliding names. */
static uint32_t hash_key(tslt_string key) {
    return (uint32_t)tslt_hash(key.data, key.size, (uintptr_t)&tslt_hash);
}

static slot *find_slot(const tslt_map *map, tslt_string key, uint32_t hash) {
    for (size_t at = hash;; at++) {
        slot *found = &map->slots[at & (map->slot_count - 1)];
        if (!found->entry || (found->hash == hash &&
                              tslt_string_equal(map->entries.items[found->entry - 1].key, key)))
            return found;
    }
}

bool tslt_map_reserve(tslt_map *map, tslt_arena *arena, size_t count) {
    if (count <= map->entries.capacity)
        return true;
    if (count > UINT32_MAX / 4)
        return false;
    size_t slot_count = 8;
    while (slot_count < count * 2)
        slot_count *= 2;
    slot *slots = TSLT_NEW_ARRAY(arena, slot, slot_count);
    entry *entries = tslt_arena_allocate(arena, count * sizeof(entry));
    if (!slots || !entries)
        return false;
    for (size_t i = 0; i < map->slot_count; i++) {
        if (!map->slots[i].entry)
            continue;
        size_t at = map->slots[i].hash;
        while (slots[at & (slot_count - 1)].entry)
            at++;
        slots[at & (slot_count - 1)] = map->slots[i];
    }
    tslt_copy(entries, map->entries.items, map->entries.count * sizeof(entry));
    tslt_arena_discard(arena, map->slots, map->slot_count * sizeof(slot));
    tslt_arena_discard(arena, map->entries.items, map->entries.capacity * sizeof(entry));
    *map = (tslt_map){slots, slot_count, {entries, map->entries.count, count}};
    return true;
}

size_t tslt_map_get(const tslt_map *map, tslt_string key) {
    if (!map->entries.count)
        return TSLT_ABSENT;
    const slot *found = find_slot(map, key, hash_key(key));
    return found->entry ? map->entries.items[found->entry - 1].value : TSLT_ABSENT;
}

size_t *tslt_map_at(tslt_map *map, tslt_arena *arena, tslt_string key) {
    if (map->entries.count == map->entries.capacity &&
        !tslt_map_reserve(map, arena, tslt_max(map->entries.count * 2, 4)))
        return NULL;
    uint32_t hash = hash_key(key);
    slot *found = find_slot(map, key, hash);
    if (!found->entry) {
        map->entries.items[map->entries.count++] = (entry){key, TSLT_ABSENT};
        *found = (slot){hash, (uint32_t)map->entries.count};
    }
    return &map->entries.items[found->entry - 1].value;
}
