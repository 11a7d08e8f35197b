// Chooses the tiles for a product.
#include "base/arithmetic.h"
#include "base/error.h"
#include "stock/tiles.h"

typedef struct StockProduct {
    KernelEntry tiles; // NULL if nothing reads the result
    int32_t buffers[3 + SCALINGS];
    TileNumbers numbers;
} StockProduct;

static KernelStatus run_product(void *const *buffers, const int64_t *numbers, int64_t call_number,
                                int64_t part, int64_t parts) {
    const StockProduct *product = (const StockProduct *)numbers;
    if (!product->tiles)
        return KERNEL_DONE;
    void *own[COUNT_OF(product->buffers)];
    for (size_t i = 0; i < COUNT_OF(own); i++)
        own[i] = buffers[product->buffers[i]];
    return product->tiles(own, (const int64_t *)&product->numbers, call_number, part, parts);
}

static TileAccess tile_access(const int64_t *numbers, const Access *access) {
    const Slot *strides = access->strides;
    return (TileAccess){numbers[access->offset],
                        {numbers[strides[0]], numbers[strides[1]], numbers[strides[2]]}};
}

// Fills in `to`, and returns the form of kernel that is just enough for the stage.
static TileKernel measure_product(TileNumbers *to, const Plan *plan, const Stage *stage) {
    const int64_t *numbers = plan->numbers.items;
    const Step *step = &plan->steps.items[stage->first_step];
    *to = (TileNumbers){.one = 1,
                        .result = tile_access(numbers, &step->access),
                        .left = tile_access(numbers, &stage->left),
                        .right = tile_access(numbers, &stage->right),
                        .depth = numbers[stage->depth],
                        .depth_block = numbers[stage->depth_block],
                        .row_block = numbers[stage->row_block],
                        .run_length = numbers[stage->run_length]};
    for (int axis = 0; axis < 3; axis++)
        to->extents[axis] = numbers[stage->extents[axis]];
    for (int i = 0; i < SCALINGS; i++)
        to->scalings[i] = tile_access(numbers, &stage->scalings[i]);
    TileKernel need = {step->dtype, stage->tiling,
                       .is_short =
                           !stage->tiling.is_blocked && plan_terms(plan, stage) <= SHORT_TERMS};
    for (int axis = NODE_TAP_AXES; axis-- > 0;) {
        to->taps[axis] = (Taps){.count = 1};
        if (!stage->taps[axis].count)
            continue;
        int place = NODE_TAP_AXES - ++need.tap_axes;
        to->taps[place] =
            (Taps){numbers[stage->taps[axis].count], numbers[stage->taps[axis].left_stride],
                   numbers[stage->taps[axis].right_stride]};
        if (stage->tiling.run_axis == 1 + axis)
            need.tiling.run_axis = 1 + place;
    }
    if ((need.tap_axes ? to->taps[NODE_TAP_AXES - 1].left_stride : to->left.strides[2]) != 1)
        need.tap_axes = NODE_TAP_AXES;
    return need;
}

// About how long the kernel would take for each term of a column, or 0 if it cannot do the work.
static int64_t tile_cost(const TileKernel *kernel, const TileKernel *need, int64_t rows) {
    Tiling own = kernel->tiling, wanted = need->tiling;
    bool is_real = dtype_is_float(need->dtype);
    if (own.codes != wanted.codes ||
        (own.dot != wanted.dot && own.dot != (wanted.dot & ~DOT_NARROW)))
        return 0;
    if (dtype_size(kernel->dtype) != dtype_size(need->dtype) ||
        dtype_is_float(kernel->dtype) != is_real || own.panel_vectors < wanted.panel_vectors ||
        (own.is_padded && (!wanted.is_padded || own.panel_vectors != wanted.panel_vectors)) ||
        (kernel->is_short ? !need->is_short : is_real && own.run_axis != wanted.run_axis) ||
        (kernel->tap_axes != need->tap_axes && kernel->tap_axes != NODE_TAP_AXES))
        return 0;
    int64_t steps = divide_up(rows, own.rows) * (own.rows + 2) * own.panel_vectors;
    return steps * (8 + !own.is_padded + !kernel->is_short +
                    8 * (kernel->tap_axes != need->tap_axes) + 4 * (own.dot != wanted.dot));
}

const TileKernel *best_tiles(const StockKernels *kernels, const TileKernel *need, int64_t rows) {
    const TileKernel *best = NULL;
    int64_t least = INT64_MAX;
    for (const TileKernel *kernel = kernels->tiles; kernel->entry; kernel++) {
        int64_t cost = tile_cost(kernel, need, rows);
        if (cost && cost < least) {
            best = kernel;
            least = cost;
        }
    }
    if (!best)
        fail(NOWHERE, "there is no stock kernel for this product");
    return best;
}

StockStage stock_product(const StockKernels *kernels, const Plan *plan, const Stage *stage,
                         ProductAxis axis) {
    const Step *step = &plan->steps.items[stage->first_step];
    StockProduct *product = allocate_data(sizeof *product);
    *product =
        (StockProduct){.buffers = {step->access.buffer, stage->left.buffer, stage->right.buffer}};
    for (int i = 0; i < SCALINGS; i++)
        product->buffers[3 + i] = stage->scalings[i].buffer;
    TileNumbers *numbers = &product->numbers;
    TileKernel need = measure_product(numbers, plan, stage);
    numbers->shared_axis = axis;
    const TileKernel *best = best_tiles(kernels, &need, numbers->extents[AXIS_ROW]);
    if (best->tiling.rows == 1) {
        numbers->depth_block = scaling_count(best->tiling) ? numbers->depth_block : numbers->depth;
        numbers->row_block = numbers->extents[AXIS_ROW];
    }
    product->tiles = step->is_stored ? best->entry : NULL;
    return (StockStage){run_product, (const int64_t *)product, sizeof *product};
}
