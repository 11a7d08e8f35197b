// Attention with an online softmax. Some queries meet one block of keys after another. Each query
// keeps the largest score so far, and the sums of its powers and of its values under those powers.
// When the largest score grows, both sums shrink to match.
//
// With one position, as in decoding, the rows are a group's heads, and the keys are not in panels.
#include "kernel/attention.h"

#include "base/arithmetic.h"
#include "stock/tiles.h"

#include <math.h>

// The scores of one block, and the sums that they give, are on the stack.
enum { BLOCK_QUERIES = 24, BLOCK_KEYS = 256, STRIPS_AT_ONCE = 8 };

typedef struct Operand {
    int64_t buffer, offset, strides[ATTENTION_RANK];
} Operand;

typedef struct StockAttention {
    KernelEntry score, weigh, sum, blend;
    int64_t extents[ATTENTION_RANK], keys, key_features, panel_width;
    Operand operands[STEP_REACH + 1];
    bool is_read, has_one_position;
} StockAttention;

// The work on some queries of one head. Its pointers lead to the first of them.
typedef struct Strip {
    const StockAttention *plan;
    float *data[STEP_SCALE + 1];
    int64_t count, reach; // the last key that its first query sees
    SoftmaxState states[ATTENTION_ROWS];
} Strip;

static int64_t row_stride(const Strip *strip, int step) {
    return strip->plan->operands[step].strides[POSITION_AXIS];
}

static float *row_of(const Strip *strip, int step, int64_t row) {
    return strip->data[step] + row * row_stride(strip, step);
}

// A product of dense rows. `right` has the strides between two panels and along the depth.
static void multiply(KernelEntry tiles, void *const buffers[3], const int64_t extents[3],
                     const int64_t row_strides[2], const int64_t right[2]) {
    TileNumbers numbers = {.one = 1,
                           .extents = {1, extents[0], extents[1]},
                           .result.strides = {0, row_strides[0], 1},
                           .left.strides = {0, row_strides[1], 1},
                           .right.strides = {0, right[0], right[1]},
                           .depth = extents[2],
                           .depth_block = extents[2],
                           .run_length = BLOCK_KEYS,
                           .row_block = BLOCK_QUERIES};
    tiles(buffers, (const int64_t *)&numbers, 0, 0, 1);
}

static void score_and_weigh_one(Strip *strip, float *scores, int64_t key, int64_t keys) {
    const StockAttention *plan = strip->plan;
    int64_t bias_step = plan->operands[STEP_BIAS].strides[FEATURE_AXIS];
    plan->score((void *[]){scores, strip->data[STEP_QUERY], row_of(strip, STEP_KEY, key)},
                (int64_t[]){BLOCK_KEYS, 1, row_stride(strip, STEP_QUERY), 1,
                            row_stride(strip, STEP_KEY), plan->key_features},
                strip->count, keys, 0);
    for (int64_t row = 0; row < strip->count; row++)
        plan->weigh((void *[]){scores + row * BLOCK_KEYS,
                               row_of(strip, STEP_BIAS, row) + key * bias_step, &strip->states[row],
                               strip->data[STEP_SCALE]},
                    (int64_t[]){0, 1, 0, bias_step}, 1, keys, strip->reach - key);
}

static void score_and_weigh(Strip *strip, float *scores, int64_t row, int64_t rows, int64_t key,
                            int64_t keys) {
    const StockAttention *plan = strip->plan;
    int64_t width = plan->panel_width, depth = plan->key_features;
    int64_t bias_step = plan->operands[STEP_BIAS].strides[FEATURE_AXIS];
    multiply(
        plan->score,
        (void *[]){scores, row_of(strip, STEP_QUERY, row), strip->data[STEP_KEY] + key * depth},
        (int64_t[]){rows, divide_up(keys, width) * width, depth},
        (int64_t[]){BLOCK_KEYS, row_stride(strip, STEP_QUERY)}, (int64_t[]){depth * width, width});
    plan->weigh((void *[]){scores, row_of(strip, STEP_BIAS, row) + key * bias_step,
                           &strip->states[row], strip->data[STEP_SCALE]},
                (int64_t[]){BLOCK_KEYS, 1, row_stride(strip, STEP_BIAS), bias_step}, rows, keys,
                strip->reach + row - key);
}

