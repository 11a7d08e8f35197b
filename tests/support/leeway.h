// Whether an outcome is one that the language allows in place of the interpreter's.
//
// There are no fixed tolerances. The interpreter runs again with the liberties that an
// implementation may take, and the outcome must be explained by those runs.
#pragma once

#include "tests/support/programs.h"

// With none of these, values must have the same bits, and faults the same place and message.
enum {
    // Sums may be reordered and some functions approximated. An element may be off by about as
    // much as it moves when the operands and results of just those operators are nudged.
    LEEWAY_ROUNDING = 1,
    // An operator's fault may vanish, if the outcome is the same whatever stands in for its value.
    LEEWAY_UNUSED_FAULTS = 2,
    LEEWAY_PLACE = 4,           // a fault's place is not compared
    LEEWAY_MESSAGE_NUMBERS = 8, // nor the numbers in its message
};

// From best to worst. It is undecided if rounding alone changes the fault, a shape or a
// constructor, or makes an element jump, as it can through a branch on floats; or if nothing can
// stand in for a value.
typedef enum Verdict { VERDICT_SAME, VERDICT_ALLOWED, VERDICT_UNDECIDED, VERDICT_WRONG } Verdict;

typedef struct Reference {
    const Definition *entry;
    const Value *arguments;
    Outcome outcome; // on the interpreter
} Reference;

typedef struct Judgement {
    Verdict verdict;
    const char *difference; // of a wrong one
} Judgement;

Judgement judge(const Reference *reference, Outcome found, unsigned leeway);
