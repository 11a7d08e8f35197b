// Decides where each graph node (`%3 = ...;`) is evaluated, and builds the blocks.
//
//     %0 = exp(%x);                               let %1 = tanh(%x);
//     if (%c) { %1 = tanh(%x); %0 + %1 }    =>    if (%c) { let %0 = exp(%x); %0 + %1 }
//     else { %1 }                                 else { %1 }
//
// A node goes to the lowest scope that covers its uses. It does not sink into a function, where it
// would be evaluated more than once; one that calls a function or touches a reference does not sink
// past another such effect; and one that nothing uses stays where it is written. A node
// that must rise runs just before the statement that it was written in.
//
// The parser reports what it reads, in order, and calls `placement_finish` after each definition.
#pragma once

#include "lang/ir.h"

typedef enum ScopeKind {
    SCOPE_FUNCTION, // a body
    SCOPE_ARM,      // of an `if` or a `match`
    SCOPE_GROUP,    // in brackets
    SCOPE_NODE,     // the value of a graph node, which moves with the node
} ScopeKind;

typedef struct Scope Scope;

// All zeros is the state before a definition.
typedef struct Placement {
    Scope *current;
    VECTOR(struct Event) events;
    VECTOR(struct Statement) statements;
} Placement;

// Counts up as the text is read.
size_t placement_time(const Placement *placement);

// `entry` is the time at which evaluation gets there: now, or for an arm the end of its condition.
Scope *placement_open(Placement *placement, ScopeKind kind, size_t entry);

// Returns the scope's expression, which `placement_finish` completes in place.
Expr *placement_close(Placement *placement, Expr *result);

// Adds a binding to the current scope. `node` is the closed scope of a graph node's value, or NULL
// for a binding that stays where it is.
void placement_bind(Placement *placement, Binding binding, Scope *node);
void placement_use(Placement *placement, Scope *node);
void placement_effect(Placement *placement);

void placement_finish(Placement *placement);
