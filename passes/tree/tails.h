// The arms of branches, and tail positions: the places where a body gives its result.
#pragma once

#include "lang/ir.h"

// The addresses of the bodies of an `if` or a match; none for any other step.
typedef VECTOR(Expr **) Slots;
Slots arms_of(Expr *step);

// Appends an arm for the constructor, and returns a variable for each field. The caller sets its
// body.
Exprs add_arm(Expr *match, const Constructor *constructor);

// The addresses of the steps that a body may end in, through its blocks and arms. It does not look
// inside a loop, so each EXPR_CONTINUE among them belongs to the loop around `body`.
Slots tails_of(Expr **body);

// The EXPR_CONTINUEs that a body may end in.
Exprs continues_of(Expr *body);

// The address of the one arm of `step` that may continue a loop; NULL if there is not just one.
Expr **working_arm(Expr *step);

// Gives that type to the expression, and to the blocks, arms and steps that it ends in.
void set_result_type(Expr *expr, const Type *type);
