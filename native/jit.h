// The compiled kernels of one program, and the plug-in that compiles them.
#pragma once

#include "base/map.h"
#include "kernel/backend.h"
#include "kernel/share.h"
#include "native/fused.h"
#include "runtime/blas.h"
#include "runtime/pool.h"

// What a Jit shares with its siblings, under `world_exclusively`.
typedef struct Workshop {
    Holdings *holdings;
    const Backend *backend;
    Session *session;
    const char *maker, *cache_folder; // native/cache.h
    Map entries; // from a name that is made of the kernel's key to its KernelEntry
} Workshop;

struct Jit {
    JitMode mode;
    Graph graph; // which holds the target; with `plan`, the room in which any site plans
    Plan plan;
    Crew crew;
    Ledger *ledger;   // NULL to use the pool whether or not that pays
    const Blas *blas; // NULL unless the target asks for it
    Workshop *workshop;
    VECTOR(Kernel) kernels;
    double seconds;
    double pooled_work;  // of its sites' reference kernels, since one of them compiled
    size_t calls;        // of kernels
    size_t reused_bytes; // that its sites keep for their results
    char *scratch;
    int64_t scratch_bytes;
};

// It uses one thread.
Jit *jit_for_target(JitMode mode, Target target);

// Loads the code generator if this is the first kernel. Fails if that cannot be done.
KernelEntry jit_compile(Jit *jit, Kernel kernel);

// Kernels are numbered from 0, in the order that they were compiled.
void jit_list_kernel(Text *out, Jit *jit, size_t number, bool wants_assembly);

// Aligned space that is the caller's until the next call.
void *jit_larger_scratch(Jit *jit, int64_t bytes);
static inline void *jit_scratch(Jit *jit, int64_t bytes) {
    return bytes <= jit->scratch_bytes ? jit->scratch : jit_larger_scratch(jit, bytes);
}
