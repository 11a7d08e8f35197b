// The plug-in that compiles kernels, and the machine code that it has made for one program.
#pragma once

#include "base/map.h"
#include "base/resources.h"
#include "kernel/backend.h"

#include <stdatomic.h>

// A Jit shares it with its siblings.
typedef struct Codegen {
    Target target;
    bool is_required; // the user asked for JIT_ALWAYS, so a missing code generator is an error
    _Atomic(const char *) obstacle; // or else is noted here

    // Both are NULL unless it has an owner. The set holds the session and the flag, so whoever
    // retains it may go on compiling after the owner has let go.
    Resources *resources;
    atomic_bool *is_abandoned;

    // Under LOCK_COMPILER:
    const Backend *backend;
    Session *session;
    const char *maker, *cache_folder; // native/jit/cache.h
    Map entries; // from a name that is made of the kernel's key to its KernelEntry

    // For native/jit/background.c:
    Map orders; // under LOCK_ORDERS
    atomic_size_t order_count, open_orders;
    _Atomic double saving; // in nanoseconds, that compiled code would have brought so far
} Codegen;

// Its machine code is freed with `owner`. It must have compiled nothing yet.
void codegen_entrust(Codegen *codegen, Resources *owner);

// Fails, and gives the advice, if the code generator cannot be loaded.
const Backend *backend_load(const char *advice);

// What to compile: `kernel`, or else the one that `generate` gives.
typedef struct KernelSource {
    Kernel kernel;
    Kernel (*generate)(const void *context);
    const void *context;
} KernelSource;

// Call it under LOCK_COMPILER. It loads the code generator if this is the first kernel, and gives
// NULL where there is an `obstacle`. With an `arena` it works there, and so neither causes a
// collection nor holds one up.
KernelEntry codegen_compile(Codegen *codegen, KernelSource source, Arena *arena);

// Of a Codegen that has compiled something.
const char *codegen_listing(Codegen *codegen, const Kernel *kernel, const char *name,
                            Listing listing);
