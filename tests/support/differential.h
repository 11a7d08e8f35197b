// Runs one random program in every way that Baton can, and compares the outcomes.
#pragma once

#include "passes/passes.h"
#include "tests/support/leeway.h"
#include "tests/support/random_program.h"

typedef enum Route {
    ROUTE_PRINTED,
    ROUTE_PASSES,
    ROUTE_VM,
    ROUTE_STOCK,
    ROUTE_NATIVE,
    ROUTE_THREADS,
    ROUTE_BVM,
    ROUTE_BVM_NATIVE,
    ROUTE_BVM_TEXT,
    ROUTE_SO,
    ROUTE_COUNT
} Route;

// It holds no pointers, so processes can share it.
typedef struct Tally {
    size_t programs, calls, faults;
    size_t verdicts[ROUTE_COUNT][VERDICT_WRONG + 1]; // of calls
    size_t kernel_calls, native_iterations;
} Tally;

// NULL if all agree; else the route and the difference. `substitute` is NULL, or takes the place
// of the pass that has its name.
const char *compare_routes(const RandomProgram *program, const Pass *substitute, Tally *tally);

void tally_print(Text *out, const Tally *tally);
