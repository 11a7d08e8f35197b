// Compiles the kernels of a recorder, for a linker.
#pragma once

#include "native/shared_object/recorder.h"

// One object for each kernel, on the collected heap. It uses up to `threads` threads, or all cores
// if that is 0. Without kernels it needs no code generator.
const Object *compile_objects(const Inventory *inventory, const Target *target, int threads);
