// An outside backend (runtime/baton_backend.h), validated and with its patterns parsed. It is
// immutable. It is called an Accelerator because Backend is the code generator's interface.
#pragma once

#include "ops/operator.h"
#include "runtime/baton_backend.h"

typedef enum OpPatternKind {
    OP_PATTERN_ANY,
    OP_PATTERN_CONSTANT,
    OP_PATTERN_OPERATOR
} OpPatternKind;

// A pattern of operators: `_`, `const`, or `add|subtract?(a, b)`.
typedef struct OpPattern {
    OpPatternKind kind;
    VECTOR(const Operator *) rows;       // any one of them
    bool is_optional;                    // its first operand may stand in its place
    VECTOR(struct OpPattern *) operands; // none for any
} OpPattern;

typedef struct Offer {
    const char *composite; // NULL for the offer of single operators
    const OpPattern *pattern;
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
