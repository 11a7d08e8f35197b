// Recognising a loop that counts by ones to a bound, and the indices that follow its counter.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

typedef struct CountedLoop {
    const Map *steps; // from a Variable to its step, for all that the loop sees and all it binds
    Expr *loop;
    size_t counter;    // which of the loop's variables; an int32 or int64 scalar
    int direction;     // what each iteration adds to it: 1 or -1
    Expr *bound;       // an atom from outside the loop
    bool is_inclusive; // whether there is an iteration at the bound itself
    bool is_met;       // whether the counter is known to reach the bound without wrapping
    bool may_leave;    // before the counter does
    Expr **work;       // the arm that runs until then
} CountedLoop;

// The body of a counted loop ends in an `if` on its comparison, or on that and other conditions.
bool recognise_counted(const Map *steps, Expr *loop, CountedLoop *counted);

// Whether the atom is one of the loop's variables, whose number is then stored.
bool find_loop_variable(const Expr *loop, const Expr *atom, size_t *index);

// The constant that each iteration adds to that variable; 0 unless it is an int32 or int64 scalar.
int64_t step_per_iteration(const Map *steps, Expr *loop, size_t index);

// An integer as `per_iteration * counter + offset`.
typedef struct Linear {
    int64_t per_iteration;
    Size offset;
} Linear;

// Whether, on every iteration, the atom `index` names one of the rows of the atom `tensor`, and the
// one next to the last iteration's. If so, `*linear` is the index.
bool walks_rows(const CountedLoop *counted, Expr *index, const Expr *tensor, Linear *linear);
