// Computing ahead, for a block of a loop's iterations at once, the products that do not depend on
// the state that the loop carries.
#pragma once

#include "passes/batch/counted.h"

// A block runs `samples`, binds `most`, runs `block`, and then does `iterations` iterations. The
// counts are int32 scalars.
typedef struct Lookahead {
    // Given:
    const Map *steps;           // as for `step_of`
    Expr *loop;                 // whose body is changed to read what the block has computed
    const CountedLoop *counted; // NULL unless its bound holds on all of the block's iterations
    Expr **entry;               // an arm or the body, which the first iteration is known to reach
    Exprs starts;               // the values of the loop's variables on that iteration
    Expr *position;             // of an iteration in its block
    Expr *most;                 // at least 1, and at most `capacity`

    // Made:
    Bindings samples, block;
    Expr *capacity;   // how many iterations fit the memory of a block
    Expr *iterations; // `most` itself, unless the block may end sooner; at least 1
} Lookahead;

// Returns whether there is such a product. If not, the body is left half rewritten: discard it.
bool look_ahead(Lookahead *ahead);

// Appends a step that must run and that uses the atom, so that no fault behind it vanishes.
void keep_value(Bindings *out, Expr *atom);
