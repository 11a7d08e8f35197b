// What the compiler knows of each variable: how often it is used, and where its value is.
#pragma once

#include "base/map.h"
#include "vm/bytecode.h"

typedef struct Local {
    size_t use_count;
    Operand operand;
    // The result of a fused call is a tuple that nobody has built: its fields are in registers.
    bool is_spread;
    Operands fields;
} Local;

// All zeros knows no variable.
typedef struct Locals {
    Map by_variable;
} Locals;

Local *local_of(Locals *locals, const Variable *variable) __attribute__((returns_nonnull));
void bind_local(Locals *locals, const Variable *variable, Operand operand);

// Adds the uses in `expr`, with those in the functions inside it.
void count_uses(Locals *locals, Expr *expr);
