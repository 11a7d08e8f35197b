// Splits a product of concatenated tensors, so that the parts can be batched separately.
//
//     nn.dense(concatenate((%x, %h), axis=1), %w)          // %x has 3 features
//  =>
//     nn.dense(%x, %w[:, :3]) + nn.dense(%h, %w[:, 3:])
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// If the step is a product whose operand `side` is concatenated along the summed axis, with known
// shapes and no fault, the atoms that are concatenated; else none. `steps` is as for `step_of`.
Exprs joined_parts(const Map *steps, const Expr *step, size_t side);

// The same value, as a sum of one product for each part, with `weight` as the other operand.
// Appends the slices of the weight to `slices` and the rest to `out`, and returns the sum's atom.
Expr *separate_product(const Expr *step, size_t side, Exprs parts, Expr *weight, Bindings *slices,
                       Bindings *out);
