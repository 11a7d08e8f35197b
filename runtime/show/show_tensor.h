// Tensors as numpy's array2string prints them, with ", " between the elements.
#pragma once

#include "runtime/tensor.h"

// What has more than ABRIDGE_ABOVE items shows only EDGE_ITEMS at each end.
enum { LINE_WIDTH = 75, ABRIDGE_ABOVE = 1000, EDGE_ITEMS = 3 };

// Prints a tensor of rank 1 or more, from the start of a line that has `width` columns. Returns how
// many elements it showed.
int64_t show_tensor(Text *out, const Tensor *tensor, size_t width);
