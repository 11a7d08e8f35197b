// Values as patterns see them: a list is a Cons or a Nil like any other data value.
#pragma once

#include "lang/ir.h"

// The index of the constructor that made a list or data value.
size_t constructor_index_of(Value subject);

// A field of a tuple, a data value, or a list that is not empty.
Value field_of(Value subject, size_t field);

// What a `match?` does when no arm fits.
_Noreturn void fail_no_match(Value subject);
