// A convolution's sizes, as its shape rule (ops/families/convolve.c) gives them to its lowering and
// its derivative.
#pragma once

#include "ops/sliding.h"

typedef struct Convolution {
    bool is_transposed;
    int64_t batches, groups;
    int64_t inputs, outputs; // channels, of all groups
    // If it is transposed, tap t of element e adds to position e * stride + t * dilation - before.
    Slides slides;
    // The weight's channels are all outputs and a group's inputs; if it is transposed, all inputs
    // and a group's outputs.
    Order data, weight, result;
} Convolution;

// The operands are in their own layouts, and have the result's type.
Node *lower_convolution(const Convolution *convolution, Node *data, Node *weight);

// The same of int8s or uint8s, as int32s, where the first function says so.
bool convolves_words(const Convolution *convolution);
Node *lower_byte_convolution(const Convolution *convolution, Node *data, Node *weight);

// The settings of the use start with a Sliding.
Expr *derive_convolution(Derivation *self, const Convolution *convolution);
