// Turns the `baton` program into `baton-stress`, in which allocations go wrong on purpose. The
// linker sends every call of base/memory.h's functions through here. BATON_STRESS chooses:
//
//     collect N    collects at each of the first N allocations that each call chain makes, while
//                  the heap is small; a long run goes on with a sample of its allocations
//     list         prints each allocation that is the first of its call chain: "site CHAIN NUMBER"
//     fail N       fails allocation number N
//     exhaust N    fails that one and all later ones
//     kill N       ends the process there, as `kill -9` does
#include "base/collector.h"
#include "base/map.h"
#include "base/safepoint.h"

#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

// A call chain is the function that allocates and some of its callers.
enum { CHAIN_DEPTH = 3, OWN_FRAMES = 3, CHAIN_SLOTS = 1 << 20, SMALL_HEAP = 16 << 20 };

__attribute__((noinline)) static uint64_t call_chain(void) {
    void *frames[OWN_FRAMES + CHAIN_DEPTH] = {0};
    backtrace(frames, COUNT_OF(frames));
    uintptr_t offsets[CHAIN_DEPTH];
    for (int i = 0; i < CHAIN_DEPTH; i++) { // those outside the program move from run to run
        offsets[i] = (uintptr_t)frames[OWN_FRAMES + i] - (uintptr_t)call_chain + INT32_MAX;
        offsets[i] = offsets[i] > UINT32_MAX ? 0 : offsets[i];
    }
    return hash_bytes(offsets, sizeof offsets);
}

__attribute__((noinline)) static void interfere(void) {
    static const char *order;
    static unsigned long amount, count;
    static uint16_t *visits; // not among the program's variables, which each collection searches
    if (!order) {
        order = getenv("BATON_STRESS");
        order = order ? order : "";
        amount = strtoul(order + strcspn(order, " "), NULL, 10);
        visits = calloc(CHAIN_SLOTS, sizeof *visits);
    }
    count++;
    bool collects = string_after(order, "collect"), lists = string_after(order, "list");
    // Finding the chain is slow, and a long run mostly repeats itself.
    enum { WATCHED = 50000, SAMPLING = 101 };
    collects &= count < WATCHED || count % SAMPLING == 0;
    uint64_t chain = collects || lists ? call_chain() : 0;
    if (collects && visits[chain % CHAIN_SLOTS] < amount && collector_bytes_in_use() < SMALL_HEAP) {
        visits[chain % CHAIN_SLOTS]++;
        collect_garbage();
    }
    if (lists && !visits[chain % CHAIN_SLOTS]) {
        visits[chain % CHAIN_SLOTS] = 1;
        fprintf(stderr, "site %llx %lu\n", (unsigned long long)chain, count);
    }
    if (count == amount && string_after(order, "kill"))
        raise(SIGKILL);
    if ((count == amount && string_after(order, "fail")) ||
        (count >= amount && string_after(order, "exhaust")))
        fail_out_of_memory();
}

// NOLINTBEGIN(bugprone-reserved-identifier)
#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        interfere();                                                                               \
        return __real_##name arguments;                                                            \
    }

WRAP(allocate, (size_t bytes), (bytes))
WRAP(allocate_data, (size_t bytes), (bytes))
WRAP(allocate_root, (size_t bytes), (bytes))
WRAP(allocate_array, (size_t count, size_t bytes), (count, bytes))
WRAP(duplicate, (const void *memory, size_t bytes), (memory, bytes))
WRAP(vector_grow, (void *items, size_t *capacity, size_t bytes), (items, capacity, bytes))
// NOLINTEND(bugprone-reserved-identifier)
