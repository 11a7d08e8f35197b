// SizeSums of named dimensions, such as `4 * n + 1`, and how real shapes give the names their
// values.
//
// In a type, a sum is a TypeParameter that nothing declares, and whose name is its text. So code
// that only passes dimensions on need not know of sums.
#pragma once

#include "lang/type.h"

// What a dimension adds up to. A `?` is unknown, as is whatever is computed from one, or too large.
SizeSum sum_of_name(const TypeParameter *name);
SizeSum sum_of_dim(Dim dim);

// `a + times * b`
SizeSum sum_add(SizeSum a, int64_t times, SizeSum b);

// A number, a name or a sum; `?` if it is unknown or a negative number.
Dim sum_as_dim(SizeSum sum, Location origin);

// The value that the one name in `sum` has if the sum is `total`. Between numbers, it rounds down.
SizeSum sum_solve(SizeSum sum, SizeSum total);

// Both take the `name` of a Dim, which may be NULL.
bool same_dimension(const TypeParameter *a, const TypeParameter *b);
bool dimension_mentions(const TypeParameter *dimension, const TypeParameter *name);

// The sizes that the tensors of one check have given to names. It starts as zeros.
typedef struct NamedSizes {
    VECTOR(Dim) known;
    size_t uses; // how often a name has been met
} NamedSizes;

// The first axis on which `shape`, whose sizes may be symbolic, cannot be shown to fit the tensor
// type `wanted` of the same rank; or -1. A name takes the first size that it meets, alone or as the
// one open name in a sum. A sum with more open names fits any size.
int misfit_axis(NamedSizes *sizes, const Type *wanted, const Size *shape);

// The value of a name or a sum so far, or SIZE_OPAQUE.
Size named_size(const NamedSizes *sizes, const TypeParameter *dimension);
