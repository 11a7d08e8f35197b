// The stages that run on the tiles of products.
#pragma once

#include "stock/stock.h"

// The quickest kernel for that many rows, among those that can do what `need` says. Fails if there
// is none.
const TileKernel *best_tiles(const StockKernels *kernels, const TileKernel *need, int64_t rows);

StockStage stock_product(const StockKernels *kernels, const Plan *plan, const Stage *stage,
                         ProductAxis axis);
StockStage stock_attention(const StockKernels *kernels, const Plan *plan, const Stage *stage);
