#include "base/map.h"

#include "base/text.h"

// FNV-1a.
uint64_t hash_bytes(const void *bytes, size_t length) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

// The slot that holds `key`, or the free one where it belongs. The map must have a free slot.
static inline MapEntry *find(const Map *map, const void *key, bool by_string) {
    uint64_t hash = by_string ? hash_bytes(key, strlen(key)) : (uintptr_t)key;
    for (size_t slot = (hash * 0x9e3779b97f4a7c15U) >> 32;; slot++) {
        MapEntry *entry = &map->entries[slot & (map->capacity - 1)];
        if (!entry->key || entry->key == key || (by_string && string_equal(entry->key, key)))
            return entry;
    }
}

// Returns the value that the key had.
static void *set(Map *map, const void *key, const void *value, bool by_string) {
    if (2 * map->count >= map->capacity) {
        Map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 8};
        grown.entries = NEW_ARRAY(MapEntry, grown.capacity);
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].key)
                *find(&grown, map->entries[i].key, by_string) = map->entries[i];
        *map = grown;
    }
    MapEntry *entry = find(map, key, by_string);
    map->count += !entry->key;
    void *old = entry->value;
    *entry = (MapEntry){key, (void *)value};
    return old;
}

void *map_get(const Map *map, const char *key) {
    return map->count ? find(map, key, true)->value : NULL;
}

void *map_get_address(const Map *map, const void *key) {
    return map->count ? find(map, key, false)->value : NULL;
}

void map_set(Map *map, const char *key, const void *value) { set(map, key, value, true); }
void map_set_address(Map *map, const void *key, const void *value) { set(map, key, value, false); }

bool map_add(Map *map, const char *key) { return !set(map, key, key, true); }
bool map_add_address(Map *map, const void *key) { return !set(map, key, key, false); }

Map map_copy(const Map *map) {
    return (Map){duplicate(map->entries, map->capacity * sizeof(MapEntry)), map->count,
                 map->capacity};
}
