// What evaluating an expression may do besides giving a value.
#pragma once

#include "ops/operator.h"

// Whether the step, which may be NULL, gives its first operand with some elements changed, as
// `%a with [%i] = %x` does.
static inline bool is_write(const Expr *step) {
    return step && step->kind == EXPR_OPERATOR && step->op.row->update;
}

// Whether it must run even if nothing uses its value: it writes a reference, may not end, has an
// operator with an effect, or asserts something with a check or a `match?`.
bool must_run(const Expr *expr);

// Whether a step without bodies gives the same value, or the same fault, whenever its operands are
// the same, and does nothing else.
bool is_repeatable(const Expr *step);

// False only for a step that evidently ends without a fault, short of running out of memory.
bool may_fault(const Expr *step);
