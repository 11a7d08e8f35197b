// The passes themselves, for the list that orders them. Each takes a module in the normal form of
// passes/normalise.h and leaves it so.
#pragma once

#include "lang/ir.h"

// This one takes any checked module.
void normalise_module(Module *module);

void simplify_module(Module *module);
void make_loops(Module *module);
void inline_calls(Module *module);
void specialise_calls(Module *module);
void trim_carried(Module *module);
void batch_trees(Module *module);
void hoist_invariants(Module *module);
void batch_products(Module *module);

// Simplifies, and also folds operators on large constants. It comes after the passes that let such
// operators cancel, so that no weight is copied in vain.
void fold_weights(Module *module);

// Only these come last, as the others would take their functions apart.
void partition_module(Module *module);
void fuse_operators(Module *module);
void mark_reused_results(Module *module);

// Normalises and simplifies. A pass may thus leave nested blocks, copies and dead code behind it.
void tidy_module(Module *module);
