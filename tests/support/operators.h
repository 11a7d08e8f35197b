// Calls of operators spelt in a few words, for tests of their rules and kernels.
//
// Operands are separated by spaces. One is an optional element type (float32 by default) and a
// shape: `(2,3)`, `int32()`, `(?,n)` with an unknown and a named size, or `*` for an unknown rank.
// `=3` and `=[2,-1]` are int64 constants. Attributes are Relay text: `axis=1, keepdims=True`.
#pragma once

#include "ops/operator.h"

typedef struct OperatorCall {
    const Operator *row;
    const void *settings;
    VECTOR(const Tensor *) operands;
} OperatorCall;

OperatorCall operator_call(const char *name, const char *operands, const char *attributes);

Inference call_infer(const OperatorCall *call);

// The results in the same notation.
const char *inference_text(const Inference *inference);

// Gives each operand that has no elements yet the elements 0, 1, 2, ...; integers stay below 2, so
// that they serve as indices.
void call_fill(OperatorCall *call);
Value call_apply(const OperatorCall *call);
