// Operators that make a tensor from a shape or a few scalars, or report a tensor's shape.
#include "ops/elements.h"

#include <math.h>

// ---- zeros, ones, full, and their dyn. and _like variants

typedef struct Filled {
    Integers shape;
    OptionalDType dtype;
} Filled;

static const AttributeSpec filled_specs[] = {
    SPEC_REQUIRED(Filled, shape),
    SPEC_STRING(Filled, dtype, "float32"),
};
static const AttributeSpec dyn_filled_specs[] = {
    SPEC_IGNORED("shape"),
    SPEC_STRING(Filled, dtype, "float32"),
};
static const AttributeSpec full_specs[] = {
    SPEC_REQUIRED(Filled, shape),
    SPEC_OPTIONAL(Filled, dtype),
};
static const AttributeSpec dyn_full_specs[] = {
    SPEC_IGNORED("shape"),
    SPEC_OPTIONAL(Filled, dtype),
};

// The attribute, or in a dyn. variant the last operand.
static Shape filled_shape(const Call *call) {
    const Filled *filled = call->settings;
    if (filled->shape.is_given)
        return shape_from(call, filled->shape.count, filled->shape.items);
    return operand_as_shape(call, call->operand_count - 1);
}

static void rule_filled(Call *call) {
    const Filled *filled = call->settings;
    give(call, filled->dtype.value, filled_shape(call));
}

static void rule_full(Call *call) {
    const Filled *filled = call->settings;
    require_single(call, 0, "the value");
    give(call, dtype_or(filled->dtype, operand_dtype(call, 0)), filled_shape(call));
}

static void rule_full_like(Call *call) {
    require_single(call, 1, "the value");
    rule_same_type(call);
}

static void compute_zeros(const Call *call, Tensor *result) {
    (void)call;
    memset(result->data, 0, tensor_bytes(result));
}

static void compute_ones(const Call *call, Tensor *result) {
    (void)call;
    fill_elements(result, element_from_integer(result->dtype, 1));
}

static void compute_full(const Call *call, Tensor *result) {
    fill_elements(result, converted_at(call->operands[0], 0, result->dtype));
}

static void compute_full_like(const Call *call, Tensor *result) {
    fill_elements(result, converted_at(call->operands[1], 0, result->dtype));
}

static Node *lower_filled(const Call *call, Node *value) {
    const Outcome *outcome = &call->outcomes.items[0];
    return node_broadcast(node_cast(node_reshape(value, 0, NULL), outcome->dtype),
                          outcome->shape.rank, outcome->shape.sizes);
}

static Node *lower_constant(const Call *call, int64_t value) {
    DType dtype = call->outcomes.items[0].dtype;
    return lower_filled(call, node_literal(call->graph, dtype, element_from_integer(dtype, value)));
}

static Node *lower_zeros(const Call *call) { return lower_constant(call, 0); }
static Node *lower_ones(const Call *call) { return lower_constant(call, 1); }
static Node *lower_full(const Call *call) {
    return lower_filled(call, call->nodes[call->operand_count - 1]);
}

// ---- arange

typedef struct Typed {
    DType dtype;
} Typed;

static const AttributeSpec arange_specs[] = {
    SPEC_IGNORED("start"),
    SPEC_IGNORED("stop"),
    SPEC_IGNORED("step"),
    SPEC_STRING(Typed, dtype, "float32"),
};

enum { START, STOP, STEP };

static bool counts_in_integers(const Call *call) {
    return dtype_is_integer(operand_dtype(call, START)) &&
           dtype_is_integer(operand_dtype(call, STOP)) &&
           dtype_is_integer(operand_dtype(call, STEP));
}

static double integer_steps(int64_t start, int64_t stop, int64_t step) {
    if (!(step > 0 && start < stop) && !(step < 0 && start > stop))
        return 0;
    uint64_t distance = step > 0 ? (uint64_t)stop - start : (uint64_t)start - stop;
    uint64_t steps = (distance - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step) + 1;
    return (double)steps;
}

// The quotient is rounded to the step's own precision, so that (0, 0.3, 0.1) has three elements.
static double real_steps(const Tensor *const *bounds) {
    double steps =
        (real_at(bounds[STOP], 0) - real_at(bounds[START], 0)) / real_at(bounds[STEP], 0);
    return ceil(bounds[STEP]->dtype == DTYPE_FLOAT32 && steps < 0x1p24 ? (float)steps : steps);
}

