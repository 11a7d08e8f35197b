// Exporters compute shapes as small integer tensors. This follows such a tensor where only some of
// its elements are known, and the others are sizes of tensors or anything at all.
#pragma once

#include "frontend/converter.h"
#include "ops/operator.h"

// Sets `sizes` of the operator's result, or `constant` if all its elements turn out to be known.
void follow_sizes(const Operator *row, const void *settings, Wires operands, Wire *result);

// The shape that a vector of sizes spells, in which what is not known is negative. NULL if nothing
// is known, or if an element is a negative number.
const int64_t *spelt_shape(const Wire *sizes);

// Whether `dyn.reshape` of the two can be a `reshape`; if so, this gives its `newshape`.
bool static_newshape(const Wire *data, const Wire *sizes, bool allows_zero, Ints *newshape);

// The sizes that such a `dyn.reshape` is known to give are set in `shape`.
void refine_reshaped(const Wire *data, const Wire *sizes, bool allows_zero, int64_t *shape);
