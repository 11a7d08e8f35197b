// The CPU that kernels are made for. Describing one loads no LLVM.
#pragma once

#include "base/memory.h"

typedef struct Target {
    const char *cpu; // a name that every supported LLVM knows; NULL for this very CPU
    // Tiles follow these. Any values give right results on any CPU.
    int vector_bytes, vector_registers;
    int64_t cache_bytes; // the largest cache that a core has to itself
    bool uses_blas;      // for matrix products
} Target;

// Reads "llvm", which "-mcpu=NAME" and "-libs=cblas" may follow; NULL is this CPU. Fails on
// anything else, and on a CPU whose instructions this one lacks.
Target target_parse(const char *text);
