// A checked definition, made ready to be called many times on one of the executors.
#pragma once

#include "runtime/draws.h"
#include "runtime/encoding.h"
#include "vm/vm.h"

typedef enum Executor { EXECUTOR_VM, EXECUTOR_INTERP } Executor;

typedef struct WeightOptions {
    Codes codes;
    Strings kept; // the names, or patterns with `*`, of the weights that stay as they are
} WeightOptions;

// All zeros is the default.
typedef struct RunOptions {
    Executor executor;
    JitMode jit;
    const char *target;
    int threads; // 0 for the cores that the process may use
    Accelerators accelerators;
    WeightOptions weights; // for whoever brings weights in; a Callable takes them as they are
    Generator *generator;  // NULL unless there is a seed
    // What earlier programs have left, or NULL: the code of closures that this one may meet, and
    // kernels that it may need again.
    const Executable *earlier_code;
    Codegen *earlier_kernels;
} RunOptions;

typedef struct Callable {
    const Definition *entry;
    Generator *generator;
    Jit *jit; // these are NULL on the interpreter
    const Executable *executable;
    Instance *instance;
} Callable;

// The definition with constants in place of some parameters: `values[i]` is the value of parameter
// i, or NULL if that stays a parameter.
const Definition *bind_parameters(const Definition *entry, const Value *const *values);

// The definition after all the passes, which from then on leave it alone.
const Definition *optimised_entry(const Definition *entry, Accelerators accelerators);

// What the interpreter can run: the entry itself, unless it has gradients or encoded weights.
// Then it has been through the passes up to `unmark` or `encode`, which say what those compute.
const Definition *interpretable(const Definition *entry);

// For the VM, this optimises the definition and compiles it to bytecode.
Callable *callable_new(const Definition *entry, RunOptions options);

// A copy for another thread, which shares the bytecode and the machine code. If `is_alone`, it uses
// no worker threads, BLAS or backends.
Callable *callable_sibling(const Callable *callable, JitMode mode, bool is_alone);

// The arguments must have the parameters' types.
Value callable_call(Callable *callable, const Value *arguments, Stop *stop);

// How many kernels it has compiled so far.
size_t callable_compilations(const Callable *callable);

// Whether it is waiting for another.
bool callable_is_compiling(const Callable *callable);

// Calls it until the JIT has settled.
void callable_warm_up(Callable *callable, const Value *arguments, Stop *stop);
