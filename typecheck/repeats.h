// Finds what a file merely repeats of the prelude, as TVM's dumps do.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// Whether `type` spells the constructors of `original`, and mentions none of the names in `own`,
// which have a new meaning.
bool is_declared_alike(const DataType *type, const DataType *original, const Map *own);

// Leaves out each type that is declared just as the prelude declares it. If one of them is a tensor
// array's type the file is a dump, and a function with a prelude name and type is left out too.
Module *without_prelude_repeats(const Module *parsed);
