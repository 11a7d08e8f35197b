// What the sites of one program share on one thread: the target, the threads and scratch memory.
#pragma once

#include "native/jit/background.h"
#include "native/jit/fused.h"
#include "native/jit/working_memory.h"
#include "ops/lower.h"
#include "runtime/threads/blas.h"
#include "runtime/threads/pool.h"
#include "stock/stock.h"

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
    const StockKernels *stock; // NULL leaves cold code to the reference kernels
    Codegen *codegen;
    const struct Catalogue *catalogue; // where it looks for a kernel before it compiles one
    struct KernelRecorder *recorder;   // if not NULL, it only notes the kernels that it wants
    Map findings;                      // of native/shared_object/catalogue.c
    size_t compilations;
    // Only listings need the kernels' IR, which is several times all else that a collection scans.
    bool keeps_kernels;
    VECTOR(Kernel) kernels;
    double seconds;
    double recent_saving; // that compiled code would have brought since a site last ordered some
    size_t stock_bytes;   // that its sites keep for stock kernels
    size_t calls;         // of groups' kernels
    WorkingMemory memory;
    bool keeps_memory; // however large it is
    Arena planning;    // where a frozen Jit plans a call that it has not seen
};

// It uses one thread.
Jit *jit_for_target(JitMode mode, Target target);

// How many threads `jit_new` takes when it is asked for `threads`.
int threads_to_use(int threads);

// The body of a fused function that only applies the operator of `use` to these operands.
Expr *lone_body(const Expr *use, Exprs operands);

// Fills the Jit's `plan`, and returns the nodes of the results; or NULL if there is no plan.
Node *const *jit_plan(Jit *jit, Lowering *lowering, const Value *arguments, size_t count,
                      bool is_for_stock);

// Loads the code generator if this is the first kernel. NULL while recording, and where there is a
// `jit_obstacle`.
KernelEntry jit_compile(Jit *jit, Kernel kernel);

// Notes the nanoseconds that compiled code would have saved. Returns whether the program has lost
// enough in all to be worth loading the code generator for.
bool jit_note_saving(Jit *jit, double nanoseconds);

// The kernel of an order that is done, or NULL. It counts as one of the Jit's compilations.
KernelEntry jit_collect(Jit *jit, Order *order);

// Kernels are numbered from 0, in the order that they were compiled. It needs `keeps_kernels`.
void jit_list_kernel(Text *out, Jit *jit, size_t number, bool wants_assembly);

// Aligned space that is the caller's until the next call.
void *jit_larger_scratch(Jit *jit, int64_t bytes);
static inline void *jit_scratch(Jit *jit, int64_t bytes) {
    return space_suffices(&jit->memory, &jit->memory.scratch, bytes)
               ? jit->memory.scratch.start
               : jit_larger_scratch(jit, bytes);
}
