// From a plan to the loop IR.
#pragma once

#include "kernel/kernel.h"
#include "kernel/plan.h"

// `is_open` has a flag for each of the plan's numbers. The kernel reads those that are set from its
// argument, and has the others built in; NULL builds all of them in. It serves every plan of the
// same structure that agrees on the built-in numbers.
Kernel generate_kernel(const Plan *plan, const bool *is_open, const Target *target);

// The same, but a call runs one part of one stage. The parts of a stage write elements of their
// own, so they may run at once; all must end before the next stage starts. It leaves out BLAS's
// stages.
Kernel generate_staged_kernel(const Plan *plan, const bool *is_open, const Target *target);

// The numbers that make such a kernel run this stage. If that is a product, it is cut along `axis`.
const int64_t *staged_numbers(const Plan *plan, size_t stage, ProductAxis axis);
