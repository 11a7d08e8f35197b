// The program that makes the stock kernels (stock/kernels.h) while Baton is built.
#pragma once

#include "kernel/builder.h"
#include "stock/kernels.h"

// The kernels of one level of CPU.
typedef struct Level {
    Target target;
    VECTOR(Kernel) kernels;
    VECTOR(const char *) names;
    Text members; // the initialiser of its StockKernels
} Level;

// `member` designates its place in StockKernels, as ".cast[1][2]" does.
void add_kernel(Level *level, Kernel kernel, const char *member);

void add_block_kernels(Level *level);
void add_tile_kernels(Level *level);
void add_softmax_kernels(Level *level);
