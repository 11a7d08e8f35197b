// The bytecode machine.
#pragma once

#include "runtime/limits.h"
#include "vm/fused.h"

typedef struct Executable Executable;

// Compiles a checked module, before or after any pass. Its first definition is the entry.
Executable *vm_compile(const Module *module, Jit *jit);

// Gives the results and the faults that `interpret` gives.
Value vm_run(Executable *executable, const Value *arguments, Stop *stop);

void vm_disassemble(Text *out, const Executable *executable);
