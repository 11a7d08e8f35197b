// What the files of the vectoriser share: vectorise.c has values and operators, vectorise_control.c
// branches and loops, and vectorise_diverging.c the loops that end at different times.
#pragma once

#include "passes/batch/vectorise.h"

bool is_uniform(const Batched *value);

// An atom for the value as it is if `is_stacked` is false, which needs it to be uniform.
Expr *batched_atom(Vectoriser *self, const Batched *value, bool is_stacked);

// Returns false if one of the body's bindings cannot be vectorised.
bool vectorise_bindings(Vectoriser *self, const Expr *body);

// For an `if`, a match or a loop.
const Batched *vectorise_control(Vectoriser *self, const Expr *old);
const Batched *vectorise_diverging(Vectoriser *self, const Expr *old);
