// Which values the arms of a checked match cover.
#pragma once

#include "lang/ir.h"

typedef struct Coverage {
    const char *missing; // a pattern for values that no arm matches, or NULL
    bool *is_reachable;  // for each arm
} Coverage;

// Fails at a limit on the work, which patterns can make exponential.
Coverage match_coverage(const Expr *match);
