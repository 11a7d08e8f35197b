// The CPU that kernels are made for. Describing one loads no LLVM.
#pragma once

#include "base/memory.h"

typedef struct Architecture {
    const char *name, *triple;
    int elf_machine;
    const char *emulation; // as linkers name it
} Architecture;

typedef struct Target {
    // A name that every supported LLVM knows. NULL is the host CPU; `architecture` may then be too.
    const char *cpu;
    // Tiles follow these. Any values give right results on any CPU.
    int vector_bytes, vector_registers;
    int64_t cache_bytes; // the largest cache that a core has to itself
    bool likes_streams;  // it reads memory faster at many places side by side than at one
    bool uses_blas;      // for matrix products
    const Architecture *architecture;
    bool has_dot;       // `cpu` has VNNI, or NEON's dot products
    bool is_tuned_here; // the instructions of `cpu` are chosen and ordered to suit this very CPU
} Target;

// Reads "llvm", which "-mtriple=TRIPLE", "-mcpu=NAME" and "-libs=cblas" may follow; NULL is this
// CPU. Fails on anything else, and on a CPU whose instructions this one lacks.
Target target_parse(const char *text);

// The same for code that may run elsewhere: any known CPU is accepted, and `cpu` is never NULL.
Target target_parse_portable(const char *text);

// Whether this CPU is of the target's architecture, and has vectors as wide.
bool host_has_vectors(const Target *target);

// NULL if kernels are made for no such machine.
const Architecture *architecture_of_machine(int elf_machine);

// Fails, saying what `code` needs, unless this CPU has all that a Target's `cpu` may use.
void require_cpu(const Architecture *architecture, const char *cpu, const char *code);
