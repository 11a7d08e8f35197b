// The bytecode machine.
#pragma once

#include "interp/meter.h"
#include "native/fused.h"
#include "runtime/limits.h"

typedef struct Executable Executable;

// Compiles a checked module, before or after any pass. Its first definition is the entry.
Executable *vm_compile(const Module *module, Jit *jit);

// Gives the results and the faults that `interpret` gives.
Value vm_run(Executable *executable, const Value *arguments, Stop *stop);

// The same, and adds each kernel and each operator on tensors to `meter`.
Value vm_run_metered(Executable *executable, const Value *arguments, Stop *stop, Meter *meter);

size_t vm_fused_site_count(const Executable *executable);
const FusedSite *vm_fused_site(const Executable *executable, size_t index);

// Those of the loops, then those of the recursions; native/whole.h.
size_t vm_whole_site_count(const Executable *executable);
const struct WholeSite *vm_whole_site(const Executable *executable, size_t index);

void vm_disassemble(Text *out, const Executable *executable);
