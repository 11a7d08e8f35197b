// The bytecode machine.
#pragma once

#include "interp/meter.h"
#include "native/jit/fused.h"
#include "runtime/limits.h"

// Code, constants and tables. It never changes, so any number of threads may share it.
typedef struct Executable Executable;

// Compiles a checked module, before or after any pass. Its first definition is the entry.
const Executable *vm_compile(const Module *module);

// The same, but it starts with a copy of `earlier`, and so can call the closures that came from
// that.
const Executable *vm_compile_after(const Executable *earlier, const Module *module);

// What running an Executable changes: the sites where it meets native code, and a stack. One thread
// uses an instance, and its Jit, at a time.
typedef struct Instance Instance;

Instance *vm_instantiate(const Executable *executable, Jit *jit);

// Compiles ahead the fused calls that no run has reached, where their types fix their shapes.
void vm_precompile(Instance *instance);

// The next run allocates a new stack, in place of the one that the last run left.
void vm_drop_stack(Instance *instance);

// Gives the results and the faults that `interpret` gives.
Value vm_run(Instance *instance, const Value *arguments, Stop *stop);

// The same, and adds each kernel and each operator on tensors to `meter`.
Value vm_run_metered(Instance *instance, const Value *arguments, Stop *stop, Meter *meter);

size_t vm_fused_site_count(const Instance *instance);
const FusedSite *vm_fused_site(const Instance *instance, size_t index);

// Those of the loops, then those of the recursions; native/loops/whole.h.
size_t vm_whole_site_count(const Instance *instance);
const struct WholeSite *vm_whole_site(const Instance *instance, size_t index);

void vm_disassemble(Text *out, const Executable *executable);
