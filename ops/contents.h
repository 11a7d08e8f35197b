// Programs compute shapes as small integer tensors: `shape_of`, then picks, arithmetic and joins.
// The *contents* of such a tensor are its elements as far as they are known before the run: an
// int64 tensor of Sizes, with SIZE_OPAQUE for the rest. The optimiser and the ONNX importer follow
// contents from step to step, and give them to the shape rules of operators such as `dyn.reshape`.
//
// Arithmetic in int32 wraps, so there an element is its Size modulo 2^32.
#pragma once

#include "ops/operator.h"

// The contents of an operator's one result, or NULL. `inference` has the operands and theirs.
const Tensor *infer_contents(const Operator *row, const void *settings, const Inference *inference,
                             const Tensor *result);

// The tensor that they spell if they are all plain integers; else NULL.
const Tensor *contents_as_constant(const Tensor *contents, DType dtype);

static inline Size contents_at(const Tensor *contents, int64_t index) {
    return ((const Size *)contents->data)[index];
}

// The Size, if an element of this type holds it without wrapping; else SIZE_OPAQUE.
Size size_if_exact(Size size, DType dtype);
