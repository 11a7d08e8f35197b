// The optimiser's private operators as version 1 had them, in terms of today's.
#pragma once

#include "lang/ir.h"

// Rewrites those operators, and then binds every operator to its row. The trees are as the reader
// made them: an EXPR_OPERATOR has only its name and attributes, and nothing has been verified.
void migrate_operators(Module *module);
