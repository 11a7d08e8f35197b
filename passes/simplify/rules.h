// Rewrite rules: the algebra that has to name operators, such as `transpose` of `transpose`.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// An atom that is equal to the operator step, and simpler; or NULL. Steps that it needs go to
// `out`. `steps` is as for `step_of`. No rule applies to a step that may fault in a way of its own.
Expr *rewrite_operator(const Map *steps, const Expr *step, Bindings *out);

// The same for an element of the atom `vector`, at an index that is in range.
Expr *element_of(const Map *steps, const Expr *vector, Expr *index, Bindings *out);

// The same for the expansion that an operator's row has, such as the products of an `einsum`.
Expr *expand_operator(const Map *steps, const Expr *step, Bindings *out);

// The atom whose rows the atom `tensor` has in reverse order, or NULL.
Expr *unreversed(const Map *steps, const Expr *tensor);
