// The definitions that a saved model offers.
#pragma once

#include "lang/ir.h"

typedef struct Export {
    const Definition *entry; // checked, with its weights bound
    const Value *arguments;  // an example call, or NULL
} Export;

typedef VECTOR(Export) Exports;
