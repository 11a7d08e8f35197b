// Where the VM meets native code: the calls of fused functions.
#pragma once

#include "lang/ir.h"

typedef enum JitMode { JIT_AUTO, JIT_ALWAYS, JIT_NEVER } JitMode;

// The compiled kernels of one program. Making one loads nothing.
typedef struct Jit Jit;

// `target` is spelt as TVM spells it, "llvm -mcpu=NAME"; NULL is this CPU.
Jit *jit_new(JitMode mode, const char *target, int threads);

// How many kernels it has compiled, and the time that took.
size_t jit_compilations(const Jit *jit);
double jit_seconds(const Jit *jit);

typedef struct FusedSite FusedSite;

// `function` has `is_fused` set: it takes tensors, and ends in a tuple of tensors.
FusedSite *fused_site_new(Jit *jit, const Function *function);

// Runs the function natively and stores the fields of its result. Returns false, having stored
// nothing, when the code is cold, has no native form, or would fault on these arguments; the caller
// then runs the function's operators itself, which gives a fault its message and its line.
bool fused_run(FusedSite *site, const Value *arguments, Value *results);
