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

// What a loop's tables are sized for. Each entry updates it.
typedef struct Forecast {
    int64_t iterations;
    int64_t rows_each; // above 0 once an inner loop has filled a table in one iteration
} Forecast;

// Takes as many iterations as the kernel will, updates `variables`, and returns how many that were.
int64_t launch_loop(const Launch *launch, Value *variables, Forecast *forecast);

// Returns how many calls it took, or 0 if the VM must make the call.
int64_t launch_call(const Launch *launch, const Value *arguments, Value *result);
