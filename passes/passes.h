// The optimiser: passes from checked trees to checked trees, and the list that orders them.
#pragma once

#include "passes/accelerator.h"

typedef struct Pass {
    const char *name;
    const char *help;
    void (*run)(Module *module);
} Pass;

size_t pass_count(void);
const Pass *pass_at(size_t index);
const Pass *pass_find(const char *name);

// Copies `entry` and what it reaches into a new module, whose first definition is the entry.
Module *extract_program(const Definition *entry);

// Runs the passes on such a copy, up to and including `last`; all of them if it is NULL. None runs
// on an entry that `is_optimised`.
Module *optimise(const Definition *entry, const Pass *last);

// The same, with partitions for these outside backends.
Module *optimise_for(Accelerators accelerators, const Definition *entry, const Pass *last);
