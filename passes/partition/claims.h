// Operators as a graph of tensors, and which of them the outside backends take.
#pragma once

#include "base/map.h"
#include "passes/partition/accelerator.h"

// An edge of that graph: a tensor of known rank.
typedef struct Port {
    const Type *type;
    const char *name;       // of its variable, or NULL
    const Tensor *constant; // or NULL
    struct Op *maker;       // or NULL
    size_t uses;
} Port;

typedef VECTOR(Port *) Ports;

// A node of that graph: one use of an operator. Tuples of operands and results are flattened.
typedef struct Op {
    const Expr *step;
    Ports inputs, outputs;
    const void *block; // a composite lies within one
    // Whether it must keep its place among the steps that may fault, and how many come before it.
    bool is_ordered;
    size_t ordered_before;
    const struct Claim *claim; // or NULL
} Op;

typedef VECTOR(Op *) Ops;

// What a backend takes as one node. Only the last op's results are used outside it.
typedef struct Claim {
    const Accelerator *accelerator;
    const char *composite; // NULL for a single operator
    Ops ops;               // copies, whose inputs are in the order of the pattern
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
Op *wiring_op(Wiring *wiring, const Expr *step);

// Sets the claim of each op that a backend takes. The ops are in any topological order.
void claim_ops(Ops ops, Accelerators accelerators);
