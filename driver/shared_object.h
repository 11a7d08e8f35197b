// Compiled programs with native kernels: the .so format, which docs/internals/formats.md specifies.
#pragma once

#include "driver/callable.h"
#include "driver/compiled.h"

// Of `options` it reads `target`, which may be any CPU, and `threads`, for compiling. Each example
// is run once, under `stop`. The file appears whole or not at all.
void shared_object_write(const char *path, const Contents *contents, RunOptions options,
                         Stop *stop);

// As `compiled_load`, and each entry has its `catalogue`. Fails if this CPU cannot run the kernels.
Program *shared_object_read(const char *path);

// For an OutputFile: plug-ins and other libraries have the same ending as models.
const char *shared_object_objection(const char *path, const void *context);
