// Linear quantisation: an integer stands for its distance from a zero point, times a scale.
#pragma once

#include "frontend/converters/compose.h"

// `steps` is rounded, moved by the zero point if there is one, and kept within `dtype`.
const Wire *quantised(Conversion *node, const Wire *steps, const char *zero, DType dtype);
