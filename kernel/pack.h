// Constant weights, copied once into the order in which a matrix product reads them.
#pragma once

#include "runtime/tensor.h"

// A (batches, columns, depth) view of an argument, to be laid out as (batches, panels, depth,
// width), with zeros in the columns that the last panel lacks.
typedef struct PanelLayout {
    int64_t offset, batches, columns, depth, batch_stride, column_stride, depth_stride, width;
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

// The packed elements, aligned. They are kept for as long as `constant` is.
void *packed_weights(const Tensor *constant, const PanelLayout *layout);
