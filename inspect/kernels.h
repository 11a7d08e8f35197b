// What people are told about a kernel: the operators in it, and the lines that they came from.
#pragma once

#include "lang/ir.h"

typedef struct KernelSummary {
    VECTOR(const char *) operators; // in their order, but those on scalars alone come last
    const char *file;               // NULL if the user wrote none of it
    VECTOR(size_t) lines;           // of that file, ascending
} KernelSummary;

// `place` stands in if `code` has no operator that the user wrote. `code` may be NULL.
KernelSummary summarise_kernel(const Expr *code, Location place);

// "nn.dense, add x2, tanh". Past `width` characters, the rest are only counted.
const char *summary_operators(const KernelSummary *summary, size_t width);

// "lstm.relay:4-7,9"
const char *summary_lines(const KernelSummary *summary);
