// Which stages are worth several threads, and how their work is cut.
#pragma once

#include "kernel/plan.h"

typedef struct Crew {
    int threads;
    double least_nanoseconds; // of work in one stage, that are worth a thread
} Crew;

// A stage runs as `threads * parts_each` parts. The parts of a product lie along `axis`.
typedef struct Share {
    int threads, parts_each;
    ProductAxis axis;
} Share;

// For a stage that a kernel runs.
Share share_stage(const Plan *plan, const Stage *stage, const Target *target, Crew crew);

// For a product that is cut into `pieces` already.
Share share_pieces(const Plan *plan, const Stage *stage, const Target *target, Crew crew,
                   int64_t pieces);
