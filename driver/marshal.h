// Values as they pass between a program and its caller: arguments and weights are checked against
// their parameters, and results are copied out of memory that the caller has lent.
#pragma once

#include "base/error.h"
#include "lang/dimension.h"
#include "lang/ir.h"

static inline const char *parameter_name(const Variable *parameter) {
    return parameter->name ? parameter->name : "";
}

// The error for a call that leaves the parameter out.
Error *missing_argument(const Variable *parameter);

// Checks a host's value against a checked parameter, and gives it that type's constructors.
Value value_conform(Value value, const Variable *parameter, NamedSizes *sizes);

// With a copy of each tensor that is borrowed. A reference that
// holds such a tensor is changed in place.
Value value_detach(Value value);

// Marks its tensors, so that kernels may keep packed copies of them.
Value value_as_constant(Value value);
