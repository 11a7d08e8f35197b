// The float32 functions that are computed in float64 and rounded once: trigonometry, the hyperbolic
// functions other than tanh, and `power`. The spare range and precision make their textbook
// formulas safe.
#pragma once

#include "kernel/builder.h"

// `a`, `b` and the result are float32. `b` is NULL for a function of one operand.
Wire build_in_float64(Builder *builder, ScalarOp op, Wire a, Wire b);
