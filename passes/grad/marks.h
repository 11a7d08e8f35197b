// Finding the operators that steer `grad` and `vmap`: those with a `Mark` (ops/operator.h).
#pragma once

#include "base/map.h"
#include "ops/traits.h"

static inline Mark mark_of(const Expr *expr) {
    return expr->kind == EXPR_OPERATOR ? expr->op.row->mark : MARK_NONE;
}

// The operand of a marked operator that is a function; else NULL.
Expr **marked_function(Expr *expr);

// An expression that passes the test, within `expr` or the globals that it reaches; or NULL.
const Expr *find_reached(const Expr *expr, bool (*test)(const Expr *expr));

// The same, but it skips the definitions in the set `seen`, and adds those that it searches.
const Expr *find_newly_reached(const Expr *expr, bool (*test)(const Expr *expr), Map *seen);

bool is_gradient(const Expr *expr);

bool module_has_gradients(const Module *module);
bool module_has_maps(const Module *module);
bool module_has_marks(const Module *module); // other than those of maps

// Whether it has an operator that cannot run until the pass `unmark` has.
bool module_needs_unmarking(const Module *module);
