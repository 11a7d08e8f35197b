#include "kernel/share.h"

#include "base/arithmetic.h"
#include "kernel/attention.h"

#include <math.h>

// Rough figures for one core, in nanoseconds. They err on the quick side.
static const double PER_MULTIPLY_ADD = 0.2;           // of vectors
static const double PER_BYTE = 0.015;                 // that is read or written
static const double PER_STEP = 0.3, PER_FUNCTION = 5; // on a vector
static const double PER_LIBRARY_CALL = 5;             // on an element

// With several parts per thread, idle threads can steal work from a slow one.
enum { MOST_PARTS_EACH = 4 };

static int64_t extent_of(const Plan *plan, const Stage *stage, int axis) {
    return plan->numbers.items[stage->extents[axis]];
}

static const Step *steps_of(const Plan *plan, const Stage *stage) {
    return &plan->steps.items[stage->first_step];
}

static int64_t lanes_of(const Target *target, DType dtype) {
    return target->vector_bytes / (int64_t)dtype_size(dtype);
}

static double element_count(const Plan *plan, const Stage *stage) {
    double count = 1;
    for (int axis = 0; axis < stage->rank; axis++)
        count *= (double)extent_of(plan, stage, axis);
    return count;
}

// With few rows, it is the time to read the right side.
static double product_time(const Plan *plan, const Stage *stage, const Target *target) {
    DType dtype = steps_of(plan, stage)->dtype;
    double terms = element_count(plan, stage) * plan_terms(plan, stage);
    Tiling tiling = stage->tiling;
    double bytes = terms / (double)extent_of(plan, stage, AXIS_ROW) *
                   (double)dtype_size(right_dtype(tiling, dtype));
    terms *= tiling.dot ? 2 : codes_per_word(tiling.codes); // as multiply-adds of floats
    return fmax(PER_MULTIPLY_ADD * terms / (double)lanes_of(target, dtype), PER_BYTE * bytes);
}

static double step_time(const Step *step, const Target *target) {
    double lanes = (double)lanes_of(target, step->dtype);
    ScalarOp op = step->kind == NODE_APPLY ? step->op : SCALAR_NONE;
    bool is_function =
        op == SCALAR_POWER || (op >= SCALAR_EXP && op <= SCALAR_ATANH && op != SCALAR_IS_NAN);
    if (is_function)
        return step->dtype == DTYPE_FLOAT32 ? PER_FUNCTION / lanes : PER_LIBRARY_CALL;
    return step->kind == NODE_LITERAL ? 0 : PER_STEP / lanes;
}

static double loops_time(const Plan *plan, const Stage *stage, const Target *target) {
    double time = 0;
    for (int i = 0; i < stage->step_count; i++) {
        const Step *step = &steps_of(plan, stage)[i];
        bool streams = step->kind != NODE_POSITION;
        for (int axis = 0; axis < stage->rank; axis++)
            streams &= step->access.strides[axis] != 0;
        time += streams ? fmax(PER_BYTE * (double)dtype_size(step->dtype), step_time(step, target))
                        : step_time(step, target);
    }
    return time * element_count(plan, stage);
}

double stage_time(const Plan *plan, const Stage *stage, const Target *target) {
    if (stage->attends)
        return 2 * PER_MULTIPLY_ADD * element_count(plan, stage) * plan_terms(plan, stage) /
               (double)lanes_of(target, DTYPE_FLOAT32);
    return (stage_is_product(plan, stage) ? product_time : loops_time)(plan, stage, target);
}

// Every part of a product copies the operand that is not cut, so a round takes this many tiles.
// Its rounds are also longer than those of loops, whose real time may be 30 times the estimate, as
// for the sines of large numbers.
enum { FEWEST_TILES_IN_A_ROUND = 32, PRODUCT_ROUND_FACTOR = 20 };

static Share in_rounds(Share share, double time, int64_t most_parts, Threading threading) {
    double most_each = floor((double)most_parts / share.threads);
    share.rounds =
        (int)fmax(1, fmin(most_each, time / share.threads / threading.round_nanoseconds));
    if (share.rounds > 1)
        share.parts_each = (int)fmin(share.parts_each, most_each / share.rounds);
    return share;
}

