// Operators whose every result element comes from the operands' elements at the same place.
#include "ops/elements.h"

static void rule_scalar(Call *call) {
    const ScalarTraits *traits = scalar_traits(call->row->scalar);
    Shape shape = operand_shape(call, 0);
    if (traits->arity == 2) {
        require_same_dtype(call, 0, 1);
        shape = shape_broadcast(call, shape, operand_shape(call, 1));
    }
    require_class(call, 0, traits->classes, traits->arity == 2 ? "the operands" : "the operand");
    give(call, traits->gives_bool ? DTYPE_BOOL : operand_dtype(call, 0), shape);
}

static void rule_logical(Call *call) {
    require_class(call, 0, ON_BOOL, "each operand");
    rule_scalar(call);
}

static void compute_scalar(const Call *call, Tensor *result) {
    apply_broadcast(call->row->scalar, call->operands[0], call->operands[call->operand_count - 1],
                    result);
}

static Node *lower_scalar(const Call *call) {
    return node_apply(call->row->scalar, call->nodes[0],
                      call->operand_count == 2 ? call->nodes[1] : NULL);
}

// ---- cast, cast_like

typedef struct Cast {
    DType dtype;
} Cast;

static const AttributeSpec cast_specs[] = {SPEC_REQUIRED(Cast, dtype)};

static void rule_cast(Call *call) {
    const Cast *cast = call->settings;
    give(call, cast->dtype, operand_shape(call, 0));
}

static void rule_cast_like(Call *call) {
    give(call, operand_dtype(call, 1), operand_shape(call, 0));
}

static void compute_cast(const Call *call, Tensor *result) {
    for (int64_t i = 0; i < result->count; i++)
        set_element(result, i, converted_at(call->operands[0], i, result->dtype));
}

static const Tensor *share_cast(const Call *call, const Tensor *wanted) {
    return wanted->dtype == operand_dtype(call, 0) ? call->operands[0] : NULL;
}

static Node *lower_cast(const Call *call) {
    return node_cast(call->nodes[0], call->outcomes.items[0].dtype);
}

static Expr *batch_cast_like(Batching *batching) {
    return batching->is_stacked[0] ? batch_apply(batching, NO_ATTRIBUTES) : NULL;
}

// ---- reinterpret

static void rule_reinterpret(Call *call) {
    DType from = operand_dtype(call, 0), to = ((const Cast *)call->settings)->dtype;
    if (from == DTYPE_BOOL || to == DTYPE_BOOL || dtype_size(from) != dtype_size(to))
        reject(call, "%s and %s are not numbers of one width", dtype_name(from), dtype_name(to));
    give(call, to, operand_shape(call, 0));
}

static Node *lower_reinterpret(const Call *call) {
    return node_reinterpret(call->nodes[0], call->outcomes.items[0].dtype);
}

// ---- clip

typedef struct Clip {
    double a_min, a_max;
} Clip;

static const AttributeSpec clip_specs[] = {SPEC_REQUIRED(Clip, a_min), SPEC_REQUIRED(Clip, a_max)};

static void compute_clip(const Call *call, Tensor *result) {
    const Clip *clip = call->settings;
    Element limit = element_from_double(result->dtype, clip->a_max);
    Tensor bound = scalar_tensor(result->dtype, &limit);
    apply_broadcast(SCALAR_MINIMUM, call->operands[0], &bound, result);
    limit = element_from_double(result->dtype, clip->a_min);
    apply_broadcast(SCALAR_MAXIMUM, result, &bound, result);
}

static Node *lower_clip(const Call *call) {
    const Clip *clip = call->settings;
    Node *data = call->nodes[0];
    Node *capped = node_apply(SCALAR_MINIMUM, data, node_real_like(data, clip->a_max));
    return node_apply(SCALAR_MAXIMUM, capped, node_real_like(data, clip->a_min));
}

// ---- where

static void rule_where(Call *call) {
    require_same_dtype(call, 1, 2);
    Shape choices = shape_broadcast(call, operand_shape(call, 1), operand_shape(call, 2));
    give(call, operand_dtype(call, 1), shape_broadcast(call, operand_shape(call, 0), choices));
}

