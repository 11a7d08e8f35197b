// The forms that native code is specialised on. It does not look inside what no kernel can handle.
#pragma once

#include "lang/type.h"
#include "runtime/table.h"

Form *form_of(Value value, bool keeps_constants);

// FORM_ANY unless it is a scalar, or tuples of scalars.
Form *form_of_type(const Type *type);
