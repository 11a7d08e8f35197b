// The tables that stockgen/ writes, by their bytes in a vector. make/stock.mk has the same list.
#include "stock/kernels.h"

#if defined(__x86_64__)
extern const StockKernels stock_16, stock_32, stock_64;
const StockKernels *const stock_levels[] = {&stock_16, &stock_32, &stock_64, NULL};
#else
extern const StockKernels stock_16;
const StockKernels *const stock_levels[] = {&stock_16, NULL};
#endif
