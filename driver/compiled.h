// Compiled programs: saving a program with its weights as a .bvm file, and loading that again.
//
// A file holds the program as it was before the optimiser, and the weights that were bound. Loading
// checks that program and binds them again, so a loaded model is the one that was saved, and the
// file depends on nothing but the language. docs/internals/formats.md has the format.
#pragma once

#include "driver/program.h"
#include "passes/partition/accelerator.h"
#include "runtime/files/file.h"

// What is to be saved.
typedef struct Contents {
    const Program *program;
    Exports exports;           // of its definitions
    Accelerators accelerators; // with which it is meant to run
    bool is_stripped;
} Contents;

void compiled_write(File file, const Contents *contents);

// The same bytes, in memory that is aligned for `compiled_load`.
const char *compiled_bytes(const Contents *contents, size_t *size);

// Checks and loads the contents of a .bvm file. Constants point into `bytes`, which must be aligned
// to TENSOR_ALIGNMENT, and be on the collected heap or outlive the program. The program's own
// definitions are the entries, in their order.
Program *compiled_load(const char *name, const void *bytes, size_t size);
