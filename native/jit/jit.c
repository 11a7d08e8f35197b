#include "native/jit/jit.h"

#include "base/clock.h"
#include "base/safepoint.h"
#include "native/shared_object/recorder.h"
#include "runtime/threads/cores.h"

// Handing out a part and fetching its results from another core's cache take microseconds.
enum { NANOSECONDS_WORTH_A_THREAD = 6000 };

Jit *jit_for_target(JitMode mode, Target target) {
    return NEW_WITH(Jit, .mode = mode, .graph.target = target,
                    .threading = {1, NANOSECONDS_WORTH_A_THREAD, .round_nanoseconds = 25e6},
                    .call_nanoseconds = 50, .blas = target.uses_blas ? blas_load() : NULL,
                    .stock = stock_kernels_for(&target),
                    .codegen =
                        NEW_WITH(Codegen, .target = target, .is_required = mode == JIT_ALWAYS));
}

int threads_to_use(int threads) {
    int cores = threads == 1 ? 1 : usable_cores();
    threads = threads > 0 && threads < cores ? threads : cores;
    return threads < POOL_THREAD_LIMIT ? threads : POOL_THREAD_LIMIT;
}

static Jit *threaded_jit(JitMode mode, Target target, int threads) {
    Jit *jit = jit_for_target(mode, target);
    jit->backoff = NEW(Backoff);
    jit->threading.threads = threads_to_use(threads);
    return jit;
}

Jit *jit_new(JitMode mode, const char *target, int threads) {
    return threaded_jit(mode, target_parse(target), threads);
}

Jit *jit_for_entry(const Definition *entry, JitMode mode, const char *target, int threads) {
    if (!entry->catalogue)
        return jit_new(mode, target, threads);
    Target own = catalogue_target(entry->catalogue), asked = target_parse(target);
    if ((asked.cpu && !string_equal(asked.cpu, own.cpu)) || (asked.uses_blas && !own.uses_blas))
        fail(NOWHERE, "this .so was compiled for 'llvm -mcpu=%s%s'; compile it again for '%s'",
             own.cpu, own.uses_blas ? " -libs=cblas" : "", target);
    Jit *jit = threaded_jit(mode, own, threads);
    jit->catalogue = entry->catalogue;
    jit->codegen->is_required = false; // a .so runs without a code generator in every mode
    return jit;
}

Jit *jit_sibling(const Jit *jit, JitMode mode, bool is_alone) {
    Jit *sibling = NEW_WITH(Jit, .mode = mode, .graph.target = jit->graph.target,
                            .threading = jit->threading, .call_nanoseconds = jit->call_nanoseconds,
                            .backoff = NEW(Backoff), .blas = jit->blas, .stock = jit->stock,
                            .codegen = jit->codegen, .catalogue = jit->catalogue);
    if (is_alone) {
        sibling->keeps_memory = true;
        sibling->threading.threads = 1;
        sibling->graph.target.uses_blas = false;
        sibling->blas = NULL;
    } else {
        sibling->accelerators = jit->accelerators;
    }
    return sibling;
}

void jit_offload(Jit *jit, Accelerators accelerators) { jit->accelerators = accelerators; }

void jit_set_mode(Jit *jit, JitMode mode) { jit->mode = mode; }

void jit_freeze(Jit *jit) {
    enum { PLANNING_BYTES = 1 << 20 };
    char *start = allocate_aligned(PLANNING_BYTES);
    jit->planning = (Arena){start, start, start + PLANNING_BYTES};
    jit->is_frozen = true;
}

JitMode jit_mode(const Jit *jit) { return jit->mode; }
const char *jit_obstacle(const Jit *jit) { return jit->codegen->obstacle; }
size_t jit_compilations(const Jit *jit) { return jit->compilations; }
bool jit_is_compiling(const Jit *jit) { return jit->codegen->open_orders; }
double jit_seconds(const Jit *jit) { return jit->seconds; }

