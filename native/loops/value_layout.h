// The layouts that native code is specialised on. It does not look inside what no kernel can
// handle.
#pragma once

#include "lang/type.h"
#include "runtime/table.h"

ValueLayout *layout_of_value(Value value, bool keeps_constants);

// LAYOUT_ANY unless it is a scalar, or tuples of scalars.
ValueLayout *layout_of_type(const Type *type);
