// How a function mentions itself.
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
