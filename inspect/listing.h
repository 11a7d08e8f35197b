// The code that a definition compiles to, for people to read.
#pragma once

#include "driver/callable.h"
#include "passes/passes.h"

// After the pass `last`, or after all of them if it is NULL.
void list_bytecode(Text *out, const Definition *entry, RunOptions options, const Pass *last);

// The LLVM IR or the assembly of each kernel, under a comment with its source lines and operators.
//
// Kernels are made for shapes. Given `arguments`, the definition is called, and these are the
// kernels of that call, whole loops among them. If that is NULL nothing runs: each fused kernel is
// made for the shapes in its types, and takes what depends on a `?` as an argument.
void list_kernels(Text *out, const Definition *entry, const Value *arguments, RunOptions options,
                  Stop *stop, bool wants_assembly);
