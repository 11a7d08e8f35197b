// A-normal form, which every pass takes and gives.
//
// An atom is a variable, a constant or a global. A body (of a function, a loop or an arm) is one
// step, or one flat block whose values and result are steps. A step is an atom or any other
// expression but a block; its operands are atoms, except that:
// - the arms of an `if` are bodies;
// - the callee of a fused call is its EXPR_FUNCTION;
// - in a function's tail position, a check stands directly around the call that it checks.
// The operand of an operator that takes a tuple is a variable bound to an EXPR_TUPLE.
#pragma once

#include "base/map.h"
#include "ops/make.h"

static inline bool is_atom(const Expr *expr) {
    return expr->kind == EXPR_VARIABLE || expr->kind == EXPR_CONSTANT || expr->kind == EXPR_GLOBAL;
}

// The step that a body ends in.
static inline Expr *body_result(Expr *body) {
    return body->kind == EXPR_BLOCK ? body->block.result : body;
}

void normalise_function(Expr *literal);

// None unless the body is a block.
Bindings body_bindings(const Expr *body);

// What a map that is keyed by Variable has for the atom; NULL for a constant or a global.
static inline void *entry_for(const Map *map, const Expr *atom) {
    return atom->kind == EXPR_VARIABLE ? map_get_address(map, atom->variable) : NULL;
}

// These add to the `steps` for `step_of`: some bindings, or all that are within the expression.
void note_bindings(Map *steps, Bindings bindings);
void note_steps(Map *steps, const Expr *expr);

// A new map with the latter.
const Map *steps_within(const Expr *expr);

// The step that an atom is bound to, as far as `steps` knows, which is keyed by Variable; or NULL.
static inline const Expr *step_of(const Map *steps, const Expr *atom) {
    return entry_for(steps, atom);
}