static int64_t arange_length(const Call *call) {
    const Tensor *const *bounds = call->operands;
    if (!bounds[START]->data || !bounds[STEP]->data)
        return SIZE_UNKNOWN;
    if (!bounds[STOP]->data) {
        Size stop = size_if_exact(operand_element(call, STOP, 0), bounds[STOP]->dtype);
        bool is_by_ones = counts_in_integers(call) && integer_at(bounds[STEP], 0) == 1 &&
                          integer_at(bounds[START], 0) == 0;
        return is_by_ones ? size_in_shape(stop) : SIZE_UNKNOWN;
    }
    if (!is_true_at(bounds[STEP], 0))
        reject(call, "the step is zero");
    double steps = counts_in_integers(call)
                       ? integer_steps(integer_at(bounds[START], 0), integer_at(bounds[STOP], 0),
                                       integer_at(bounds[STEP], 0))
                       : real_steps(bounds);
    if (isnan(steps))
        reject(call, "the number of steps is not a number");
    if (steps > (double)TENSOR_BYTE_LIMIT)
        reject(call, "%g elements are past the limit of a tensor's size", steps);
    return steps > 0 ? (int64_t)steps : 0;
}

static void rule_arange(Call *call) {
    const Typed *typed = call->settings;
    static const char *const roles[] = {"the start", "the stop", "the step"};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        require_single(call, i, roles[i]);
        require_class(call, i, ON_NUMBERS, roles[i]);
    }
    give(call, typed->dtype, shape_vector(arange_length(call)));
}

static void compute_arange(const Call *call, Tensor *result) {
    const Tensor *const *bounds = call->operands;
    if (counts_in_integers(call)) {
        uint64_t start = integer_at(bounds[START], 0), step = integer_at(bounds[STEP], 0);
        for (int64_t i = 0; i < result->count; i++)
            set_element(result, i,
                        element_from_integer(result->dtype, (int64_t)(start + i * step)));
        return;
    }
    double start = real_at(bounds[START], 0), step = real_at(bounds[STEP], 0);
    for (int64_t i = 0; i < result->count; i++)
        set_real(result, i, start + (double)i * step);
}

// int32 wraps to the same result as int64, and is faster.
static Node *lower_arange(const Call *call) {
    const Outcome *outcome = &call->outcomes.items[0];
    bool is_whole = counts_in_integers(call);
    DType dtype = !is_whole                       ? DTYPE_FLOAT64
                  : outcome->dtype == DTYPE_INT32 ? DTYPE_INT32
                                                  : DTYPE_INT64;
    Node *bounds[3];
    for (int i = START; i <= STEP; i++)
        bounds[i] =
            node_literal(call->graph, dtype,
                         is_whole ? element_from_integer(dtype, integer_at(call->operands[i], 0))
                                  : converted_at(call->operands[i], 0, dtype));
    Node *step = node_broadcast(bounds[STEP], 1, outcome->shape.sizes);
    Node *counts = node_cast(node_positions(step, DTYPE_INT32, 1), dtype);
    Node *distances = node_apply(SCALAR_MULTIPLY, counts, step);
    return node_cast(node_apply(SCALAR_ADD, bounds[START], distances), outcome->dtype);
}

// The result's length must be known when the kernel is planned.
static bool can_lower_arange(const Expr *use) {
    EACH(i, use->operands)
        if (use->operands.items[i]->kind != EXPR_CONSTANT ||
            !type_is_scalar(use_operand_type(use, i)))
            return false;
    return true;
}

// ---- one_hot, dyn.one_hot

typedef struct OneHot {
    int64_t depth, axis;
    OptionalDType dtype;
} OneHot;

static const AttributeSpec one_hot_specs[] = {
    SPEC_INTEGER(OneHot, depth, 1),
    SPEC_INTEGER(OneHot, axis, -1),
    SPEC_OPTIONAL(OneHot, dtype),
};

static const AttributeSpec dyn_one_hot_specs[] = {
    SPEC_IGNORED("depth"),
    SPEC_INTEGER(OneHot, axis, -1),
    SPEC_OPTIONAL(OneHot, dtype),
};

