// Taking a product of joined tensors apart, so that each part can be multiplied at its own time.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// If `step` is `nn.dense(concatenate(parts), weight)`, joined along the features, with known shapes
// and no fault, the atoms `parts`; else none. `steps` leads from a Variable to its step.
Exprs joined_parts(const Map *steps, const Expr *step);

// The same value, as a sum of one product for each part. Appends the slices of the weight to
// `slices` and the products to `out`, and returns the last addition.
Expr *separate_product(const Expr *step, Exprs parts, Bindings *slices, Bindings *out);
