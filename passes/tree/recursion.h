// Finds a function's recursive calls.
#pragma once

#include "lang/ir.h"

typedef struct Recursion {
    Exprs calls;     // of itself
    bool is_regular; // it mentions itself only to call itself, and at its own types
} Recursion;

// `self` is the Variable or Definition that names the function.
Recursion recursion_of(const Function *function, const void *self);

// Whether each of the calls passes that parameter on in its own place.
bool passes_on(const Function *function, Exprs calls, size_t parameter);

// Calls `convert` on each definition and each function that a variable names, the inner ones first.
// Returns whether any of those calls returned true.
bool convert_named_functions(Module *module, bool (*convert)(Function *function, const void *self));
