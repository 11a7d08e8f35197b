// The memory in which kernels work: scratch space, and the results that passes/ has found to be
// dead before their site's next call. It is kept from call to call, so that a warm program hardly
// allocates, and its data stays in the caches.
#pragma once

#include "base/map.h"

// One piece of it, aligned like a tensor. It grows to the largest size that is asked of it.
typedef struct Space {
    char *start;
    int64_t bytes;
} Space;

// All zeros has no spaces.
typedef struct WorkingMemory {
    Space scratch;
    Map by_id; // from a result buffer's id to its Space
    VECTOR(Space *) results;
    int64_t bytes;                    // of all spaces
    int64_t largest, largest_of_call; // requests: since it was last empty, and in this call
    int64_t small_calls;              // in a row
    double last_large_call;           // by `clock_seconds`
} WorkingMemory;

Space *result_space(WorkingMemory *memory, const void *id);

// What the space held is lost.
void space_grow(WorkingMemory *memory, Space *space, int64_t bytes);

// Whether the space has that many bytes. It also notes what the current call needs.
static inline bool space_suffices(WorkingMemory *memory, const Space *space, int64_t bytes) {
    if (bytes > memory->largest_of_call)
        memory->largest_of_call = bytes;
    return bytes <= space->bytes;
}

// Ends a call of the program. Much memory goes back to the system, unless calls keep needing it.
void working_memory_end_call(WorkingMemory *memory);
