// The precision of types: `Tensor[(3, 4)]` is more precise than `Tensor[(?, 4)]`.
//
// Types share parts, so that one may be far larger than the program. These functions look at a
// bounded number of parts, and give the safe answer for the rest.
#pragma once

#include "lang/type.h"

// Gives out symbols for one run of `simplify`. Since the last run, passes have copied and moved
// code, so that one of its symbols may now stand for several numbers. Those are all replaced.
typedef struct Symbols {
    int64_t stale; // how many there were before this run
    int64_t count;
} Symbols;

// `type`, with a new symbol for each size of its tensors and tuples that has no current one.
const Type *type_with_symbols(const Type *type, Symbols *symbols);

// `declared`, with the sizes of its tensors and tuples filled in from `found`, which is another
// type of the same value. A symbolic size in `found` replaces one in `declared`.
const Type *type_narrow(const Type *declared, const Type *found);

// `declared`, with the sizes filled in on which `a` and `b` agree.
const Type *type_narrow_to_both(const Type *declared, const Type *a, const Type *b);

// Whether every value of type `from` passes a check for `to`. Its symbols must be current.
bool type_satisfies(const Type *from, const Type *to);

// Whether a type that `type_narrow` gave knows a size that `other` does not.
bool type_knows_more(const Type *type, const Type *other);
