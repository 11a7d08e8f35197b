// Compiles the patterns of a match to a decision tree.
#pragma once

#include "vm/assembler.h"
#include "vm/locals.h"

// Emits code that takes `subject` apart and jumps to the label of the first arm that fits, and
// binds the variables of all the patterns. Returns a label for each arm, for the caller to place;
// the label of an arm that nothing reaches is not used. The code is linear in the size of the
// patterns.
Label *emit_decisions(Assembler *assembler, Locals *locals, const Expr *match, Operand subject);
