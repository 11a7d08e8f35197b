// Where the seeds of an imported model's random operators come from.
//
// A run counts its draws in a reference, so passes and compiled loops treat a draw as they treat
// any other write. Seed number i of a run is its key plus i.
#pragma once

#include "runtime/value.h"

#include <stdatomic.h>

// What the runs of one model share. All zeros gives each run a key from the system.
typedef struct Generator {
    bool has_seed;
    uint64_t seed;
    _Atomic uint64_t runs; // that have drawn so far
} Generator;

// One run's state, on its stack.
typedef struct Draws {
    Generator *generator;
    bool has_started;
    Value count;
    uint64_t key;
} Draws;

// For the next run on this thread. A run without a generator shares the state of the run around
// it, or else starts from zero.
void draws_use(Generator *generator);

// These two stand around a run. The second takes what the first returned.
Draws *draws_begin(Draws *own);
void draws_end(Draws *outer);

// Of the run in progress: a tuple of the reference and the key.
Value draws_state(void);
