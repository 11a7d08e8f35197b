// Defunctionalising: functions that are values become data, which a gradient can take apart.
#pragma once

#include "lang/ir.h"

// Takes a module in which every function that is a value is a stub (passes/grad/lift.c). It does
// nothing unless a gradient would meet the call of one, and sets `Module.closure` if it does.
void replace_closures(Module *module);

// The step that shows such data as a function, or the other way round.
Expr *closure_cast(Expr *value, const Type *type);
