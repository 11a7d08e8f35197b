// The layouts that native code is specialised on. It does not look inside what no kernel can
// handle.
#pragma once

#include "lang/type.h"
#include "runtime/table.h"

// How much of a value a layout tells, besides its constructors and shapes.
typedef enum Detail {
    DETAIL_SHAPES,
    DETAIL_CONSTANTS, // also which tensors are constants
    DETAIL_LISTS,     // and the items of short lists
} Detail;

ValueLayout *layout_of_value(Value value, Detail detail);

// LAYOUT_ANY unless it is a scalar, or tuples of scalars.
ValueLayout *layout_of_type(const Type *type);

// That which all values of the type have in a table, or NULL if it leaves a shape open.
ValueLayout *layout_of_items(const Type *type);

// The layout with variants for its data, which also admit the other constructors of `type` as far
// as their shapes are known. `type` may be NULL.
ValueLayout *layout_widened(ValueLayout *layout, const Type *type);
