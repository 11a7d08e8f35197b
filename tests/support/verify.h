// Checking what the passes promise about the trees that they make.
#pragma once

#include "lang/ir.h"

// Fails unless the module is in the normal form of passes/tree/normalise.h, each expression has one
// parent, each variable is bound once and used in its scope, each global is in the module, each
// EXPR_CONTINUE is in the tail of a loop, and the types are present and consistent.
void verify_module(const Module *module);
