// Random calls of one operator: attributes, and the types and shapes of operands that go with them.
#pragma once

#include "ops/operator.h"

typedef struct Operand {
    Tensor header; // it has data if the call needs just those elements
    int64_t bound; // of indices, which must lie below it; else 0
    bool repeats_first;
} Operand;

typedef struct RandomCall {
    const Operator *row;
    VECTOR(Operand) operands;
    const char *attributes; // as Relay text
    Inference inference;    // a size that depends on the data is negative
} RandomCall;

// A call that the operator's shape rule accepts. If it can, its first operand has the element type
// and the shape of `wanted`. Fails if no attempt is accepted: then the operator needs a recipe.
RandomCall random_call(uint64_t *state, const Operator *row, const Tensor *wanted, bool is_large);

// An element type and a shape, of up to a thousand elements or of tens of thousands.
Tensor random_header(uint64_t *state, bool is_large);

// The shape as an attribute: "[2, 3]".
const char *sizes_text(const Tensor *header);
