// What decides whether the values of a type can be kept, saved or passed in from outside.
#pragma once

#include "lang/type.h"

// Whether the type, a part of it, or a field of one of its data types satisfies `is_wanted`.
bool type_holds(const Type *type, bool (*is_wanted)(const Type *part));
bool type_holds_functions(const Type *type);
bool type_holds_references(const Type *type);

// The type with a hole for each type parameter and `?` for each named dimension.
const Type *without_parameters(const Type *type);
