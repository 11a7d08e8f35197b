// The passes themselves, for the list that orders them. Each takes a module in the normal form of
// passes/tree/normalise.h, and returns false if it has changed nothing. One that the list follows
// with `normalise` and `simplify` may leave nested blocks, copies and dead code behind.
#pragma once

#include "lang/ir.h"

// This one takes any checked module.
bool normalise_module(Module *module);

bool simplify_module(Module *module);
bool make_loops(Module *module);
bool inline_calls(Module *module);
bool specialise_calls(Module *module);
bool trim_carried(Module *module);
bool promote_references(Module *module);
bool lift_functions(Module *module);
bool unroll_short_loops(Module *module);
bool split_lanes(Module *module);
bool vectorise_maps(Module *module);
bool expand_gradients(Module *module);
bool remove_marks(Module *module);
bool compute_ranges(Module *module);
bool batch_trees(Module *module);
bool hoist_invariants(Module *module);
bool batch_products(Module *module);
bool encode_weights(Module *module);
bool grow_in_place(Module *module);
bool forward_writes(Module *module);
bool regroup_extremes(Module *module);
bool sink_writes(Module *module);

// Simplifies, and also folds operators on large constants. It comes after the passes that let such
// operators cancel, so that no weight is copied in vain.
bool fold_weights(Module *module);

// Only these come last, as the others would take their functions apart.
bool partition_module(Module *module);
bool write_in_place(Module *module);
bool fuse_operators(Module *module);
bool mark_reused_results(Module *module);
