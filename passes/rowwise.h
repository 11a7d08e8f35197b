// Doing an operator to many rows at once.
#pragma once

#include "lang/ir.h"

// Given a step on single rows, makes the one that gives all its results, stacked along a new first
// axis. `stacked` has, for each operand, the atom with its stacked values, or NULL for an operand
// that is the same for every row. Returns NULL if there is no such step, or if it might fault.
Expr *step_on_all_rows(const Expr *step, Expr *const *stacked);
