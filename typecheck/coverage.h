// Which values the arms of a checked match cover.
#pragma once

#include "base/error.h"
#include "lang/ir.h"

typedef struct Coverage {
    const char *missing; // a pattern for values that no arm matches, or NULL
    bool *is_reachable;  // for each arm
    Error *undecided;    // or NULL
} Coverage;

// Patterns can make the work exponential. At a limit on it every arm counts as reachable, and the
// match is `undecided` unless it is a `match?` or has an arm that takes everything.
Coverage match_coverage(const Expr *match);