void *jit_larger_scratch(Jit *jit, int64_t bytes) {
    if (jit->is_frozen)
        return allocate_aligned((size_t)bytes);
    space_grow(&jit->memory, &jit->memory.scratch, bytes);
    return jit->memory.scratch.start;
}

void jit_end_call(Jit *jit) {
    if (!jit->keeps_memory)
        working_memory_end_call(&jit->memory);
}

typedef struct Planning {
    Jit *jit;
    Lowering *lowering;
    const Value *arguments;
    size_t count;
    Node *const *results;
} Planning;

static void plan_call(void *context) {
    Planning *planning = context;
    Tensor scalars[planning->count + 1];
    const Tensor *tensors[planning->count + 1];
    for (size_t i = 0; i < planning->count; i++)
        tensors[i] = value_peek_tensor(&planning->arguments[i], &scalars[i]);
    planning->results =
        lower_function(planning->lowering, tensors, &planning->jit->graph, &planning->jit->plan);
}

Node *const *jit_plan(Jit *jit, Lowering *lowering, const Value *arguments, size_t count,
                      bool is_for_stock) {
    Planning planning = {jit, lowering, arguments, count, NULL};
    jit->graph.is_for_stock = is_for_stock;
    jit->graph.has_stock = jit->stock;
    speculate(plan_call, &planning);
    return planning.results;
}

typedef struct Compiling {
    Codegen *codegen;
    Kernel kernel;
    KernelEntry entry;
} Compiling;

static void compile_kernel(void *context) {
    Compiling *compiling = context;
    compiling->entry =
        codegen_compile(compiling->codegen, (KernelSource){.kernel = compiling->kernel}, NULL);
}

KernelEntry jit_compile(Jit *jit, Kernel kernel) {
    if (jit->recorder) {
        record_kernel(jit->recorder, kernel);
        return NULL;
    }
    double start = clock_seconds();
    Compiling compiling = {jit->codegen, kernel, NULL};
    with_lock(LOCK_COMPILER, compile_kernel, &compiling);
    if (!compiling.entry)
        return NULL;
    jit->compilations++;
    if (jit->keeps_kernels)
        PUSH(jit->kernels, kernel);
    jit->seconds += clock_seconds() - start;
    return compiling.entry;
}

static const double WORTH_LOADING = 5e6;

void jit_expect_work(Jit *jit) { jit->codegen->saving = WORTH_LOADING; }

// Threads may lose each other's additions, which only delays the answer.
bool jit_note_saving(Jit *jit, double nanoseconds) {
    _Atomic double *total = &jit->codegen->saving;
    double saving = atomic_load_explicit(total, memory_order_relaxed);
    if (saving < WORTH_LOADING)
        atomic_store_explicit(total, saving += nanoseconds, memory_order_relaxed);
    return saving >= WORTH_LOADING;
}

KernelEntry jit_collect(Jit *jit, Order *order) {
    jit->compilations += order->entry != NULL;
    jit->seconds += atomic_exchange(&order->seconds, 0);
    return order->entry;
}

void jit_list_kernel(Text *out, Jit *jit, size_t number, bool wants_assembly) {
    text_add(out, codegen_listing(jit->codegen, &jit->kernels.items[number],
                                  string_format("kernel_%zu", number),
                                  wants_assembly ? LISTING_ASSEMBLY : LISTING_IR));
}

void jit_entrust(Jit *jit, Resources *resources) { codegen_entrust(jit->codegen, resources); }

Codegen *jit_codegen(const Jit *jit) { return jit->codegen; }

void jit_inherit(Jit *jit, Codegen *kernels) {
    enum { MOST_ORDERS = 1024 };
    const char *own = jit->graph.target.cpu, *other = kernels->target.cpu;
    if (jit->mode == JIT_AUTO && !kernels->is_required && kernels->order_count < MOST_ORDERS &&
        (own && other ? string_equal(own, other) : own == other))
        jit->codegen = kernels;
}
