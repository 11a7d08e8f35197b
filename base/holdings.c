#include "base/holdings.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct Held {
    Release release;
    void *thing;
    struct Held *older;
} Held;

struct Holdings {
    atomic_size_t users;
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
    *held = (Held){release, thing, NULL};
    *holdings = (Holdings){.users = 1, .newest = held};
    return holdings;
}

static void release_kept(void *other) { holdings_release(other); }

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
            held->release(held->thing);
        free(held);
    }
}

void holdings_release(Holdings *holdings) { release_all(give_up(holdings, NULL)); }
void holdings_clear(Holdings *holdings) { release_all(atomic_exchange(&holdings->newest, NULL)); }

void holdings_add(Holdings *holdings, Release release, void *thing) {
    Held *held = malloc(sizeof *held);
    if (!held) {
        release(thing);
        fail_out_of_memory();
    }
    *held = (Held){release, thing, NULL};
    while (!atomic_compare_exchange_weak(&holdings->newest, &held->older, held))
        continue;
}

Holdings *holdings_within(Holdings *owner) {
    Holdings *holdings = holdings_new();
    holdings_add(owner, release_kept, holdings);
    return holdings;
}

void holdings_keep(Holdings *holdings, Holdings *other) {
    if (other)
        holdings_add(holdings, release_kept, holdings_retain(other));
}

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
