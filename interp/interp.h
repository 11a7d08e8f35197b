// The reference evaluator. What it computes is what a program means.
#pragma once

#include "lang/ir.h"
#include "runtime/limits.h"

// Calls a definition of a checked module, before or after any pass. A fault fails at the user's
// line: one inside the prelude, at the last call that the user wrote.
Value interpret(const Definition *entry, const Value *arguments, Stop *stop);

// Sees a run as it happens. It is the first field of whatever state it needs. Each function may be
// NULL, and may fail, which is then a fault of the program.
typedef struct Observer {
    // A tail call takes the place of the newest call, which has no `leave` of its own.
    void (*enter)(struct Observer *self, const Function *function, const Value *arguments,
                  bool is_tail);
    void (*leave)(struct Observer *self, Value result);
    // Takes the place of `operator_apply` for an EXPR_OPERATOR. `blame` is the user's place for it.
    Value (*apply)(struct Observer *self, const Expr *call, Location blame, const Value *operands);
} Observer;

Value interpret_observed(const Definition *entry, const Value *arguments, Stop *stop,
                         Observer *observer);
