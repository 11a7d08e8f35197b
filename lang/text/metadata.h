// The `#[metadata]` section that ends a file: TVM's JSON object graph, of which Baton needs only
// the tensors behind `meta[relay.Constant][i]`.
#pragma once

#include "lang/ir.h"

typedef struct ConstantUse {
    Expr *expr; // an EXPR_CONSTANT that waits for its value
    size_t index;
} ConstantUse;

typedef VECTOR(ConstantUse) ConstantUses;

// Gives each use its value and type. `heading` is the `#[metadata]` token, or NOWHERE without one.
void metadata_read(Location heading, ConstantUses uses);

// Writes a section, heading and all, in which `constants.items[i]` has the index i.
void metadata_write(Text *out, Values constants);
