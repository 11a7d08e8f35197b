// The definitions that a saved model offers.
#pragma once

#include "lang/ir.h"

// For each parameter that a definition had before, its weight or NULL.
typedef VECTOR(const Value *) WeightList;

typedef struct Export {
    const Definition *entry; // checked, with its weights bound
    const Value *arguments;  // an example call, or NULL
    WeightList weights;      // may be empty if it has none
} Export;

typedef VECTOR(Export) Exports;
