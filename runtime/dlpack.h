// Tensors as DLPack describes them.
#pragma once

#include "runtime/tensor.h"

#include <dlpack/dlpack.h>

DLDataType dlpack_dtype(DType dtype);

// It points to the tensor's own shape and elements.
DLTensor dlpack_describe(const Tensor *tensor);

// Borrows the elements if they are dense, row-major and aligned; otherwise copies them.
// Fails on a description that Baton cannot read.
const Tensor *dlpack_read(const DLTensor *description);
