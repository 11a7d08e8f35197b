// Safepoints: how threads stop for a garbage collection.
//
// No thread is ever interrupted. A collection waits until every thread that has entered the heap
// has paused by itself at a safepoint: an allocation, `safepoint_poll` or `memory_aside`. Any other
// thread, such as a host's between its calls, is not waited for, and its stack is not searched.
#pragma once

#include "base/error.h"

#include <stdatomic.h>

// A thread may use the heap only between these two calls, which nest. The collector then searches
// its stack below `stack_base` for pointers. Returns NULL, or why it cannot enter.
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

// The process's locks, in the order that a thread may take them.
typedef enum Lock {
    LOCK_SHARED,   // for building what threads share
    LOCK_COMPILER, // for using the code generator, which takes long
    LOCK_ORDERS,   // for the queue of the background compiler
    LOCK_COUNT
} Lock;

// Runs `body` under the lock. It nests, a fork waits for it, and an error passes through it.
void with_lock(Lock lock, void (*body)(void *context), void *context);

// Returns once no other thread is waiting for the lock, which is not fair by itself.
void yield_lock(Lock lock);

// Returns once no other thread has held the lock for a moment. Any thread may call it.
void await_lock(Lock lock);

// ---- For base/memory.c

enum { GRANULE_BYTES = 16, SMALL_SIZES = 32 };

// A thread's own free lists and counters, so that a small allocation takes no lock.
typedef struct Allocator {
    void *lists[2][SMALL_SIZES]; // of free blocks, by kind and granules; a collection empties them
    size_t allocated;
    Error exhausted; // the error for running out of memory, which cannot be allocated then
    struct {
        size_t bytes;
        size_t heap_before, allocated_before; // when the limit was set
        size_t next_check; // how many bytes, counted from then, call for the next check
    } limit;
} Allocator;

extern _Thread_local Allocator *own_allocator;

// Stops the other threads, collects, and lets them go on.
void collect_garbage(void);

// The same, which then gives the free pages back to the system.
void collect_and_release(void);
