// From a plan to the loop IR.
#pragma once

#include "kernel/kernel.h"
#include "kernel/plan.h"

// `is_open` has a flag for each of the plan's numbers. The kernel reads those that are set from its
// argument, and has the others built in; NULL builds all of them in. It serves every plan of the
// same structure that agrees on the built-in numbers.
Kernel generate_kernel(const Plan *plan, const bool *is_open, const Target *target);

// The same for one stage, whose work several calls share. Each writes elements of its own, so they
// may run at once. All must end before the next stage starts.
Kernel generate_shared_stage(const Plan *plan, const bool *is_open, const Target *target,
                             size_t stage);
