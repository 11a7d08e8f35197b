// Recognising a loop that counts up to a bound by ones.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

typedef struct CountedLoop {
    Expr *loop;
    size_t counter; // which of the loop's variables; an int32 or int64 scalar
    Expr *bound;    // an atom from outside the loop, which the counter stays below
    Expr **work;    // the arm that runs while it does; every way through it continues
} CountedLoop;

// `steps` leads from a Variable to the step that it is bound to, for all that the loop can see and
// all that it binds. The body of a counted loop is its comparison and an `if` on that.
bool recognise_counted(const Map *steps, Expr *loop, CountedLoop *counted);

// Whether the counter is always the index of one of the rows of the atom `tensor`.
bool counts_within(const Map *steps, const CountedLoop *counted, const Expr *tensor);
