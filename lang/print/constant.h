// The printer's leaves: constants and attributes.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

// The constants that are printed as meta[relay.Constant][i], in the order of their indices.
typedef struct ConstantTable {
    Values constants;
    Map indices;     // Tensor -> its index
    bool shows_type; // in a comment, for a reader who gets no metadata section
} ConstantTable;

// Small tensors are literals. Large or empty ones, and NaNs that no literal spells, go in `table`.
void print_constant(Text *out, ConstantTable *table, Value value);

void print_attribute(Text *out, const Attribute *attribute);
