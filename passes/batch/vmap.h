// The loops that `vmap` makes, for the passes `lanes` and `vmap`.
#pragma once

#include "passes/batch/counted.h"

// A tensor of up to this many elements does not fill the vectors that work on it.
enum { SMALL_ROW = 16 };

// Whether the step is a loop that `vmap.row()` marks, and that carries only its counter and lists
// on which each iteration puts a tensor.
bool recognise_map(const Map *steps, Expr *loop, CountedLoop *counted);
