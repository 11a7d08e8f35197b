// The interpreter, taking on purpose the liberties that passes and kernels may take.
#pragma once

#include "tests/support/programs.h"

typedef struct Liberties {
    int excused_faults; // this many faults of operators, the first ones, give a value instead
    int stand_in;       // each element of such a value
    int nudge; // 0 for none, or which random rounding errors to make; -k makes the opposite of k
} Liberties;

typedef struct LibertyRun {
    Outcome outcome;
    bool may_excuse_more; // it ended in a fault of an operator without an effect
    bool is_open;         // it met something of which the language allows any outcome
} LibertyRun;

LibertyRun interpret_with_liberties(const Definition *entry, const Value *arguments,
                                    Liberties liberties);