static int64_t one_hot_depth(const Call *call) {
    int64_t depth = ((const OneHot *)call->settings)->depth;
    if (call->operand_count == 4) {
        require_single(call, 3, "the depth");
        require_class(call, 3, ON_INTEGERS, "the depth");
        if (!call->operands[3]->data)
            return size_in_shape(operand_element(call, 3, 0));
        depth = integer_at(call->operands[3], 0);
    }
    if (depth < 0)
        reject(call, "the depth %lld is negative", (long long)depth);
    return depth;
}

static void rule_one_hot(Call *call) {
    const OneHot *one_hot = call->settings;
    require_class(call, 0, ON_INTEGERS, "the indices");
    require_single(call, 1, "the on value");
    require_single(call, 2, "the off value");
    int64_t depth = one_hot_depth(call);
    Shape shape = operand_shape(call, 0);
    if (has_rank(shape))
        shape_insert(call, &shape, resolve_axis(call, one_hot->axis, shape.rank + 1), depth);
    give(call, dtype_or(one_hot->dtype, operand_dtype(call, 1)), shape);
}

static void compute_one_hot(const Call *call, Tensor *result) {
    const OneHot *one_hot = call->settings;
    Lanes lanes = lanes_along(result, resolve_axis(call, one_hot->axis, result->rank));
    Element on = converted_at(call->operands[1], 0, result->dtype);
    fill_elements(result, converted_at(call->operands[2], 0, result->dtype));
    for (int64_t lane = 0; lane < lane_count(lanes); lane++) {
        int64_t index = integer_at(call->operands[0], lane);
        if (index >= 0 && index < lanes.size)
            set_element(result, lane_start(lanes, lane) + index * lanes.inner, on);
    }
}

// An unsigned index that its signed type cannot hold turns negative, and so is still out of range.
static Node *lower_one_hot(const Call *call) {
    const Outcome *outcome = &call->outcomes.items[0];
    int axis = resolve_axis(call, ((const OneHot *)call->settings)->axis, outcome->shape.rank);
    Shape column = outcome->shape;
    column.sizes[axis] = 1;
    DType dtype = dtype_size(operand_dtype(call, 0)) <= 4 ? DTYPE_INT32 : DTYPE_INT64;
    Node *indices = node_reshape(node_cast(call->nodes[0], dtype), column.rank, column.sizes);
    Node *on = lower_filled(call, call->nodes[1]), *off = lower_filled(call, call->nodes[2]);
    Node *is_on = node_apply(SCALAR_EQUAL, indices, node_positions(on, dtype, 1U << axis));
    return node_select(is_on, on, off);
}

// ---- shape_of, ndarray_size

static const AttributeSpec measure_specs[] = {SPEC_STRING(Typed, dtype, "int32")};

static void rule_shape_of(Call *call) {
    const Typed *typed = call->settings;
    Shape shape = operand_shape(call, 0);
    give(call, typed->dtype, shape_vector(has_rank(shape) ? shape.rank : SIZE_UNKNOWN));
}

static void compute_shape_of(const Call *call, Tensor *result) {
    for (int64_t axis = 0; axis < result->count; axis++)
        set_position(call, result, axis, call->operands[0]->shape[axis]);
}

static void rule_size(Call *call) {
    const Typed *typed = call->settings;
    give(call, typed->dtype, (Shape){0});
}

static void compute_size(const Call *call, Tensor *result) {
    set_position(call, result, 0, call->operands[0]->count);
}

// It is linear in the two values.
static Expr *derive_one_hot(Derivation *self) {
    Exprs operands = {duplicate(self->operands.items, self->operands.count * sizeof(Expr *)),
                      self->operands.count, 0};
    if (self->operand > 2)
        return NULL;
    operands.items[1] = derive(self, "%df", self->operand == 1);
    operands.items[2] = derive(self, "%df", self->operand == 2);
    derivation_name(self, "mask", make_like(self->maker, self->use, operands, NO_ATTRIBUTES));
    return derive(self, "reshape_like(sum(%%d * %%mask), %%x)");
}

static Expr *batch_shape_of(Batching *batching) {
    return make_slice(batching->maker, batch_apply(batching, NO_ATTRIBUTES), 0, 1, INT64_MAX);
}

static Expr *batch_full_like(Batching *batching) {
    return is_only_stacked(batching, 0) ? batch_apply(batching, NO_ATTRIBUTES) : NULL;
}

