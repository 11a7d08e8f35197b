// The threads that use the collected heap, and how they take turns with the collector.
//
// No thread is ever interrupted. A collection waits until every thread inside the heap has paused
// by itself: in an allocation, in `safepoint_poll` or in `memory_aside`. A thread outside, such as
// a host's between its calls, is not waited for, and its stack is not searched.
#pragma once

#include "base/error.h"

#include <stdatomic.h>

// Brings this thread inside; calls nest. Its stack below `stack_base` is then a root. Returns NULL,
// or why it cannot enter.
const char *heap_enter(void *stack_base);
void heap_leave(void);

// The `stack_base` that takes in all variables of the calling function.
#define THIS_FRAME __builtin_dwarf_cfa()

extern atomic_bool safepoint_is_requested;
void safepoint_pause(void);

// Code that may run long without allocating calls this now and then.
static inline void safepoint_poll(void) {
    if (__builtin_expect(atomic_load_explicit(&safepoint_is_requested, memory_order_relaxed),
                         false))
        safepoint_pause();
}

// Runs `body` under the process's one lock for building what threads share. It nests, a fork waits
// for it, and an error passes through it.
void with_global_lock(void (*body)(void *context), void *context);

// ---- For base/memory.c

enum { GRANULE_BYTES = 16, SMALL_SIZES = 32 };

// What each thread has for itself.
typedef struct Allocator {
    void *lists[2][SMALL_SIZES]; // of free blocks, by kind and granules; a collection empties them
    size_t allocated;
    Error exhausted; // since reporting that must not allocate
    struct {
        size_t bytes;
        size_t heap_before, allocated_before; // when it was set
        size_t next_look;                     // a value of `allocated`
    } limit;
} Allocator;

extern _Thread_local Allocator *own_allocator;

void collect_garbage(void);
