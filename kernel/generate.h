// From a plan to the loop IR.
#pragma once

#include "kernel/kernel.h"
#include "kernel/plan.h"

// `is_dynamic` has a flag for each of the plan's numbers (its extents, strides and offsets). A
// dynamic number is a run-time argument, and the others are constants; NULL makes all constants.
// The kernel serves every plan of the same structure that agrees on the constants.
Kernel generate_kernel(const Plan *plan, const bool *is_dynamic, const Target *target);

// The same with all numbers built in, for a compiled loop. A plan of little work has no loops at
// all, so that its tensors can live in registers.
Kernel generate_inline_kernel(const Plan *plan, const Target *target);

// A kernel for threads: each call runs one part of one stage. Parts write disjoint elements, so
// they may run at once; all must end before the next stage starts. Foreign stages are left out.
Kernel generate_staged_kernel(const Plan *plan, const bool *is_dynamic, const Target *target);

// The numbers that make such a kernel run this stage. If that is a product, it is cut along `axis`.
const int64_t *staged_numbers(const Plan *plan, size_t stage, ProductAxis axis);
