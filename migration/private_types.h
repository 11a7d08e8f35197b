#pragma once

#include "lang/ir.h"

// The type that a use has up to shapes, or NULL if its operands do not fit.
typedef const Type *(*ResultRule)(const Expr *use);

// NULL unless it is a private operator for which no signature says it all.
ResultRule private_result_rule(const char *name);
