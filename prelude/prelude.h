// The definitions that every program may use, as Relay text.
//
// The .relay files beside this one are runs of entries with blank lines between them. An entry is a
// comment and one definition or type, and is parsed only when a program mentions it. The entries
// for tensor arrays are patterns, which are filled in for the element type and shape that a name
// spells.
//
// A function that leaves a parameter's type open is checked afresh for each call. There an
// attribute may be written as "%name", for the integer or vector that the call gives that
// parameter, and an `if` on a parameter that is given True or False is just one of its arms.
#pragma once

#include "base/source.h"
#include "base/text.h"

typedef enum PreludeKind { PRELUDE_FUNCTION, PRELUDE_TYPE, PRELUDE_CONSTRUCTOR } PreludeKind;

// The entry that defines `name`, or NULL.
const Source *prelude_find(PreludeKind kind, const char *name);

typedef VECTOR(const char *) Names;

// The names of the entries of one kind, with the patterns filled in for `variant`, such as
// "float32" or "float32_2_4". NULL leaves the patterns out.
Names prelude_names(PreludeKind kind, const char *variant);

// The end of `name` that spells a variant, or NULL.
const char *prelude_variant_of(const char *name);
