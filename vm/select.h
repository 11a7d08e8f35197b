// Chooses the instruction for an operator: one of those on unboxed scalars where the types allow.
#pragma once

#include "vm/assembler.h"

// `call` is an EXPR_OPERATOR, whose operands have been computed into `arguments`.
void emit_operator(Assembler *assembler, const Expr *call, Operands arguments, Operand result);

// Whether `expr` is a comparison that one instruction can both make and branch on.
bool can_branch_on(const Expr *expr);
void emit_jump_unless(Assembler *assembler, const Expr *comparison, Operands arguments,
                      Label label);
