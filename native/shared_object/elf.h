// As much of ELF as it takes to check a shared object before the system's loader sees it.
#pragma once

#include "kernel/target.h"

typedef struct FilePart {
    size_t offset, size;
} FilePart;

typedef struct Elf {
    const char *path, *bytes;
    size_t size;
    const Architecture *architecture;
    FilePart code; // from behind the header, which `strip` changes, to the end of the last segment
} Elf;

// Fails unless it is a whole shared object for an architecture that kernels are made for.
Elf elf_open(const char *path, const char *bytes, size_t size);

// Fails if there is no such section, or if it is not aligned to TENSOR_ALIGNMENT.
FilePart elf_section(const Elf *elf, const char *name);

// Loads a private copy of its segments, and returns the handle for dlsym, which is held as
// base/resources.h has it.
void *elf_load(const Elf *elf);
