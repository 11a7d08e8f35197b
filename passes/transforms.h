// The passes themselves, for the list that orders them. Each takes a module in the normal form of
// passes/normalise.h and leaves it so.
#pragma once

#include "lang/ir.h"

void normalise_module(Module *module);
