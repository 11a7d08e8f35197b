// Moves steps of a block into a fused function, which is called in their place.
#pragma once

#include "passes/tree/normalise.h"

// While a pass gathers steps, an operator's tuple of operands may stand directly in it.
bool step_holds_tuple(const Expr *step);

// The operands of a step, or the fields of the tuple that it holds.
Exprs step_atoms(const Expr *step);

// Appends the binding, behind one for the tuple that its step holds.
void append_step(Bindings *bindings, Binding binding);

typedef struct Group Group;

// `backend` is NULL, or the name that makes the function a partition.
Group *group_new(const char *backend);

// The step is an operator, or a field of a member. An exported variable keeps its value outside.
void group_add(Group *group, Binding binding, bool is_exported);

// Appends the call and the bindings of the exported variables; nothing if there are no members.
void group_append_call(Group *group, Bindings *output);
