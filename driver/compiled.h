// Compiled programs: the .bvm format, which docs/compiled.md specifies.
#pragma once

#include "driver/exports.h"
#include "driver/program.h"
#include "runtime/files/file.h"

// Optimises each entry, unless it comes from a compiled program, and writes a .bvm file.
void compiled_write(File file, const Contents *contents);

// The same bytes, in memory that is aligned for `compiled_load`.
const char *compiled_bytes(const Contents *contents, size_t *size);

// Checks and loads the contents of a .bvm file. Constants point into `bytes`, which must be aligned
// to TENSOR_ALIGNMENT, and be on the collected heap or outlive the program. The program's own
// definitions are the entries, in their order, and each has its `executable`.
Program *compiled_load(const char *name, const void *bytes, size_t size);
