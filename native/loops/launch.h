// Runs the kernel of a blueprint on values.
#pragma once

#include "native/loops/blueprint.h"
#include "native/loops/whole.h"

typedef struct Launch {
    Jit *jit;
    const Blueprint *blueprint;
    KernelEntry entry;
    const Value *free;
    Callbacks *vm;
    // For a kernel that makes values: `blueprint_space` bytes of its own, since the kernels that
    // the runtime runs meanwhile use the Jit's. Else NULL.
    char *space;
} Launch;

int64_t blueprint_space(const Blueprint *blueprint);

bool blueprint_fits(const Blueprint *blueprint, const Value *variables, size_t count,
                    const Value *free);

// Takes as many iterations as the kernel will, updates `variables`, and returns how many that were.
// Its tables are first sized for `expected_iterations`.
int64_t launch_loop(const Launch *launch, Value *variables, int64_t expected_iterations);

// Returns how many calls it took, or 0 if the VM must make the call.
int64_t launch_call(const Launch *launch, const Value *arguments, Value *result);
