// The types of a checked module, looked up from the parsed one, so that it can be printed with
// them. The two trees share nothing but their places in the text.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// All zeros knows no types.
typedef struct Inferred {
    Map types, functions; // by their addresses in the text
    Map visible;          // the type parameters that the current definition has declared so far
} Inferred;

Inferred inferred_from(const Module *checked);

// The inferred type, or else the written one, which may be NULL.
const Type *inferred_variable(const Inferred *inferred, const Variable *parsed);

// The function with its inferred type parameters and result. Call it before looking inside.
Function inferred_function(Inferred *inferred, const Expr *parsed);
