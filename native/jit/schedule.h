// Running a plan stage by stage, because threads share some stages, BLAS or stock kernels take
// them, or they are long enough to be stopped halfway.
#pragma once

#include "native/jit/jit.h"

typedef struct Schedule Schedule;

// NULL if the plan is best run by one call of its plain kernel.
const Schedule *schedule_new(const Jit *jit, const Plan *plan);

// A schedule even for a plan that does not need one.
const Schedule *schedule_of_stages(const Jit *jit, const Plan *plan);

// A schedule whose stages stock kernels run, for a plan that is made for them. Fails if they
// cannot.
const Schedule *schedule_of_stock(const Jit *jit, const Plan *plan);

// The memory that its stock stages take.
size_t schedule_bytes(const Schedule *schedule);

bool schedule_uses_blas(const Schedule *schedule);

// Whether some stage is left to the kernel of `generate_staged_kernel`.
bool schedule_needs_kernel(const Schedule *schedule);

// For a profile: "LLVM, 2 threads", "stock", "BLAS", "BLAS and LLVM".
const char *schedule_runner(const Schedule *schedule);

// A run that was asked to stop also ends with KERNEL_FAULT.
KernelStatus schedule_run(const Schedule *schedule, KernelEntry entry, void *const *buffers,
                          int64_t call_number);
