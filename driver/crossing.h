// What happens to a value as it crosses between a host and a program.
#pragma once

#include "lang/ir.h"

// The sizes that the arguments of one call have given to named dimensions. It starts as zeros.
typedef struct NamedSizes {
    VECTOR(Dim) known;
    size_t uses;
} NamedSizes;

// Checks a host's value against a checked parameter, and gives it that type's constructors.
Value value_conform(Value value, const Variable *parameter, NamedSizes *sizes);

// With a copy of each tensor whose elements are not on the collected heap. A reference that
// holds such a tensor is changed in place.
Value value_detach(Value value);

// Marks its tensors, so that kernels may keep packed copies of them.
Value value_as_constant(Value value);
