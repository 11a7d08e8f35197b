// From a fused function and the shapes of its arguments to a plan, by its operators' lowerings.
#pragma once

#include "kernel/plan.h"
#include "ops/operator.h"

// How many tensors one operator of a fused function may take or give.
enum { LOWERING_TENSOR_LIMIT = 32 };

// Whether a fused function may hold this checked EXPR_OPERATOR.
bool operator_has_lowering(const Expr *use);

// An element-wise operator's result on scalars of these types. Operand i is a view of storage i.
Node *lower_on_scalars(const Expr *use, const DType *dtypes, Graph *graph);

// A fused function, prepared for being planned again and again.
typedef struct Lowering Lowering;

Lowering *lowering_new(const Function *function);

// Of `arguments` it reads the element types, the shapes, and their Constancy. Returns the
// nodes of the function's results, which last until `graph` or `lowering` is used again. Fails if
// an operator rejects the shapes, or if they have no lowering.
Node *const *lower_function(Lowering *lowering, const Tensor *const *arguments, Graph *graph,
                            Plan *plan);
