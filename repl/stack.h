// A list of tensors as one tensor, where that is possible.
#pragma once

#include "runtime/list.h"

// The items along a new first axis. NULL if there are none, or if they are not all tensors of one
// shape and element type.
const Tensor *stack_if_alike(const List *list);
