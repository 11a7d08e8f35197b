// Hash maps to pointers. One map is keyed either by strings or by addresses, never both. All zeros
// is the empty map; a missing key gives NULL, and storing NULL takes a key's value away.
#pragma once

#include "base/memory.h"

typedef struct MapEntry {
    const void *key; // NULL in a free slot
    void *value;
} MapEntry;

typedef struct Map {
    MapEntry *entries;
    size_t count, capacity;
} Map;

// The map keeps the key itself, not a copy.
void *map_get(const Map *map, const char *key);
void map_set(Map *map, const char *key, const void *value);

void *map_get_address(const Map *map, const void *key);
void map_set_address(Map *map, const void *key, const void *value);

// For a map that serves as a set: each key is its own value. These return whether it is new.
bool map_add(Map *map, const char *key);
bool map_add_address(Map *map, const void *key);

// One that can change apart from the original.
Map map_copy(const Map *map);

uint64_t hash_bytes(const void *bytes, size_t length);
