#include "base/holdings.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef struct Held {
    Release release; // NULL for a mapping
    void *thing;
    size_t bytes; // of a mapping
    struct Held *older;
} Held;

struct Holdings {
    atomic_size_t users;
    atomic_bool has_mappings;
    _Atomic(Held *) newest;
};

static _Thread_local Holdings *current;

Holdings *holdings_new(void) {
    Holdings *holdings = malloc(sizeof *holdings);
    if (!holdings)
        fail_out_of_memory();
    *holdings = (Holdings){.users = 1};
    return holdings;
}

Holdings *holdings_retain(Holdings *holdings) {
    if (holdings)
        atomic_fetch_add_explicit(&holdings->users, 1, memory_order_relaxed);
    return holdings;
}

Holdings *holdings_of(Release release, void *thing) {
    Holdings *holdings = malloc(sizeof *holdings);
    Held *held = holdings ? malloc(sizeof *held) : NULL;
    if (!held) {
        free(holdings);
        return NULL;
    }
    *held = (Held){release, thing, 0, NULL};
    *holdings = (Holdings){.users = 1, .newest = held};
    return holdings;
}

static void release_kept(void *other) { holdings_release(other); }

static void release_thing(const Held *held) {
    if (held->release)
        held->release(held->thing);
    else
        munmap(held->thing, held->bytes);
}

// If this was its last user, puts what it held in front of `rest`.
static Held *give_up(Holdings *holdings, Held *rest) {
    if (!holdings || atomic_fetch_sub(&holdings->users, 1) > 1)
        return rest;
    Held *newest = holdings->newest, **end = &newest;
    while (*end)
        end = &(*end)->older;
    *end = rest;
    free(holdings);
    return newest;
}

// Sets may keep each other a million deep, so this does not recur.
static void release_all(Held *held) {
    for (Held *rest; held; held = rest) {
        rest = held->older;
        if (held->release == release_kept)
            rest = give_up(held->thing, rest);
        else
            release_thing(held);
        free(held);
    }
}

void holdings_release(Holdings *holdings) { release_all(give_up(holdings, NULL)); }
void holdings_clear(Holdings *holdings) { release_all(atomic_exchange(&holdings->newest, NULL)); }

static void add(Holdings *holdings, Held wanted) {
    Held *held = malloc(sizeof *held);
    if (!held) {
        release_thing(&wanted);
        fail_out_of_memory();
    }
    *held = wanted;
    while (!atomic_compare_exchange_weak(&holdings->newest, &held->older, held))
        continue;
}

void holdings_add(Holdings *holdings, Release release, void *thing) {
    add(holdings, (Held){release, thing, 0, NULL});
}

Holdings *holdings_within(Holdings *owner) {
    Holdings *holdings = holdings_new();
    holdings_add(owner, release_kept, holdings);
    return holdings;
}

void holdings_keep(Holdings *holdings, Holdings *other) {
    if (!other)
        return;
    holdings_add(holdings, release_kept, holdings_retain(other));
    if (other->has_mappings)
        holdings->has_mappings = true;
}

bool holdings_have_mappings(const Holdings *holdings) { return holdings && holdings->has_mappings; }

Error *protect_holding(Holdings *holdings, void (*body)(void *context), void *context) {
    Holdings *outer = current;
    current = holdings;
    Error *error = protect(body, context);
    current = outer;
    return error;
}

void hold(Release release, void *thing) {
    if (current)
        holdings_add(current, release, thing);
}

void hold_mapping(void *start, size_t bytes) {
    if (!current)
        return;
    add(current, (Held){NULL, start, bytes, NULL});
    current->has_mappings = true;
}
