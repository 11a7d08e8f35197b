// The reference evaluator. What it computes is what a program means.
#pragma once

#include "lang/ir.h"
#include "runtime/limits.h"

// Calls a definition of a checked module, before or after any pass. A fault fails at the user's
// line: one inside the prelude, at the last call that the user wrote.
Value interpret(const Definition *entry, const Value *arguments, Stop *stop);
