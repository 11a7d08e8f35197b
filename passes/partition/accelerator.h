// An outside backend (runtime/baton_backend.h) as Baton holds it: checked, with its patterns read.
// The word keeps it apart from the code generator's Backend. It never changes.
#pragma once

#include "ops/operator.h"
#include "runtime/baton_backend.h"

typedef enum StencilKind { STENCIL_ANY, STENCIL_CONSTANT, STENCIL_OPERATOR } StencilKind;

// A pattern of operators: `_`, `const`, or `add|subtract?(a, b)`.
typedef struct Stencil {
    StencilKind kind;
    VECTOR(const Operator *) rows;     // any one of them
    bool is_optional;                  // its first operand may stand in its place
    VECTOR(struct Stencil *) operands; // none for any
} Stencil;

typedef struct Offer {
    const char *composite; // NULL for the offer of single operators
    const Stencil *stencil;
} Offer;

typedef struct Accelerator {
    baton_backend backend;
    VECTOR(Offer) offers; // in the order in which they are tried
} Accelerator;

// Earlier ones choose first. All zeros is none.
typedef struct Accelerators {
    const Accelerator *const *items;
    size_t count;
} Accelerators;

// A new list that also has this backend. Fails if that is faulty, or its name is another's.
Accelerators accelerators_with(Accelerators accelerators, const baton_backend *backend);

// The same for the plug-in in a file, which stays loaded for as long as the process lives.
Accelerators accelerators_with_file(Accelerators accelerators, const char *path);

// NULL if none has that name, or if it is NULL.
const Accelerator *accelerator_find(Accelerators accelerators, const char *name);
