// Types without their shapes, as the verifier compares them.
#pragma once

#include "base/map.h"
#include "lang/type.h"

// What has been worked out so far. All zeros is the start.
typedef struct Structures {
    Map of_types;  // from a Type to its structure
    Map of_values; // from a constant's address to the structures that it was found to have
} Structures;

// Every tensor in it has an unknown rank. Each generic function in it has parameters of its own, so
// no substitution captures one.
const Type *structure_of(Structures *self, const Type *type);

// The rest take structures.

// Whether a value of the one may be used as the other: they are equal, or `to` is an instance.
bool structure_flows(const Type *from, const Type *to);

// Whether a function may be called with `arguments`, and then gives `result`.
bool structure_accepts(const Type *function, Types arguments, const Type *result);

// Whether the two agree wherever `outline` has no type parameter.
bool structure_covers(const Type *outline, const Type *type);

// Whether it has a free type parameter that is among `parameters`, or one that is not.
bool structure_mentions(const Type *type, TypeParameters parameters, bool is_among);

const Type *structure_of_field(Structures *self, const Type *data, const Constructor *constructor,
                               size_t field);

bool value_has_structure(Structures *self, Value value, const Type *type);
