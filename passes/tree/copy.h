// Copying checked trees, with substitution.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// What a copy changes. All zeros changes nothing, except that what is bound gets new variables.
typedef struct Copier {
    Map atoms;    // from a Variable or a Definition to the atom that takes its place
    Map generics; // from a TypeParameter to its type
    // The call that is being inlined. If the user wrote it, it replaces locations in the prelude
    // (outside nested functions), and the user's own locations record it for call traces.
    Location blame;
    Map contexts; // the contexts that have been made for that
    Map types;    // the types that have been rewritten, since they share parts
} Copier;

Expr *copy_expr(Copier *copier, const Expr *expr);
const Type *copy_type(Copier *copier, const Type *type);

// A new variable like `variable`, which takes its place from here on.
Variable *copy_variable(Copier *copier, const Variable *variable);
Pattern *copy_pattern(Copier *copier, const Pattern *pattern);

// Whether the call says what its callee's generics stand for. That of a generic literal does not.
bool is_instantiated(const Expr *call);

// Makes the copier replace the generics of `function` as the call `call` of it does.
// Named dimensions stay. The next `simplify` finds their sizes from the arguments.
void copier_instantiate(Copier *copier, const Function *function, const Expr *call);

// A vector of its own with the same operands.
static inline Exprs operands_copy(const Expr *expr) {
    size_t count = expr->operands.count;
    return (Exprs){duplicate(expr->operands.items, count * sizeof expr), count, count};
}

// The Variable or Definition that an expression names, or NULL.
const void *referent(const Expr *expr);

// A copy of `atom` that takes the place of the atom `use`.
Expr *atom_at(const Expr *atom, const Expr *use);
