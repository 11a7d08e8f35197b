// Kernels that were compiled ahead of time, and how a program finds them without a code generator.
//
// A kernel's symbol is a hash of its loop IR. The program plans and generates that IR as it would
// for the JIT, so it only ever runs the very code that it would have compiled. Patterns say which
// numbers of a plan to leave open; one that is stale or mistaken just leads to no symbol.
#pragma once

#include "native/jit/schedule.h"

#define DYNAMIC_NUMBER INT64_MIN

// The plans that one kernel serves.
typedef struct PlanPattern {
    uint64_t structure; // a `plan_structure_key`
    uint64_t count;
    int64_t numbers[]; // DYNAMIC_NUMBER where any will do
} PlanPattern;

static inline size_t pattern_bytes(const PlanPattern *pattern) {
    return sizeof *pattern + pattern->count * sizeof(int64_t);
}

// Plans that are `plan_same_structure` have the same key.
uint64_t plan_structure_key(const Plan *plan);

// The kernel, plain or for a schedule, that serves `plan` and all else that the pattern matches.
Kernel pattern_kernel(const PlanPattern *pattern, const Plan *plan, bool is_staged,
                      const Target *target);

const char *kernel_symbol(const Kernel *kernel);

// It never changes, so threads may share it.
typedef struct Catalogue Catalogue;

// `library` is from dlopen. `patterns` lie one behind the other, the more specialised first, and
// must outlive the catalogue. NULL if they do not end at `bytes`.
const Catalogue *catalogue_new(Target target, void *library, const char *patterns, size_t bytes);

Target catalogue_target(const Catalogue *catalogue);

// NULL if it was not compiled.
KernelEntry catalogue_entry(const Catalogue *catalogue, const Kernel *kernel);

typedef struct Dispatch {
    KernelEntry entry;        // NULL if there is none
    const Schedule *schedule; // NULL if one call of the kernel does all
} Dispatch;

// The most specialised kernel of the Jit's catalogue for its `plan`.
Dispatch catalogue_dispatch(Jit *jit);
