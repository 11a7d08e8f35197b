// Checking gradients against finite differences, in float64.
#pragma once

#include "base/text.h"
#include "runtime/value.h"

// A function in Relay text, and a point at which to differentiate it.
typedef struct Differentiable {
    const char *declarations; // that it may mention
    const char *parameters;   // "%a: float64, %b: int32"
    const char *names;        // "%a, %b"
    const char *body;
    Values arguments;
} Differentiable;

// The program whose @main it is.
const char *differentiable_text(Differentiable function);

// Takes `vjp` with a random cotangent, and compares it with the function's slope in a random
// direction: on the interpreter, the VM and, if asked, native code. Every pass's tree is verified.
// Returns false if the function faults, or is not finite and smooth there; fails if they differ.
bool check_gradient(uint64_t *state, Differentiable function, bool is_native);

// Its `vjp`, as a function of the same parameters and the cotangent. The function must not fault.
Differentiable gradient_of(uint64_t *state, Differentiable function);

// A random program of branches, loops, lists, closures and writes. It takes two vectors of 3 and a
// count from 0 to 3, and gives such a vector.
Differentiable random_differentiable(uint64_t *state);

// Two programs that apply such a function, or its gradient, to the rows of two matrices and a
// vector of counts. By the seed, some of its arguments differ between rows, and the others are
// captured.
typedef struct RandomMap {
    const char *with_vmap, *with_list;
} RandomMap;

RandomMap random_map(uint64_t seed, uint64_t *state);

// How many of these functions, and of these maps, `make test` runs.
enum { TRANSFORM_SEEDS = 208 };
