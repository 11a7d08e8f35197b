// The steps that choose one row of a tensor with a scalar.
#pragma once

#include "lang/ir.h"

// What becomes of an index that is out of range.
typedef enum RowChoice {
    NO_ROW, // the step is something else
    ROW_CLIPPED,
    ROW_WRAPPED,
    ROW_INDEXED, // a negative one counts from the end; others are a fault
    ROW_EXACT,
} RowChoice;

RowChoice row_choice(const Expr *step);
