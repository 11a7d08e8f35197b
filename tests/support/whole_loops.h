// Running loops natively against the interpreter, and counting how much of them was native.
#pragma once

#include "tests/support/programs.h"

typedef struct LoopTally {
    int64_t native_iterations;
    size_t kernels;
    const char *obstacle;
    bool faults;
} LoopTally;

// Runs the program natively, and requires what the interpreter makes of the same optimised tree.
LoopTally compare_loops(const char *text, const Value *arguments);

// The loop `%go(%i, parameters)` starts at `%go(0, first)`, runs `body` while %i is below %n, and
// then gives `result`. It has a matrix %rows of %n rows and 3 columns.
typedef struct LoopText {
    const char *parameters, *first, *body, *result;
    const char *before;     // bindings in front of it, or NULL
    bool boxes_at_any_cost; // even where the VM would be faster
} LoopText;

LoopTally run_loop(int32_t iterations, LoopText loop);

enum { ITERATIONS = 150 }; // enough to outgrow the first few tables

// Fails unless all of ITERATIONS but for a few are native.
void require_native_loop(LoopText loop);

#define require_native(...) require_native_loop((LoopText){__VA_ARGS__, .before = NULL})
