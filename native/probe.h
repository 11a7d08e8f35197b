// Guesses at the shapes that a fused function with a `?` may meet.
//
// A generic kernel serves every plan of one structure, but the structure turns on which sizes are
// 1, and on a few thresholds. Probes look for the likely structures, by changing sizes together
// that were equal, and keeping what the operators accept.
#pragma once

#include "lang/ir.h"

// What the caller makes of some arguments, which are stand-ins (native/stand_in.h).
typedef enum Verdict { VERDICT_REJECTED, VERDICT_KNOWN, VERDICT_NEW } Verdict;

typedef Verdict (*Judge)(const Value *arguments, void *context);

// Starts from `arguments`, which are tensors that have the parameters' types. If the judge rejects
// those, it first tries the sizes that the function's types mention.
void probe_shapes(const Function *function, const Value *arguments, Judge judge, void *context);