static void compute_where(const Call *call, Tensor *result) {
    Layout layouts[3];
    for (int i = 0; i < 3; i++)
        layouts[i] = layout_of(call->operands[i], result->rank);
    Walk walk;
    walk_over(&walk, result->rank, result->shape, 3, layouts);
    int64_t done = 0;
    do {
        for (int64_t i = 0; i < walk.run.size; i++) {
            int array = is_true_at(call->operands[0], walk_offset(&walk, 0, i)) ? 1 : 2;
            set_element(result, done++,
                        tensor_element(call->operands[array], walk_offset(&walk, array, i)));
        }
    } while (walk_next(&walk));
}

static Node *lower_where(const Call *call) {
    return node_select(node_cast(call->nodes[0], DTYPE_BOOL), call->nodes[1], call->nodes[2]);
}

static Faults faults_scalar(const Expr *use) {
    const Expr *last = LAST(use->operands);
    int64_t divisor;
    bool may_divide_by_zero = scalar_may_fail(use->op.row->scalar, last->type->tensor.dtype) &&
                              !(is_integer_constant(last, &divisor) && divisor != 0);
    return may_divide_by_zero ? FAULTS_ON_VALUES : FAULTS_BY_RULE;
}

// clang-format off
#define SCALAR_ROW(name_, op, arity, operands, rule_, gives)                                       \
    {.name = name_, .help = name_ operands ": " gives, ARGUMENTS(arity), .scalar = SCALAR_##op,    \
     .traits = TRAIT_ELEMENTWISE, .rule = rule_, .compute = compute_scalar, .lower = lower_scalar, \
     .faults = faults_scalar}
// clang-format on
#define UNARY(name, op, gives) SCALAR_ROW(name, op, 1, "(x)", rule_scalar, gives)
#define BINARY(name, op, gives) SCALAR_ROW(name, op, 2, "(a, b)", rule_scalar, gives)