static void attend_block(Strip *strip, int64_t row, int64_t rows, int64_t key, int64_t keys) {
    const StockAttention *plan = strip->plan;
    _Alignas(TENSOR_ALIGNMENT) float scores[BLOCK_QUERIES * BLOCK_KEYS];
    _Alignas(TENSOR_ALIGNMENT) float sums[BLOCK_QUERIES * ATTENTION_FEATURE_LIMIT];
    int64_t width = plan->panel_width, features = plan->extents[FEATURE_AXIS];
    if (plan->has_one_position)
        score_and_weigh_one(strip, scores, key, keys);
    else
        score_and_weigh(strip, scores, row, rows, key, keys);
    multiply(plan->sum, (void *[]){sums, scores, row_of(strip, STEP_VALUE, key)},
             (int64_t[]){rows, features, keys}, (int64_t[]){features, BLOCK_KEYS},
             (int64_t[]){width, row_stride(strip, STEP_VALUE)});
    plan->blend((void *[]){row_of(strip, STEP_RESULT, row), sums, &strip->states[row]},
                (int64_t[]){row_stride(strip, STEP_RESULT), 1, features, 1}, rows, features, 0);
}

static void begin_strip(Strip *strip) {
    size_t bytes = (size_t)strip->plan->extents[FEATURE_AXIS] * sizeof(float);
    for (int64_t row = 0; row < strip->count; row++) {
        strip->states[row] = (SoftmaxState){.largest = -INFINITY};
        memset(row_of(strip, STEP_RESULT, row), 0, bytes);
    }
}

static void end_strip(Strip *strip) {
    int64_t features = strip->plan->extents[FEATURE_AXIS];
    for (int64_t row = 0; row < strip->count; row++) {
        float *result = row_of(strip, STEP_RESULT, row), total = strip->states[row].total;
        float factor = total == 0 ? 1 : 1 / total;
        for (int64_t i = 0; i < features; i++)
            result[i] *= factor;
    }
}

static void attend_positions(Strip *strip) {
    for (int64_t key = 0; key < strip->plan->keys; key += BLOCK_KEYS) {
        for (int64_t row = 0; row < strip->count; row += BLOCK_QUERIES) {
            int64_t rows = smaller(BLOCK_QUERIES, strip->count - row);
            int64_t seen = smaller(strip->plan->keys, strip->reach + row + rows);
            if (key < seen)
                attend_block(strip, row, rows, key, smaller(BLOCK_KEYS, seen - key));
        }
    }
}

// Loads, since a CPU drops most of a burst of prefetches.
static void fetch_row(const Strip *strips, int count, int step, int64_t row, int64_t features) {
    enum { LINE_ELEMENTS = 16 };
    for (int i = 0; i < count; i++) {
        const volatile float *elements = row_of(&strips[i], step, row);
        for (int64_t k = 0; k < features; k += LINE_ELEMENTS)
            (void)elements[k];
    }
}

// A long cache comes from main memory, which is only quick from end to end. So a few keys and
// values of all the heads are fetched in the order of a cache whose first axis is time, and then
// the heads take turns on those. No key is skipped, as nothing has made sure that hidden values are
// finite.
static void attend_one_position(Strip *strips, int count) {
    enum { FEW_KEYS = 64 };
    const StockAttention *plan = strips->plan;
    for (int64_t key = 0; key < plan->keys; key += FEW_KEYS) {
        int64_t keys = smaller(FEW_KEYS, plan->keys - key);
        for (int64_t row = key; row < key + keys; row++) {
            fetch_row(strips, count, STEP_KEY, row, plan->key_features);
            fetch_row(strips, count, STEP_VALUE, row, plan->extents[FEATURE_AXIS]);
        }
        for (int i = 0; i < count; i++)
            attend_block(&strips[i], 0, strips[i].count, key, keys);
    }
}

static void attend(Strip *strips, int count) {
    for (int i = 0; i < count; i++)
        begin_strip(&strips[i]);
    if (strips->plan->has_one_position)
        attend_one_position(strips, count);
    for (int i = 0; i < count; i++) {
        if (!strips->plan->has_one_position)
            attend_positions(&strips[i]);
        end_strip(&strips[i]);
    }
}

