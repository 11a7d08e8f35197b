// The global names that a parsed tree uses.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// Names of functions, behind their `@`, and of types, constructors and operators.
typedef VECTOR(const char *) Mentions;

// Lists each name once.
Mentions mentions_of(Expr *expr);

// The EXPR_GLOBALs of that name in these definitions.
Exprs uses_of_global(Definitions definitions, const char *name);

// Moves to `used` all that its definitions mention, however indirectly, of those in `unused`, which
// are kept by name.
void follow_mentions(Definitions *used, Map *unused);
