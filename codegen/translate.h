// From the loop IR to LLVM's, instruction by instruction.
#pragma once

#include "kernel/kernel.h"

#include <llvm-c/Core.h>

// What the CPU has, as far as that decides between intrinsics.
typedef struct Features {
    bool is_x86;
    bool has_dot; // VNNI, or NEON's dot products
    int vector_bytes;
} Features;

// Adds a function of the type KernelEntry to `module`. Returns NULL if memory ran out.
LLVMValueRef translate_kernel(LLVMModuleRef module, Features features, const Kernel *kernel,
                              const char *name);

// Whether it has a LABEL_SIMD loop of scalars that nothing leaves early, which LLVM can vectorise.
bool has_simd_loop(const Kernel *kernel);
