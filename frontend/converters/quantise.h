// Linear quantisation: an integer *code* stands for its distance from a zero point, times a scale.
#pragma once

#include "frontend/converters/compose.h"
#include "runtime/encoding.h"

// `steps` is rounded, moved by the zero point if there is one, and kept within `dtype`.
const Wire *quantised(Conversion *node, const Wire *steps, const char *zero, DType dtype);

// The scales and zero points have one element, or one for each place on `axis`, or with a `block`
// one for that many places.
typedef struct Quantised {
    const Wire *codes, *scales, *zeros; // `zeros` may be NULL
    int axis;                           // -1 for one element
    int64_t block;
} Quantised;

// ---- frontend/converters/encoded.c

// The float32 constant that these stand for, encoded along these lines of the codes. It has the
// codes' shape, or if `is_matrix` one row for each line. NULL unless all are constants, the codes
// are bytes, and each block of a line has one scale.
const Tensor *encoded_constant(const Quantised *weight, Lines lines, int levels, bool is_matrix);

// The same as a wire, for the result of a DequantizeLinear that a product sums along `axis`, or if
// `takes_rest` along all axes from there on. Any other wire is returned as it is.
const Wire *as_encoded(Conversion *node, const Wire *wire, int axis, bool takes_rest);

// ---- frontend/converters/integer.c

// Bytes with their zero point, as an int32 or NULL for 0.
typedef struct Factor {
    const Wire *codes, *zero;
} Factor;

Factor bytes_at(Conversion *node, size_t index, size_t zero_index);

// The same numbers, signed if `other` is not and unsigned if it is. CPUs multiply such pairs best.
Factor unlike(Conversion *node, Factor bytes, const Wire *other);

// The int32 sums of the codes over the axes from `first` up to `end`, which stay as 1s.
const Wire *code_sums(Conversion *node, const Wire *codes, int first, int end);

// If both wires are results of a DequantizeLinear, runs the integer operator `name` on their codes
// and scales its sums. Those of the weight's `axis` go along the result's axis `from_end`.
const Wire *dequantised_product(Conversion *node, const char *name, const Wire *data,
                                const Wire *weight, int axis, int from_end);
