// Operators as a graph of tensors, and which of them the outside backends take.
#pragma once

#include "base/map.h"
#include "passes/partition/accelerator.h"

// A tensor of known rank.
typedef struct Port {
    const Type *type;
    const char *name;       // of its variable, or NULL
    const Tensor *constant; // or NULL
    struct Work *maker;     // or NULL
    size_t uses;
} Port;

typedef VECTOR(Port *) Ports;

// One use of an operator. Tuples of operands and of results are taken apart.
typedef struct Work {
    const Expr *step;
    Ports inputs, outputs;
    const void *block; // a composite lies within one
    // Whether it must keep its place among the steps that may fault, and how many come before it.
    bool is_ordered;
    size_t ordered_before;
    const struct Claim *claim; // or NULL
} Work;

typedef VECTOR(Work *) Works;

// What a backend takes as one node. Only the last work's results are used outside it.
typedef struct Claim {
    const Accelerator *accelerator;
    const char *composite; // NULL for a single operator
    Works works;           // copies, whose inputs are in the order of the pattern
} Claim;

typedef VECTOR(const Claim *) Claims;

// The ports that each variable and constant stands for. All zeros knows none.
typedef struct Wiring {
    Map ports;
} Wiring;

// None unless the atom is a tensor of known rank, or a tuple of those.
Ports wiring_ports(Wiring *wiring, const Expr *atom);
void wiring_bind(Wiring *wiring, const Variable *variable, Ports ports);

// The ports of an EXPR_TUPLE of atoms.
Ports wiring_tuple(Wiring *wiring, const Expr *tuple);

// Counts the uses of its inputs. NULL if the step is no operator that a backend could be given.
Work *wiring_work(Wiring *wiring, const Expr *step);

// Gives each work that a backend takes its claim. The works are in an order in which they can run,
// and all such orders give the same claims.
void claim_works(Works works, Accelerators accelerators);
