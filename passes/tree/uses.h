// Use counts, sizes of trees, searches, and dead-code elimination.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// Adds the mentions in `expr` of each Variable and Definition to `uses`.
void tally_uses(Map *uses, const Expr *expr);
size_t use_count(const Map *uses, const void *referent);

// The number of nodes.
size_t expr_size(const Expr *expr);
size_t module_size(const Module *module);

// Whether some node passes the test.
bool expr_has(const Expr *expr, bool (*test)(const Expr *node));
bool module_has(const Module *module, bool (*test)(const Expr *node));

// Removes the bindings that nothing uses and that need not run (passes/tree/effects.h), and the
// definitions that the first does not reach.
void remove_unused(Module *module);
