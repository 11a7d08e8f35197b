// Where the `?`s in a definition's types came from.
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "lang/ir.h"

// The places in a checked module whose operator, call or pattern gives a `?` of its own making.
Map unknown_makers(const Module *checked);

// For each place that brought a `?` into the types of a checked definition's parameters, bindings
// or result: one indented line with the place and the cause, and one with the types that have it.
void list_unknowns(Text *out, const Definition *definition, const Map *makers);

// The same for the type of one value, which has that name.
void list_unknowns_of(Text *out, const Type *type, const char *name, const Map *makers);
