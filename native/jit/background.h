// Compiling off the caller's path. A site *orders* a kernel, goes on without it, and looks now and
// then whether it is ready. One thread of the process fills the orders, and ends when none is left.
//
// A fork or an exit waits for the kernel in hand, since LLVM survives neither; a forked child goes
// on with the remaining orders. Whatever goes wrong, an order just ends without a kernel.
#pragma once

#include "native/jit/codegen.h"

typedef struct Order {
    Codegen *codegen;
    KernelSource source;
    _Atomic double heat; // the nanoseconds that it would have saved so far; the hottest goes first
    _Atomic double seconds; // that it took
    KernelEntry entry;      // once it is done; NULL if it could not be compiled
    atomic_bool is_done;
    struct Order *next;
} Order;

// Sources with one `key` must give the same kernel, and share an order, which may be done already.
// What the source points to must never change.
Order *order_kernel(Codegen *codegen, uint64_t key, KernelSource source);

// Adds to its heat, and says whether it is done.
bool order_poll(Order *order, double nanoseconds);
