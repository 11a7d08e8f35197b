#include "base/sort.h"

#include "base/memory.h"

#include <string.h>

static void sort_in_room(void *items, void *room, size_t count, size_t size,
                         int (*compare)(const void *, const void *)) {
    if (count < 2)
        return;
    char *left = items, *middle = left + count / 2 * size, *right = middle, *to = room;
    sort_in_room(left, room, count / 2, size, compare);
    sort_in_room(right, room, count - count / 2, size, compare);
    for (const char *end = left + count * size; left < middle; to += size) {
        char **from = right < end && compare(right, left) < 0 ? &right : &left;
        memcpy(to, *from, size);
        *from += size;
    }
    memcpy(items, room, (size_t)(to - (char *)room));
}

void sort_items(void *items, size_t count, size_t size,
                int (*compare)(const void *, const void *)) {
    sort_in_room(items, allocate_array(count, size), count, size, compare);
}
