// What passes and the back end may ask about one checked use of an operator. Every answer comes
// from the operator's row and its decoded settings, so those who ask name no operator.
#pragma once

#include "ops/operator.h"

// These three take any expression, or NULL.
static inline bool has_trait(const Expr *expr, Trait trait) {
    return expr && expr->kind == EXPR_OPERATOR && expr->op.row->traits & trait;
}
static inline ScalarOp scalar_op_of(const Expr *expr) {
    return expr && expr->kind == EXPR_OPERATOR ? expr->op.row->scalar : SCALAR_NONE;
}
// For the operators on lists and other values, and for the table of rewrite rules.
bool is_operator(const Expr *expr, const char *name);

// Whether the use is `take(%x, %i, axis=k)`, `%x[:, %i]` or the like, and if so how it picks.
bool picks_along_axis(const Expr *expr, Pick *pick);

// The same, where one scalar picks from the first axis.
bool picks_row(const Expr *expr, Pick *pick);

// Whether subscripts describe the use. Its first operand's rank and the others' shapes must be
// known.
bool operator_subscripts(const Expr *use, Subscripts *subscripts);

// The setting `axis`, of an operator that has one.
OptionalInteger operator_axis(const Expr *use);

// The type that the shape rule gives for the operands; NULL if the rule rejects them, or if they
// are not tensors or a tuple of tensors.
const Type *operator_result_type(const Expr *use);

// The contents of its result (ops/contents.h), or NULL. `atoms` are its operands, or the fields of
// its tuple.
const Tensor *operator_contents(const Expr *use, Exprs atoms);

// Whether the sizes of its results are evidently not known before the elements of an operand are.
bool operator_sizes_need_elements(const Expr *use);

Faults operator_faults(const Expr *use);

// Whether the shape rule, if there is one, accepts whatever the operands' `?` turn out to be, given
// that equal symbolic sizes are equal.
bool operator_accepts_any_sizes(const Expr *use);

// The elements that it reads plus the terms that it computes; infinity if a size is not known.
double operator_cost(const Expr *use);
