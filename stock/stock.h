// Runs a plan's stages without compiling anything, by calling stock kernels.
#pragma once

#include "kernel/share.h"
#include "stock/kernels.h"

// Those whose vectors are the target's, if this CPU can run them; or else NULL.
const StockKernels *stock_kernels_for(const Target *target);

// One stage of a plan, ready to be called like a staged kernel (kernel/generate.h) with `numbers`.
// As there, the number of parts never changes a result.
typedef struct StockStage {
    KernelEntry entry;
    const int64_t *numbers;
    size_t bytes; // that they take
} StockStage;

// The plan's graph must have had `is_for_stock` set. A product is shared along `axis`. Fails if a
// kernel is lacking.
StockStage stock_stage(const StockKernels *kernels, const Plan *plan, const Stage *stage,
                       ProductAxis axis);
