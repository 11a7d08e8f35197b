// A stage of element-wise work and reductions, as a list of calls that is made for each block of
// its elements. What one call hands to the next lies in a *temporary*, which stays in the L1 cache.
#pragma once

#include "stock/stock.h"

enum { TEMPORARY_BYTES = 32 << 10 }; // of all of them; they are on the stack

// An address that follows the blocks through one of the plan's buffers. Its numbers count bytes.
// Without a buffer it is no address, and counts positions.
typedef struct Cursor {
    int64_t buffer, offset, strides[NODE_RANK_LIMIT]; // from a block to the next, by loop
} Cursor;

enum { NO_BUFFER = -1 };

// Two cursors come before those, and stand still.
enum { CURSOR_OF_TEMPORARIES, CURSOR_OF_LITERALS, FIRST_CURSOR };

// A call of a stock kernel. Each buffer lies some bytes past a cursor.
typedef struct BlockCall {
    KernelEntry entry;
    struct {
        int32_t cursor, offset;
    } buffers[BLOCK_BUFFERS];
    int64_t strides[BLOCK_BUFFERS * BLOCK_STRIDES];
} BlockCall;

// How a block's rows, or its length, cut one axis of the stage.
typedef struct BlockSide {
    int64_t size, last_size; // the last block may be smaller
    int loop;                // any loop if it is the only one, and the two sizes are equal
} BlockSide;

// The arrays lie behind it, in one piece of memory.
typedef struct Blocks {
    int loop_count, kept_count; // the loops that reduce come last
    int64_t trips[NODE_RANK_LIMIT];
    BlockSide rows, length;
    int cursor_count, call_count;
    const Cursor *cursors;
    const BlockCall *calls;
    const char *literals; // each is a uniform operand
} Blocks;

// stock/run.c. Its numbers are a Blocks.
KernelStatus run_blocks(void *const *buffers, const int64_t *numbers, int64_t call_number,
                        int64_t part, int64_t parts);

// Kernels in C, with the convention of stock/kernels.h. The first faults unless all bools of its
// operand hold. The others take a cursor without a buffer, and write its positions densely.
KernelStatus require_block(void *const *buffers, const int64_t *strides, int64_t rows,
                           int64_t length, int64_t is_first);
KernelStatus positions_int32(void *const *buffers, const int64_t *strides, int64_t rows,
                             int64_t length, int64_t is_first);
KernelStatus positions_int64(void *const *buffers, const int64_t *strides, int64_t rows,
                             int64_t length, int64_t is_first);

// stock/blocks.c
StockStage stock_loops(const StockKernels *kernels, const Plan *plan, const Stage *stage);
