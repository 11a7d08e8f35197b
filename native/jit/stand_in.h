// Values that have the shapes of a type but no elements, to plan for code that has not run.
#pragma once

#include "lang/type.h"

// Each symbol or plain `?` becomes `size`. A list has one item, and other data its last
// constructor. What no kernel looks into, such as a function or a tensor of unknown rank, becomes a
// closure without code.
Value stand_in(const Type *type, int64_t size, bool is_constant);

// Stand-ins for some tensors and scalars.
const Value *stand_ins_for(const Value *values, size_t count, bool keeps_constants);
