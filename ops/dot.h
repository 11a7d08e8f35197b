// Sums of products, which matrix products and convolutions are made of.
#pragma once

#include "ops/elements.h"

// The type of the result of two operands, whose element types may differ only if it is stated.
DType product_dtype(const Call *call, OptionalDType stated);

// Whether a lowering's two operands are bytes, and its result int32.
bool multiplies_bytes(const Call *call);

// For `can_lower`.
bool gives_numbers(const Expr *use);

// Evenly spaced elements, such as a row or a column of a matrix.
typedef struct Line {
    const Tensor *tensor;
    int64_t start, step;
} Line;

// Converts the elements to `dtype`, and gives an element of its accumulator's type.
Element dot_wide(Line a, Line b, int64_t depth, DType dtype);
