// Which stages are worth running in parallel, and how their work is split between threads.
#pragma once

#include "kernel/plan.h"

typedef struct Threading {
    int threads;
    double least_nanoseconds; // the least work in a stage that pays for a thread
    double round_nanoseconds; // a thread's estimated work between checks for an interrupt
} Threading;

// A stage runs as `rounds * threads * parts_each` parts. The parts of a product lie along `axis`.
// Only a stage that takes seconds has several rounds, between which the run can be stopped.
typedef struct Share {
    int threads, parts_each;
    ProductAxis axis;
    int rounds;
} Share;

// About how many nanoseconds a compiled stage takes on one core.
double stage_time(const Plan *plan, const Stage *stage, const Target *target);

// For a stage that a kernel runs.
Share share_stage(const Plan *plan, const Stage *stage, const Target *target, Threading threading);

// For a product that is cut into `pieces` already.
Share share_pieces(const Plan *plan, const Stage *stage, const Target *target, Threading threading,
                   int64_t pieces);
