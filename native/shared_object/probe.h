// Guesses at the shapes that a fused function with a `?` may meet.
//
// A generic kernel serves every plan of one structure, but the structure turns on which sizes are
// 1, and on a few thresholds. Probes look for the likely structures. They give numbers to the
// symbols in the parameters' types, from which the sizes follow, and keep what the operators
// accept.
#pragma once

#include "lang/ir.h"

typedef enum Verdict { VERDICT_REJECTED, VERDICT_KNOWN, VERDICT_NEW } Verdict;

// What the caller makes of some stand-ins (native/jit/stand_in.h). Unless they are wanted, it only
// says whether it would reject them.
typedef Verdict (*Judge)(const Value *arguments, bool are_wanted, void *context);

// Starts from `arguments`, which are tensors that have the parameters' types. Unless their sizes
// are real, it first looks for some that the judge accepts. Returns whether it probed at all.
bool probe_shapes(const Function *function, const Value *arguments, bool are_real, Judge judge,
                  void *context);
