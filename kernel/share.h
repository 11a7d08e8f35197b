// Which stages are worth several threads, and how their work is cut.
#pragma once

#include "kernel/plan.h"

typedef struct Crew {
    int threads;
    double least_nanoseconds; // of work in one stage, that are worth a thread
    double round_nanoseconds; // of work for each thread, after which a run can be stopped
} Crew;

// A stage runs as `rounds * threads * parts_each` parts. The parts of a product lie along `axis`.
// Only a stage that takes seconds has several rounds, between which the run can be stopped.
typedef struct Share {
    int threads, parts_each;
    ProductAxis axis;
    int rounds;
} Share;

// For a stage that a kernel runs.
Share share_stage(const Plan *plan, const Stage *stage, const Target *target, Crew crew);

// For a product that is cut into `pieces` already.
Share share_pieces(const Plan *plan, const Stage *stage, const Target *target, Crew crew,
                   int64_t pieces);
