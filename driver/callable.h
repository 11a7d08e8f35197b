// A checked definition, made ready to be called many times on one of the executors.
#pragma once

#include "vm/vm.h"

typedef enum Executor { EXECUTOR_VM, EXECUTOR_INTERP } Executor;

// All zeros is the default.
typedef struct RunOptions {
    Executor executor;
    JitMode jit;
    const char *target;
    int threads; // 0 for the cores that the process may use
    Accelerators accelerators;
} RunOptions;

typedef struct Model {
    const Definition *entry;
    Jit *jit; // these are NULL on the interpreter
    const Executable *executable;
    Instance *instance;
} Model;

// The definition with constants in place of some parameters: `values[i]` is the value of parameter
// i, or NULL if that stays a parameter.
const Definition *bind_parameters(const Definition *entry, const Value *const *values);

Model *model_new(const Definition *entry, RunOptions options);

// The same for another thread, as `jit_sibling` has it.
Model *model_sibling(const Model *model, JitMode mode, bool is_alone);

// The arguments must have the parameters' types.
Value model_call(Model *model, const Value *arguments, Stop *stop);

// Calls it until the JIT has settled.
void model_warm_up(Model *model, const Value *arguments, Stop *stop);