static KernelStatus run_attention(void *const *buffers, const int64_t *numbers, int64_t call_number,
                                  int64_t part, int64_t parts) {
    (void)call_number;
    const StockAttention *plan = (const StockAttention *)numbers;
    const int64_t *extents = plan->extents, queries = extents[POSITION_AXIS];
    const Operand *limit = &plan->operands[STEP_REACH];
    int64_t reach = ((const int64_t *)buffers[limit->buffer])[limit->offset];
    reach = larger(-queries, smaller(reach, plan->keys));
    int64_t strips = divide_up(queries, ATTENTION_ROWS);
    int64_t units = plan->is_read * extents[0] * extents[HEAD_AXIS] * extents[GROUP_AXIS] * strips;
    Strip batch[STRIPS_AT_ONCE];
    int count = 0;
    for (int64_t unit = units * part / parts, end = units * (part + 1) / parts; unit < end;
         unit++) {
        int64_t row = unit % strips * ATTENTION_ROWS, head = unit / strips / extents[GROUP_AXIS];
        int64_t index[] = {head / extents[HEAD_AXIS], head % extents[HEAD_AXIS],
                           unit / strips % extents[GROUP_AXIS], row};
        Strip strip = {plan, .count = smaller(ATTENTION_ROWS, queries - row), .reach = reach + row};
        for (int step = 0; step <= STEP_SCALE; step++) {
            const Operand *operand = &plan->operands[step];
            int axes = step == STEP_KEY || step == STEP_VALUE ? GROUP_AXIS : FEATURE_AXIS;
            strip.data[step] = (float *)buffers[operand->buffer] + operand->offset;
            for (int axis = 0; axis < axes; axis++)
                strip.data[step] += index[axis] * operand->strides[axis];
        }
        batch[count++] = strip;
        if (count == STRIPS_AT_ONCE || unit + 1 == end) {
            attend(batch, count);
            count = 0;
        }
    }
    return KERNEL_DONE;
}

StockStage stock_attention(const StockKernels *kernels, const Plan *plan, const Stage *stage) {
    const int64_t *numbers = plan->numbers.items;
    const Step *steps = &plan->steps.items[stage->first_step];
    int vectors = kernels->vector_registers / REGISTERS_PER_PANEL_VECTOR;
    TileKernel form = {DTYPE_FLOAT32, {.panel_vectors = vectors}, .is_short = true};
    StockAttention *self = allocate_data(sizeof *self);
    *self = (StockAttention){.sum = best_tiles(kernels, &form, BLOCK_QUERIES)->entry,
                             .blend = kernels->blend,
                             .keys = numbers[stage->depth],
                             .key_features = numbers[stage->depth_block],
                             .panel_width = vectors * kernels->vector_bytes / (int)sizeof(float),
                             .is_read = steps[STEP_RESULT].is_stored};
    form.tiling.is_padded = true;
    self->score = best_tiles(kernels, &form, BLOCK_QUERIES)->entry;
    for (int step = 0; step <= STEP_REACH; step++) {
        const Access *access = &steps[step].access;
        self->operands[step] = (Operand){access->buffer, .offset = numbers[access->offset]};
        for (int axis = 0; axis < ATTENTION_RANK; axis++)
            self->operands[step].strides[axis] = numbers[access->strides[axis]];
    }
    for (int axis = 0; axis < ATTENTION_RANK; axis++)
        self->extents[axis] = numbers[stage->extents[axis]];
    if (self->extents[POSITION_AXIS] == 1) {
        self->has_one_position = true;
        self->score = kernels->score;
        form.tiling.is_padded = false;
        self->extents[POSITION_AXIS] = self->extents[GROUP_AXIS];
        self->extents[GROUP_AXIS] = 1;
        self->sum = best_tiles(kernels, &form, self->extents[POSITION_AXIS])->entry;
        for (int step = 0; step <= STEP_BIAS; step++)
            if (step != STEP_KEY && step != STEP_VALUE)
                self->operands[step].strides[POSITION_AXIS] =
                    self->operands[step].strides[GROUP_AXIS];
    }
    self->weigh = kernels->weigh[self->operands[STEP_BIAS].strides[FEATURE_AXIS] != 0];
    return (StockStage){run_attention, (const int64_t *)self, sizeof *self};
}
