// The compiled kernels of one program, and the plug-in that compiles them.
#pragma once

#include "base/map.h"
#include "kernel/backend.h"
#include "kernel/share.h"
#include "native/jit/fused.h"
#include "ops/lower.h"
#include "runtime/threads/blas.h"
#include "runtime/threads/pool.h"

// The loaded code generator, which a Jit shares with its siblings under `with_global_lock`.
typedef struct Codegen {
    bool is_required; // the user asked for JIT_ALWAYS, so a missing code generator is an error
    _Atomic(const char *) obstacle; // or else is noted here
    Resources *resources;
    const Backend *backend;
    Session *session;
    const char *maker, *cache_folder; // native/jit/cache.h
    Map entries; // from a name that is made of the kernel's key to its KernelEntry
} Codegen;

struct Jit {
    JitMode mode;
    bool is_frozen;
    Graph graph; // holds the target; with `plan`, the scratch state in which sites plan
    Plan plan;
    Threading threading;
    // What a compiled loop pays for a step on values. At 0, it takes them whatever they cost.
    int64_t call_nanoseconds;
    Backoff *backoff; // NULL to use the pool whether or not that pays
    const Blas *blas; // NULL unless the target asks for it
    Accelerators accelerators;
    Codegen *codegen;
    const struct Catalogue *catalogue; // where it looks for a kernel before it compiles one
    struct KernelRecorder *recorder;   // if not NULL, it only notes the kernels that it wants
    Map findings;                      // of native/shared_object/catalogue.c
    size_t compilations;
    // Only listings need the kernels' IR, which is several times all else that a collection scans.
    bool keeps_kernels;
    VECTOR(Kernel) kernels;
    double seconds;
    double pooled_work;  // of its sites' reference kernels, since one of them compiled
    size_t calls;        // of kernels
    size_t reused_bytes; // that its sites keep for their results
    Map result_buffers;  // a result buffer's id -> the largest Tensor it has held
    char *scratch;
    int64_t scratch_bytes;
};

// It uses one thread.
Jit *jit_for_target(JitMode mode, Target target);

// How many threads `jit_new` takes when it is asked for `threads`.
int threads_to_use(int threads);

// The body of a fused function that only applies the operator of `use` to these operands.
Expr *lone_body(const Expr *use, Exprs operands);

// Fills the Jit's `plan`, and returns the nodes of the results; or NULL if there is no plan.
Node *const *jit_plan(Jit *jit, Lowering *lowering, const Value *arguments, size_t count);

// Fails, and gives the advice, if the code generator cannot be loaded.
const Backend *backend_load(const char *advice);

// Loads the code generator if this is the first kernel. NULL while recording, and where there is a
// `jit_obstacle`.
KernelEntry jit_compile(Jit *jit, Kernel kernel);

// Kernels are numbered from 0, in the order that they were compiled. It needs `keeps_kernels`.
void jit_list_kernel(Text *out, Jit *jit, size_t number, bool wants_assembly);

// Aligned space that is the caller's until the next call.
void *jit_larger_scratch(Jit *jit, int64_t bytes);
static inline void *jit_scratch(Jit *jit, int64_t bytes) {
    return bytes <= jit->scratch_bytes ? jit->scratch : jit_larger_scratch(jit, bytes);
}
