// The variables that an expression takes from its surroundings.
#pragma once

#include "lang/ir.h"

// Each once, in the order of first use, in time linear in the size of `expr`. A let-bound function
// that calls itself has its own variable among those of its EXPR_FUNCTION.
Variables free_variables(const Expr *expr);
