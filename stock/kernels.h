// The stock kernels: small kernels for any sizes, which stockgen/ compiles when Baton is built,
// once for each level of CPU. A plan is run by calling them in turn (stock/stock.h).
#pragma once

#include "kernel/kernel.h"
#include "kernel/plan.h"

// All but the products work on a *block* of `rows` by `length` elements, and are called as
//
//     entry(buffers, strides, rows, length, is_first)
//
// buffers[0] is the result, and the others are the operands. For each, `strides` has the elements
// between two rows, and then those between two neighbours in a row.
enum { BLOCK_BUFFERS = 1 + NODE_OPERAND_LIMIT, ROW_STRIDE = 0, LANE_STRIDE = 1, BLOCK_STRIDES = 2 };

// A *map* is element-wise, and takes its block as one run of elements. An operand whose lane stride
// is 0 is *uniform*: this many bytes of one element, repeated. The result overlaps no operand.
enum { UNIFORM_BYTES = 64 };

// The kernels that only move elements are by the logarithm of the element's size.
enum { SIZE_CLASSES = 4 };
static inline int size_class(DType dtype) { return __builtin_ctzl(dtype_size(dtype)); }

typedef enum CopyKind {
    // The first three write adjacent elements, and read them this far apart.
    COPY_REPEATED,
    COPY_ADJACENT,
    COPY_EVERY_OTHER,
    COPY_BY_ROWS,    // any strides
    COPY_BY_COLUMNS, // likewise, which suits short rows
    COPY_TO_UNIFORM, // one element
    COPY_KINDS
} CopyKind;

// A fold merges a block into its result, which it first sets to the identity if `is_first`. Its
// first operand has a lane stride of 1.
typedef enum FoldKind {
    FOLD_ALONG,  // each row into one element; into the same one if the result's row stride is 0
    FOLD_ACROSS, // all rows into one row
    FOLD_KINDS
} FoldKind;

// The tiles of a product (kernel/tiles.c). These are its numbers, which `kernel/generate.h` follows
// with the stage and the shared axis. Its buffers are the result, the left side, the
// right, and the scalings.
typedef struct TileAccess {
    int64_t offset, strides[3];
} TileAccess;

typedef struct TileNumbers {
    int64_t zero, one, extents[3];
    TileAccess result, left, right, scalings[SCALINGS];
    int64_t depth, depth_block, row_block, run_length;
    Taps taps[NODE_TAP_AXES];
    int64_t stage, shared_axis;
} TileNumbers;

typedef struct TileKernel {
    DType dtype; // a signed type also serves its unsigned twin
    Tiling tiling;
    // It loops over this many of the last `taps`. With fewer than all, the left side's depth must
    // be adjacent in memory, or its taps.
    int tap_axes;
    bool is_short; // it sums at most SHORT_TERMS, and so needs neither blocks nor runs
    KernelEntry entry;
} TileKernel;

enum { SHORT_TERMS = 512 };

// What an online softmax keeps of one row.
typedef struct SoftmaxState {
    float largest, total; // of the scores so far, and of their powers below that
    float decay;          // by which the last block has shrunk the earlier powers
} SoftmaxState;

// A power with such an exponent has a quicker kernel.
#define STOCK_EXPONENTS ((const float[]){2, 3, -1, 0.5f, -0.5f})
enum { STOCK_EXPONENT_COUNT = 5, TILE_KERNEL_LIMIT = 80 };

// What does not exist is NULL.
typedef struct StockKernels {
    int vector_bytes, vector_registers;

    // Maps. float16 has only casts.
    KernelEntry apply[SCALAR_OP_COUNT][DTYPE_COUNT], float32_power[STOCK_EXPONENT_COUNT];
    KernelEntry cast[DTYPE_COUNT][DTYPE_COUNT]; // from, to
    KernelEntry select[SIZE_CLASSES];

    KernelEntry copy[COPY_KINDS][SIZE_CLASSES];

    // As NODE_LOOKUP and NODE_SCATTER. The last operand has the int64 shifts. A lookup of `rows`
    // takes one shift for each, and adjacent elements.
    KernelEntry lookup[SIZE_CLASSES], lookup_rows[SIZE_CLASSES];
    KernelEntry scatter[SCALAR_MINIMUM + 1][DTYPE_COUNT];

    KernelEntry fold[FOLD_KINDS][SCALAR_MINIMUM + 1][DTYPE_COUNT];
    // Sums of the products of two operands; by the second one's lane stride, which is 0 or 1.
    KernelEntry dot[FOLD_KINDS][2][DTYPE_COUNT];

    TileKernel tiles[TILE_KERNEL_LIMIT];

    // `weigh` takes scores, a bias, each row's SoftmaxState and a scale; it is by the bias's lane
    // stride. It turns the scores into powers, in whole vectors. In place of `is_first` it has the
    // last element that the first row sees; each further row sees one more. `blend` takes results,
    // new sums and the states, and adds the sums to the decayed results.
    KernelEntry weigh[2], blend;
    // It takes scores, a few queries as its rows, and `length` keys where they lie. In place of
    // the keys' lane stride it has the number of their features.
    KernelEntry score;
} StockKernels;

// The levels of this architecture, up to a NULL.
extern const StockKernels *const stock_levels[];
