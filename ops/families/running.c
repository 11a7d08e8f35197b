// Running totals along an axis. Floats are accumulated as float64, and each is rounded once.
#include "ops/elements.h"

typedef struct Running {
    OptionalInteger axis;
    OptionalDType dtype;
    bool exclusive;
} Running;

static const AttributeSpec running_specs[] = {
    SPEC_OPTIONAL(Running, axis),
    SPEC_OPTIONAL(Running, dtype),
    SPEC_FLAG(Running, exclusive, false),
};

static void rule_running(Call *call) {
    const Running *running = call->settings;
    Shape shape = operand_shape(call, 0);
    if (!running->axis.is_given)
        shape = shape_vector(element_count(call, shape));
    if (has_rank(shape))
        resolve_axis(call, running->axis.value, shape.rank);
    give(call, dtype_or(running->dtype, operand_dtype(call, 0)), shape);
}

static void add_up_float32(float *out, const float *in, Lanes lanes, bool is_exclusive) {
    double total = 0;
    for (int64_t at = 0; at < lanes.size * lanes.inner; at += lanes.inner) {
        double next = total + in[at];
        out[at] = (float)(is_exclusive ? total : next);
        total = next;
    }
}

static void run_along(const Call *call, Tensor *result, ScalarOp op) {
    const Running *running = call->settings;
    const Tensor *data = call->operands[0];
    Lanes lanes = lanes_along(result, resolve_axis(call, running->axis.value, result->rank));
    DType dtype = result->dtype, wide = accumulator_dtype(dtype);
    for (int64_t lane = 0; lane < lane_count(lanes); lane++) {
        int64_t at = lane_start(lanes, lane);
        if (op == SCALAR_ADD && dtype == DTYPE_FLOAT32 && data->dtype == dtype) {
            add_up_float32((float *)result->data + at, (const float *)data->data + at, lanes,
                           running->exclusive);
            continue;
        }
        Element total = element_from_integer(wide, op == SCALAR_MULTIPLY);
        for (int64_t i = 0; i < lanes.size; i++, at += lanes.inner) {
            Element item = element_convert(converted_at(data, at, dtype), dtype, wide);
            Element next = scalar_apply(op, wide, total, item);
            set_element(result, at,
                        element_convert(running->exclusive ? total : next, wide, dtype));
            total = next;
        }
    }
}

static void compute_cumsum(const Call *call, Tensor *result) {
    run_along(call, result, SCALAR_ADD);
}
static void compute_cumprod(const Call *call, Tensor *result) {
    run_along(call, result, SCALAR_MULTIPLY);
}

static const Operator rows[] = {
    {
        .name = "cumsum",
        .help = "cumsum(data): running sums along an axis, or else of the flattened data",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Running, running_specs),
        .rule = rule_running,
        .compute = compute_cumsum,
        .batch = batch_data_along_axis,
    },
    {
        .name = "cumprod",
        .help = "cumprod(data): running products along an axis, or else of the flattened data",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Running, running_specs),
        .rule = rule_running,
        .compute = compute_cumprod,
        .batch = batch_data_along_axis,
    },
};

const Family running_family = {rows, COUNT_OF(rows)};
