// Constant weights, copied once into the order in which a kernel reads them.
#pragma once

#include "kernel/node.h"
#include "runtime/tensor.h"

// A strided view of an argument, whose last two axes are columns and depth. It is laid out as
// (..., panels, depth, width), with zeros in the columns that the last panel lacks. So a width of 1
// gives row-major order.
typedef struct PanelLayout {
    int64_t offset, width, rank, shape[NODE_RANK_LIMIT], strides[NODE_RANK_LIMIT];
    int64_t is_in_words; // its bytes are taken four by four along the depth, which zeros fill up
} PanelLayout;

// In place of panels, one bool: whether all the elements of a constant of floats are finite.
#define FINITENESS ((PanelLayout){.width = 0})

typedef struct Packing {
    int argument;
    PanelLayout layout;
} Packing;

typedef VECTOR(Packing) Packings;

// Whether the constant has been packed so.
bool is_packed(const Tensor *constant, const PanelLayout *layout);

// The packed elements. They are kept for as long as `constant` is.
void *packed_weights(const Tensor *constant, const PanelLayout *layout);
