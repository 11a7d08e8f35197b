// Finds what a file merely repeats of the prelude, as TVM's dumps do.
#pragma once

#include "lang/ir.h"

// Leaves out each type that is declared just as the prelude declares it. If one of them is a tensor
// array's type the file is a dump, and a function with a prelude name and type is left out too.
Module *without_prelude_repeats(const Module *parsed);
