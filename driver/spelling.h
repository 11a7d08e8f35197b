// Values as expressions that print as text and read back.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

typedef struct Speller {
    Location place;
    Bindings bindings; // of shared parts, which must come before the expressions
    Map made;          // the address in a value that may be shared -> its Variable
} Speller;

// The value must hold no closure.
Expr *spell_value(Speller *speller, Value value);
