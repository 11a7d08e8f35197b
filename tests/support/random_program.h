// Seeded random programs, for comparing passes and executors with the interpreter.
#pragma once

#include "runtime/value.h"

// Well-typed Relay text that ends quickly. At most one place in it can fault, and no branch depends
// on a float, so a fault's line and the control flow do not depend on the order of evaluation or on
// rounding.
const char *random_program(uint64_t seed);

// Arguments for the @main of any of those programs.
const Value *random_arguments(uint64_t seed);