static const Operator rows[] = {
    {
        .name = "zeros",
        .help = "zeros(): a tensor of zeros",
        ARGUMENTS(0),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Filled, filled_specs),
        .rule = rule_filled,
        .compute = compute_zeros,
        .lower = lower_zeros,
    },
    {
        .name = "ones",
        .help = "ones(): a tensor of ones",
        ARGUMENTS(0),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Filled, filled_specs),
        .rule = rule_filled,
        .compute = compute_ones,
        .lower = lower_ones,
    },
    {
        .name = "full",
        .help = "full(value): a tensor filled with the value",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Filled, full_specs),
        .rule = rule_full,
        .compute = compute_full,
        .lower = lower_full,
        .derivative = "reshape_like(sum(%d), %x)",
    },
    {
        .name = "dyn.zeros",
        .help = "dyn.zeros(shape): zeros, in a shape known at run time",
        ARGUMENTS(1),
        ATTRIBUTES(Filled, dyn_filled_specs),
        .rule = rule_filled,
        .compute = compute_zeros,
        .derivative = NO_DERIVATIVE,
    },
    {
        .name = "dyn.ones",
        .help = "dyn.ones(shape): ones, in a shape known at run time",
        ARGUMENTS(1),
        ATTRIBUTES(Filled, dyn_filled_specs),
        .rule = rule_filled,
        .compute = compute_ones,
        .derivative = NO_DERIVATIVE,
    },
    {
        .name = "dyn.full",
        .help = "dyn.full(value, shape): the value, in a shape known at run time",
        ARGUMENTS(2),
        ATTRIBUTES(Filled, dyn_full_specs),
        .rule = rule_full,
        .compute = compute_full,
        .derivative = "(reshape_like(sum(%d), %x), ())",
    },
    {
        .name = "zeros_like",
        .help = "zeros_like(data): zeros, with the type of the data",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE | TRAIT_SHAPE_ONLY,
        .rule = rule_same_type,
        .compute = compute_zeros,
        .lower = lower_zeros,
    },
    {
        .name = "ones_like",
        .help = "ones_like(data): ones, with the type of the data",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE | TRAIT_SHAPE_ONLY,
        .rule = rule_same_type,
        .compute = compute_ones,
        .lower = lower_ones,
    },
    {
        .name = "full_like",
        .help = "full_like(data, value): the value everywhere, with the type of the data",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC,
        .rule = rule_full_like,
        .compute = compute_full_like,
        .lower = lower_full,
        .derivative = "((), reshape_like(sum(%d), %x))",
        .batch = batch_full_like,
    },
    {
        .name = "arange",
        .help = "arange(start, stop, step): start, start + step, and so on, short of stop",
        ARGUMENTS(3),
        ATTRIBUTES(Typed, arange_specs),
        .rule = rule_arange,
        .compute = compute_arange,
        .lower = lower_arange,
        .can_lower = can_lower_arange,
        .derivative = "(reshape_like(sum(%d), %a), (), "
                      "reshape_like(sum(%d * cumsum(ones_like(%d), axis=0, exclusive=True)), %c))",
    },
    {
        .name = "one_hot",
        .help = "one_hot(indices, on, off): a new axis that is on at each index, if in range",
        ARGUMENTS(3),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(OneHot, one_hot_specs),
        .rule = rule_one_hot,
        .compute = compute_one_hot,
        .lower = lower_one_hot,
        .batch = batch_data_along_axis,
        .derive = derive_one_hot,
    },
    {
        .name = "shape_of",
        .help = "shape_of(data): the sizes of the data, as a vector",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SHAPE_ONLY | TRAIT_MEASURE,
        ATTRIBUTES(Typed, measure_specs),
        .rule = rule_shape_of,
        .compute = compute_shape_of,
        .batch = batch_shape_of,
    },
    {
        .name = "ndarray_size",
        .help = "ndarray_size(data): the number of elements",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SHAPE_ONLY | TRAIT_MEASURE,
        ATTRIBUTES(Typed, measure_specs),
        .rule = rule_size,
        .compute = compute_size,
    },
    {
        .name = "dyn.one_hot",
        .help = "dyn.one_hot(indices, on, off, depth): one_hot with a depth known at run time",
        ARGUMENTS(4),
        ATTRIBUTES(OneHot, dyn_one_hot_specs),
        .rule = rule_one_hot,
        .compute = compute_one_hot,
        .derive = derive_one_hot,
    },
};

const Family create_family = {rows, COUNT_OF(rows)};