static const Operator rows[] = {
    BINARY("add", ADD, "a + b"),
    BINARY("subtract", SUBTRACT, "a - b"),
    BINARY("multiply", MULTIPLY, "a * b"),
    BINARY("divide", DIVIDE, "a / b; integers round toward zero"),
    BINARY("mod", MOD, "the remainder of a / b, with the sign of a"),
    BINARY("floor_divide", FLOOR_DIVIDE, "a / b, rounded down"),
    BINARY("floor_mod", FLOOR_MOD, "the remainder of a / b, with the sign of b"),
    BINARY("power", POWER, "a to the power of b"),
    BINARY("maximum", MAXIMUM, "the larger of a and b, or NaN if either is"),
    BINARY("minimum", MINIMUM, "the smaller of a and b, or NaN if either is"),
    BINARY("equal", EQUAL, "a == b"),
    BINARY("not_equal", NOT_EQUAL, "a != b"),
    BINARY("less", LESS, "a < b"),
    BINARY("less_equal", LESS_EQUAL, "a <= b"),
    BINARY("greater", GREATER, "a > b"),
    BINARY("greater_equal", GREATER_EQUAL, "a >= b"),
    BINARY("bitwise_and", AND, "the bits that are set in both"),
    BINARY("bitwise_or", OR, "the bits that are set in either"),
    BINARY("bitwise_xor", XOR, "the bits that are set in just one"),
    UNARY("bitwise_not", NOT, "x with every bit flipped"),
    BINARY("left_shift", SHIFT_LEFT, "the bits of a, b places higher"),
    BINARY("right_shift", SHIFT_RIGHT, "the bits of a, b places lower; the sign is kept"),
    SCALAR_ROW("logical_and", AND, 2, "(a, b)", rule_logical, "whether both are True"),
    SCALAR_ROW("logical_or", OR, 2, "(a, b)", rule_logical, "whether either is True"),
    SCALAR_ROW("logical_xor", XOR, 2, "(a, b)", rule_logical, "whether just one is True"),
    SCALAR_ROW("logical_not", NOT, 1, "(x)", rule_logical, "whether x is False"),
    UNARY("negative", NEGATE, "-x"),
    UNARY("abs", ABS, "the magnitude of x"),
    UNARY("sign", SIGN, "-1, 0 or 1"),
    UNARY("floor", FLOOR, "x rounded down"),
    UNARY("ceil", CEIL, "x rounded up"),
    UNARY("trunc", TRUNC, "x rounded toward zero"),
    UNARY("round", ROUND, "the nearest whole number; halves go away from zero"),
    UNARY("sqrt", SQRT, "the square root"),
    UNARY("rsqrt", RSQRT, "1 / sqrt(x)"),
    UNARY("exp", EXP, "e to the power of x"),
    UNARY("log", LOG, "the natural logarithm"),
    UNARY("expm1", EXPM1, "exp(x) - 1, accurate also near 0"),
    UNARY("log1p", LOG1P, "log(1 + x), accurate also near 0"),
    UNARY("log2", LOG2, "the logarithm to base 2"),
    UNARY("log10", LOG10, "the logarithm to base 10"),
    UNARY("softplus", SOFTPLUS, "log(1 + exp(x)), without overflow"),
    UNARY("tanh", TANH, "the hyperbolic tangent"),
    UNARY("sigmoid", SIGMOID, "1 / (1 + exp(-x))"),
    UNARY("erf", ERF, "the error function"),
    UNARY("erfc", ERFC, "1 - erf(x), accurate also for large x"),
    UNARY("sin", SIN, "the sine of x radians"),
    UNARY("cos", COS, "the cosine of x radians"),
    UNARY("tan", TAN, "the tangent of x radians"),
    UNARY("asin", ASIN, "the angle whose sine is x"),
    UNARY("acos", ACOS, "the angle whose cosine is x"),
    UNARY("atan", ATAN, "the angle whose tangent is x"),
    UNARY("sinh", SINH, "the hyperbolic sine"),
    UNARY("cosh", COSH, "the hyperbolic cosine"),
    UNARY("asinh", ASINH, "the inverse of sinh"),
    UNARY("acosh", ACOSH, "the inverse of cosh"),
    UNARY("atanh", ATANH, "the inverse of tanh"),
    SCALAR_ROW("atan2", ATAN2, 2, "(y, x)", rule_scalar, "the angle of the point (x, y)"),
    BINARY("hypot", HYPOT, "sqrt(a * a + b * b), without overflow"),
    UNARY("isnan", IS_NAN, "whether x is NaN"),
    {
        .name = "cast",
        .help = "cast(data): the data as dtype; integers wrap, floats truncate and saturate",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE | TRAIT_CAST,
        ATTRIBUTES(Cast, cast_specs),
        .rule = rule_cast,
        .compute = compute_cast,
        .share = share_cast,
        .lower = lower_cast,
    },
    {
        .name = "cast_like",
        .help = "cast_like(data, like): the data cast to the element type of like",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        .rule = rule_cast_like,
        .compute = compute_cast,
        .share = share_cast,
        .lower = lower_cast,
        .batch = batch_cast_like,
    },
    {
        .name = "reinterpret",
        .help = "reinterpret(data): the same bits, as another type of the same width",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        ATTRIBUTES(Cast, cast_specs),
        .rule = rule_reinterpret,
        .compute = compute_same_elements,
        .lower = lower_reinterpret,
    },
    {
        .name = "clip",
        .help = "clip(data): maximum(minimum(data, a_max), a_min)",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        ATTRIBUTES(Clip, clip_specs),
        .rule = rule_same_numbers,
        .compute = compute_clip,
        .lower = lower_clip,
    },
    {
        .name = "where",
        .help = "where(condition, a, b): a where the condition is not zero, and b elsewhere",
        ARGUMENTS(3),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        .rule = rule_where,
        .compute = compute_where,
        .lower = lower_where,
    },
};

const Family elementwise_family = {rows, COUNT_OF(rows)};
