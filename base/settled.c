#include "base/settled.h"

#include "base/collector.h"
#include "base/resources.h"
#include "base/safepoint.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// It is in malloc's memory. Any thread may release it, and the next collection then frees it.
typedef struct Settled {
    struct Settled *next;
    atomic_bool is_released;
    uint64_t checksum;
    size_t block_count, exit_count;
    const void *pointers[]; // the blocks, then where they lead out
} Settled;

static _Atomic(Settled *) all_settled;

enum { STRETCH_BYTES = 1 << 20, WORD_BITS = 64 };

// Whether the granule that holds the address has not been seen. If it `marks`, it now has been.
static bool is_new(Settling *settling, const void *address, bool marks) {
    uintptr_t stretch = (uintptr_t)address | (STRETCH_BYTES - 1);
    if (stretch != settling->last_stretch) {
        const void *key = (const void *)~stretch; // NOLINT(performance-no-int-to-ptr)
        uint64_t *bits = map_get_address(&settling->seen, key);
        size_t bytes = STRETCH_BYTES / GRANULE_BYTES / CHAR_BIT;
        if (!bits)
            map_set_address(&settling->seen, key, bits = memset(allocate_data(bytes), 0, bytes));
        settling->last_stretch = stretch;
        settling->last_bits = bits;
    }
    size_t granule = (uintptr_t)address % STRETCH_BYTES / GRANULE_BYTES;
    uint64_t *word = &settling->last_bits[granule / WORD_BITS],
             bit = (uint64_t)1 << granule % WORD_BITS;
    bool was_clear = !(*word & bit);
    *word |= marks ? bit : 0;
    return was_clear;
}

bool settling_add(Settling *settling, const void *block) {
    if (!block || !is_new(settling, block, false))
        return false;
    if (collector_block_bytes(block) && is_new(settling, block, true))
        PUSH(settling->blocks, block);
    return true;
}

// Always 0 with the real collector: only builds with sanitizers look for changes.
static uint64_t checksum_of(const Settled *settled) {
    uint64_t sum = 0;
    for (size_t i = 0; i < settled->block_count && !collector_has_lists(); i++)
        sum += hash_bytes(settled->pointers[i], collector_block_bytes(settled->pointers[i]));
    return sum;
}

static void release(void *thing) {
    Settled *settled = thing;
    if (checksum_of(settled) != settled->checksum)
        abort();
    settled->is_released = true;
}

typedef VECTOR(const void *) Pointers;

static void find_exits(Settling *settling, const void *block, Pointers *exits) {
    const void *const *words = block;
    for (size_t i = 0, count = collector_block_bytes(block) / sizeof *words; i < count; i++)
        if (collector_may_hold(words[i]) && is_new(settling, words[i], true))
            PUSH(*exits, words[i]);
}

void settle(Settling *settling) {
    if (!has_current_resources())
        return;
    Pointers exits = {0};
    EACH(i, settling->blocks)
        find_exits(settling, settling->blocks.items[i], &exits);
    size_t count = settling->blocks.count;
    Settled *settled = malloc(sizeof *settled + (count + exits.count) * sizeof(void *));
    if (!settled)
        return;
    *settled = (Settled){all_settled, .block_count = count, .exit_count = exits.count};
    EACH(i, settling->blocks)
        settled->pointers[i] = settling->blocks.items[i];
    EACH(i, exits)
        settled->pointers[count + i] = exits.items[i];
    settled->checksum = checksum_of(settled);
    while (!atomic_compare_exchange_weak(&all_settled, &settled->next, settled))
        continue;
    add_resource(release, settled);
    if (count) // a stray word that pointed to the list would keep all the blocks alive
        memset(settling->blocks.items, 0, count * sizeof(void *));
}

void mark_settled(void) {
    Settled *kept = NULL;
    for (Settled *settled = all_settled, *next; settled; settled = next) {
        next = settled->next;
        if (settled->is_released) {
            free(settled);
            continue;
        }
        collector_keep_unsearched(settled->pointers, settled->block_count);
        settled->next = kept;
        kept = settled;
    }
    all_settled = kept;
    for (Settled *settled = kept; settled; settled = settled->next) {
        const void **exits = settled->pointers + settled->block_count;
        collector_mark(exits, exits + settled->exit_count);
    }
}
