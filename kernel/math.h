// Every scalar operation in terms of the loop IR's primitives, on scalars or vectors.
#pragma once

#include "kernel/builder.h"

// How far the float32 results of these may lie from the exact ones, in units in the last place.
#define EXP_ULP_BOUND 1.5
#define TANH_ULP_BOUND 3.0
#define SIGMOID_ULP_BOUND 4.0
#define LOG_ULP_BOUND 1.5
#define ERF_ULP_BOUND 1.5
#define LOG1P_ULP_BOUND 1.5
#define EXPM1_ULP_BOUND 2.5
#define SCALED_LOG_ULP_BOUND 1.5 // log2 and log10
#define ERFC_ULP_BOUND 6.0
#define SOFTPLUS_ULP_BOUND 3.0
#define WIDE_ULP_BOUND 0.75 // trigonometry and powers, which are computed in float64

// What `scalar_apply` gives. A zero divisor in an active lane is a fault.
// `b` is NULL for an operation on one operand.
Wire build_operation(Builder *builder, ScalarOp op, Wire a, Wire b);

// A reduction's identity element: 0 for a sum, -inf for a maximum.
Wire build_identity(Builder *builder, ScalarOp op, DType dtype);

// Joins the halves of `value` by `op` until at most `lanes` are left.
Wire build_fold_lanes(Builder *builder, ScalarOp op, Wire value, int lanes);