// `units` is how many parts the work can be cut into.
static Share share_of(double time, int64_t units, Threading threading) {
    double most = fmax(1, fmin((double)units, floor(time / threading.least_nanoseconds)));
    int threads = (int)fmin(most, threading.threads);
    return (Share){threads, threads > 1 ? (int)fmin(most / threads, MOST_PARTS_EACH) : 1, 0, 1};
}

// The iterations of the outermost loop that does not reduce.
static int64_t loop_units(const Plan *plan, const Stage *stage, const Target *target) {
    for (int axis = 0; axis < stage->rank; axis++)
        if (!(stage->reduced >> axis & 1))
            return divide_up(extent_of(plan, stage, axis),
                             axis == stage->rank - 1 ? lanes_of(target, DTYPE_FLOAT32) : 1);
    return 1;
}

static int64_t attention_units(const Plan *plan, const Stage *stage) {
    int64_t units = divide_up(extent_of(plan, stage, POSITION_AXIS), ATTENTION_ROWS);
    for (int axis = 0; axis < POSITION_AXIS; axis++)
        units *= extent_of(plan, stage, axis);
    return units;
}

// Batches have nothing in common, so they are the best to cut. Cutting the columns keeps a slice of
// the right side in each core's cache, but every part reads all rows, so a tall product is cut by
// rows. A later axis wins only if its parts come out clearly more even.
static Share share_product(const Plan *plan, const Stage *stage, const Target *target,
                           Threading threading) {
    static const double CLEARLY = 1.15;
    int64_t rows = extent_of(plan, stage, AXIS_ROW), columns = extent_of(plan, stage, AXIS_COLUMN);
    int64_t width = stage->tiling.panel_vectors * lanes_of(target, steps_of(plan, stage)->dtype);
    int64_t units[] = {[AXIS_BATCH] = extent_of(plan, stage, AXIS_BATCH),
                       [AXIS_ROW] = divide_up(rows, stage->tiling.rows),
                       [AXIS_COLUMN] = divide_up(columns, width)};
    bool is_tall = rows >= columns;
    ProductAxis axes[] = {AXIS_BATCH, is_tall ? AXIS_ROW : AXIS_COLUMN,
                          is_tall ? AXIS_COLUMN : AXIS_ROW};
    Share best = {1, 1, AXIS_BATCH, 1};
    double time = product_time(plan, stage, target), best_gain = 1;
    for (const ProductAxis *axis = axes; axis < axes + COUNT_OF(axes); axis++) {
        Share share = share_of(time, units[*axis], threading);
        double gain = (double)units[*axis] / (double)divide_up(units[*axis], share.threads);
        if (gain > CLEARLY * best_gain) {
            best = (Share){share.threads, share.parts_each, *axis, 1};
            best_gain = gain;
        }
    }
    int64_t batches = units[AXIS_BATCH], strips = units[axes[1]] / FEWEST_TILES_IN_A_ROUND;
    best = in_rounds(best, time / PRODUCT_ROUND_FACTOR, larger(batches, strips), threading);
    if (best.rounds > 1)
        best.axis = batches > strips ? AXIS_BATCH : axes[1];
    return best;
}

Share share_stage(const Plan *plan, const Stage *stage, const Target *target, Threading threading) {
    if (stage_is_product(plan, stage))
        return share_product(plan, stage, target, threading);
    double time = stage_time(plan, stage, target);
    int64_t units = stage->attends ? attention_units(plan, stage) : loop_units(plan, stage, target);
    if (steps_of(plan, stage)[stage->step_count - 1].kind == NODE_SCATTER)
        threading.threads = 1;
    return in_rounds(share_of(time, units, threading), time, units, threading);
}

Share share_pieces(const Plan *plan, const Stage *stage, const Target *target, Threading threading,
                   int64_t pieces) {
    double time = product_time(plan, stage, target);
    return in_rounds(share_of(time, pieces, threading), time / PRODUCT_ROUND_FACTOR, pieces,
                     threading);
}
