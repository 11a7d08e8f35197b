// Doing an operator to many rows at once.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// An operand's values for all rows, stacked along a new first axis; or the one value of them all.
typedef struct RowOperand {
    Expr *atom;
    bool is_stacked;
} RowOperand;

typedef VECTOR(RowOperand) RowOperands;

// The operands of an operator step, or the fields of the tuple that it takes. `steps` is as for
// `step_of`.
Exprs tensor_operands(const Map *steps, const Expr *step);

// The type of the stacked values of a tensor, or of each tensor in a tuple; NULL if there is none.
const Type *type_of_rows(const Type *row);

// Whether the step is `take(%x, %i, axis=*axis)` or `%x[:, %i]` and the like, which pick along one
// axis by their second operand.
bool picks_along(const Expr *step, int *axis);

// Given an operator step on single rows and its `tensor_operands` for all rows, makes the step that
// gives all its results, stacked. Steps that lead up to that one go to `out`. Returns NULL if the
// operator has no such form. The new step faults if the old one would on some row.
Expr *step_on_all_rows(const Expr *step, RowOperands operands, Bindings *out);
