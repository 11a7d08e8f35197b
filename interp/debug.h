// Runs the unoptimised program on the interpreter, tracing calls or checking for NaNs.
#pragma once

#include "interp/interp.h"

typedef struct Debugging {
    // Fails at the first operator that makes a NaN from operands without one.
    bool checks_nan;
    // Optional: gets a line, with its ending, for each call and return of the user's functions.
    void (*show_line)(const char *line);
} Debugging;

Value interpret_debugging(const Definition *entry, const Value *arguments, Stop *stop,
                          Debugging debugging);
