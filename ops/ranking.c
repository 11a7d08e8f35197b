#include "ops/ranking.h"

#include <math.h>

// Up to this many elements, insertion beats the fixed cost of a radix sort's passes.
enum { INSERTION_LIMIT = 48, COUNTING_LIMIT = 16 };

// Like `order_key`. Types of 32 bits get keys of 32 bits, which take half the passes to sort.
static inline uint64_t key_at(const Ranking *ranking, int64_t position) {
    const uint32_t sign = (uint32_t)1 << 31;
    const Tensor *data = ranking->data;
    int64_t index = ranking->start + position * ranking->stride;
    uint64_t key;
    if (data->dtype == DTYPE_FLOAT32) {
        Element real = {.float32 = ((const float *)data->data)[index] + 0.0F};
        uint32_t bits = (uint32_t)real.integer, flipped = -(bits >> 31) | sign;
        key = isnan(real.float32) ? UINT32_MAX : bits ^ flipped;
    } else if (data->dtype == DTYPE_INT32) {
        key = ((const uint32_t *)data->data)[index] ^ sign;
    } else {
        key = order_key(data, index);
    }
    return ranking->is_ascending ? key : ~key;
}

// ---- Sorting

static void sort_by_insertion(Ranked *items, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        Ranked item = items[i];
        int64_t slot = i;
        for (; slot > 0 && items[slot - 1].key > item.key; slot--)
            items[slot] = items[slot - 1];
        items[slot] = item;
    }
}

// Each item's place is the number of those before it. That takes no branch, where insertion
// mispredicts one for each item.
static Ranked *sort_by_counting(const Ranked *items, Ranked *sorted, int64_t count) {
    int64_t places[COUNTING_LIMIT];
    for (int64_t i = 0; i < count; i++) {
        int64_t place = i;
        for (int64_t earlier = 0; earlier < i; earlier++) {
            bool overtakes = items[i].key < items[earlier].key;
            places[earlier] += overtakes;
            place -= overtakes;
        }
        places[i] = place;
    }
    for (int64_t i = 0; i < count; i++)
        sorted[places[i]] = items[i];
    return sorted;
}

// A pass for each byte in which the keys differ, from the lowest. Returns the array that it ends
// in.
static Ranked *sort_by_radix(Ranked *items, Ranked *spare, int64_t count) {
    uint64_t differences = 0;
    for (int64_t i = 1; i < count; i++)
        differences |= items[i].key ^ items[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(differences >> shift & UINT8_MAX))
            continue;
        int64_t places[UINT8_MAX + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            places[items[i].key >> shift & UINT8_MAX]++;
        for (int64_t byte = 0, start = 0; byte <= UINT8_MAX; byte++) {
            int64_t length = places[byte];
            places[byte] = start;
            start += length;
        }
        for (int64_t i = 0; i < count; i++)
            spare[places[items[i].key >> shift & UINT8_MAX]++] = items[i];
        Ranked *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

// ---- Selecting. The best so far are a heap, with the one that ranks last on top.

static inline bool ranks_after(Ranked a, Ranked b) {
    return a.key != b.key ? a.key > b.key : a.position > b.position;
}

// Puts `item` in place of the heap's entry at `slot`, or as far below it as it belongs.
static void sift_down(Ranked *heap, int64_t count, int64_t slot, Ranked item) {
    for (int64_t child; (child = 2 * slot + 1) < count; slot = child) {
        child += child + 1 < count && ranks_after(heap[child + 1], heap[child]);
        if (!ranks_after(heap[child], item))
            break;
        heap[slot] = heap[child];
    }
    heap[slot] = item;
}

typedef float Floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef int64_t Mask __attribute__((vector_size(16)));
enum { BLOCK = 16 };

// Skips, from `position` on, whole blocks of adjacent floats of which none beats the one at `last`.
static int64_t skip_losers(const Ranking *ranking, int64_t position, int64_t last) {
    if (ranking->data->dtype != DTYPE_FLOAT32 || ranking->stride != 1)
        return position;
    const float *lane = (const float *)ranking->data->data + ranking->start;
    float sign = ranking->is_ascending ? -1 : 1, bar = sign * lane[last];
    for (int64_t end = ranking->size - BLOCK; position <= end; position += BLOCK) {
        const Floats *block = (const Floats *)(lane + position);
        Mask lose = (Mask)((sign * block[0] <= bar) & (sign * block[1] <= bar) &
                           (sign * block[2] <= bar) & (sign * block[3] <= bar));
        if (~(lose[0] & lose[1]))
            break;
    }
    return position;
}

static void select_first(const Ranking *ranking, Ranked *heap) {
    int64_t count = ranking->wanted;
    for (int64_t i = count; i-- > 0;)
        sift_down(heap, count, i, (Ranked){key_at(ranking, i), i});
    for (int64_t i = count; i < ranking->size;) {
        i = skip_losers(ranking, i, heap->position);
        for (int64_t end = i + BLOCK; i < end && i < ranking->size; i++) {
            uint64_t key = key_at(ranking, i);
            if (key < heap->key)
                sift_down(heap, count, 0, (Ranked){key, i});
        }
    }
    while (--count > 0) {
        Ranked item = heap[count];
        heap[count] = heap[0];
        sift_down(heap, count, 0, item);
    }
}

static bool wants_few(const Ranking *ranking) { return ranking->wanted <= ranking->size / 16; }

size_t ranking_bytes(const Ranking *ranking) {
    return (wants_few(ranking) ? ranking->wanted : 2 * ranking->size) * sizeof(Ranked);
}

const Ranked *rank_lane(const Ranking *ranking, Ranked *room) {
    if (wants_few(ranking)) {
        select_first(ranking, room);
        return room;
    }
    for (int64_t i = 0; i < ranking->size; i++)
        room[i] = (Ranked){key_at(ranking, i), i};
    if (ranking->size > INSERTION_LIMIT)
        return sort_by_radix(room, room + ranking->size, ranking->size);
    if (ranking->size <= COUNTING_LIMIT)
        return sort_by_counting(room, room + ranking->size, ranking->size);
    sort_by_insertion(room, ranking->size);
    return room;
}
