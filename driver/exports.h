// What a saved model holds: the definitions that it offers, and its text.
#pragma once

#include "lang/text/transcript.h"
#include "passes/partition/accelerator.h"

// For each parameter that a definition had before, its weight or NULL.
typedef VECTOR(const Value *) WeightList;

typedef struct Export {
    const Definition *entry; // checked, with its weights bound
    const Value *arguments;  // an example call, or NULL
    WeightList weights;
} Export;

typedef VECTOR(Export) Exports;

typedef struct Contents {
    Exports exports;
    Accelerators accelerators; // for which they are partitioned
    Transcript transcript;     // none for a stripped file
} Contents;
