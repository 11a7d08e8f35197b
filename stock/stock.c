#include "stock/stock.h"

#include "stock/blocks.h"
#include "stock/tiles.h"

const StockKernels *stock_kernels_for(const Target *target) {
    if (!host_has_vectors(target))
        return NULL;
    for (const StockKernels *const *level = stock_levels; *level; level++)
        if ((*level)->vector_bytes == target->vector_bytes &&
            (*level)->vector_registers == target->vector_registers)
            return *level;
    return NULL;
}

StockStage stock_stage(const StockKernels *kernels, const Plan *plan, const Stage *stage,
                       ProductAxis axis) {
    if (stage->attends)
        return stock_attention(kernels, plan, stage);
    return stage_is_product(plan, stage) ? stock_product(kernels, plan, stage, axis)
                                         : stock_loops(kernels, plan, stage);
}
