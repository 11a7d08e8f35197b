// The optimiser: passes from checked trees to checked trees, and the list that orders them.
#pragma once

#include "passes/partition/accelerator.h"

typedef struct Pass {
    const char *name;
    const char *help;
    bool (*transform)(Module *module); // see passes/transforms.h
    const char *then[8]; // the passes that run after each round that changed something
    int extra_rounds;    // how often it may run again, as long as it changes something
    // Optional: whether it has anything to do. Such a pass may grow a module beyond the usual.
    bool (*is_needed)(const Module *module);
} Pass;

// Runs its rounds and what follows them, from the normal form to the normal form.
void pass_run(const Pass *pass, Module *module);

// Appends a line for each pass, which also says what runs after it.
void passes_describe(Text *out);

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
