// A bool in a file or in a host's memory may be any byte, but kernels count on 0 and 1.
#pragma once

#include "runtime/tensor.h"

static inline void normalise_bools(Tensor *tensor) {
    uint8_t *bytes = tensor->data;
    for (int64_t i = 0; tensor->dtype == DTYPE_BOOL && i < tensor->count; i++)
        bytes[i] = bytes[i] != 0;
}
