// Steps on encoded weights, and how a product's row spells itself for them.
#pragma once

#include "ops/make.h"
#include "runtime/encoding.h"

// The float32 data (..., depth) times the weight's lines, giving (..., count).
Expr *make_encoded_dense(Maker maker, Expr *data, const Encoded *weight);

// The lines at the int32 indices, which are in range.
Expr *make_encoded_rows(Maker maker, Expr *indices, const Encoded *weight);

// A row's `as_dense` makes the steps of a use, but leaves the product itself to `multiply`. It
// returns NULL if the use is no plain product with the weight, or if `multiply` does.
typedef struct AsDense {
    Maker maker;
    const Expr *use;
    size_t side;          // of the weight among the operands
    const Tensor *weight; // its shape alone
    // `data` is as for `make_encoded_dense`, but of any float type, which the result then has. With
    // NULL it only learns the weight's lines.
    Expr *(*multiply)(struct AsDense *self, Expr *data, Lines lines);
} AsDense;

// The windows that a convolution with such a weight reads from the data, by batch, position, and
// then channel and taps as one axis. Both are in the standard order.
Expr *make_windows(Maker maker, const Expr *convolution, const Tensor *weight);
