// Activity analysis: which values need a cotangent.
//
// A value is *varied* if it depends on a parameter of the gradient, and *active* if the result also
// depends on it. Both are known for each *leaf* of a value: each part of its nested tuples that is
// no tuple. A value that only steers, such as the error in a loop's exit test, is not active. That
// saves work, and keeps a zero from being multiplied by an infinite derivative.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// Some of the leaves of a value; NULL is none. A cotangent is such a tree with an atom at each
// leaf, and zeros for the leaves that it lacks.
typedef struct Leaves {
    Expr *atom;
    VECTOR(const struct Leaves *) fields; // of a tuple
} Leaves;

static inline const Leaves *leaves_field(const Leaves *tuple, size_t index) {
    return tuple ? tuple->fields.items[index] : NULL;
}

// `tuple`, or NULL if all its fields are.
const Leaves *leaves_or_none(const Leaves *tuple);

// Of a tuple with that many fields, only one of which has any.
const Leaves *leaves_in_field(size_t count, size_t index, const Leaves *field);

// Those of `a` that `b` has too. And those of either, which is `a` itself if `b` adds none.
const Leaves *leaves_within(const Leaves *a, const Leaves *b);
const Leaves *leaves_union(const Leaves *a, const Leaves *b);

// Functions count, since they may have captured some.
bool holds_floats(const Type *type);
const Leaves *float_leaves(const Type *type);

typedef struct Activity {
    Map varied, active; // from a Variable to its Leaves
    Map storing_none;   // the definitions that are known to put no floats in a reference
    bool has_changed;
} Activity;

const Leaves *varied_leaves(const Activity *self, const Expr *atom);
const Leaves *active_leaves(const Activity *self, const Variable *variable);

// For a body in normal form, given what is varied outside it and which leaves of its result count.
// Fails if a varied value may go into a reference.
void find_activity(Activity *self, Expr *body, const Leaves *useful);
