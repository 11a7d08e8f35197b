// Finding a step that has been evaluated before.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// A body that is being gone through. What it binds is out of reach once it is closed.
typedef struct Scope {
    bool is_closed;
    bool may_repeat; // it is in a loop, or in a function that could become one
} Scope;

// Returns a variable of an open scope that is bound to a step equal to `step`. If there is none, it
// notes in `seen` that `variable` of `scope` is, and returns that. `steps` is as for `step_of`.
Variable *find_common(Map *seen, const Map *steps, const Scope *scope, const Expr *step,
                      Variable *variable);
