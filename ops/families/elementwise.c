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
#define SCALAR_ROW(name_, op, arity, operands, rule_, gives, derivative_)                          \
    {.name = name_, .help = name_ operands ": " gives, ARGUMENTS(arity), .scalar = SCALAR_##op,    \
     .traits = TRAIT_ELEMENTWISE, .rule = rule_, .compute = compute_scalar, .lower = lower_scalar, \
     .faults = faults_scalar, .derivative = derivative_}
// clang-format on
#define UNARY(name, op, ...) SCALAR_ROW(name, op, 1, "(x)", rule_scalar, __VA_ARGS__)
#define BINARY(name, op, ...) SCALAR_ROW(name, op, 2, "(a, b)", rule_scalar, __VA_ARGS__)
#define SHARED_IF_TIED "where(%a == %b, 0.5f * %d, where(%x == %y, %d, 0f))"

static const Operator rows[] = {
    BINARY("add", ADD, "a + b", "%d"),
    BINARY("subtract", SUBTRACT, "a - b", "(%d, -%d)"),
    BINARY("multiply", MULTIPLY, "a * b", "(%d * %b, %d * %a)"),
    BINARY("divide", DIVIDE, "a / b; integers round toward zero", "(%d / %b, -(%d / %b) * %y)"),
    BINARY("mod", MOD, "the remainder of a / b, with the sign of a",
           "(%d, -%d * round((%a - %y) / %b))"),
    BINARY("floor_divide", FLOOR_DIVIDE, "a / b, rounded down", NO_DERIVATIVE),
    BINARY("floor_mod", FLOOR_MOD, "the remainder of a / b, with the sign of b",
           "(%d, -%d * round((%a - %y) / %b))"),
    BINARY("power", POWER, "a to the power of b",
           "(%d * %b * power(%a, where(%b == 0f, 0f, %b - 1f)), "
           "%d * %y * log(where(%a == 0f, 1f, %a)))"),
    BINARY("maximum", MAXIMUM, "the larger of a and b, or NaN if either is", SHARED_IF_TIED),
    BINARY("minimum", MINIMUM, "the smaller of a and b, or NaN if either is", SHARED_IF_TIED),
    BINARY("equal", EQUAL, "a == b", NULL),
    BINARY("not_equal", NOT_EQUAL, "a != b", NULL),
    BINARY("less", LESS, "a < b", NULL),
    BINARY("less_equal", LESS_EQUAL, "a <= b", NULL),
    BINARY("greater", GREATER, "a > b", NULL),
    BINARY("greater_equal", GREATER_EQUAL, "a >= b", NULL),
    BINARY("bitwise_and", AND, "the bits that are set in both", NULL),
    BINARY("bitwise_or", OR, "the bits that are set in either", NULL),
    BINARY("bitwise_xor", XOR, "the bits that are set in just one", NULL),
    UNARY("bitwise_not", NOT, "x with every bit flipped", NULL),
    BINARY("left_shift", SHIFT_LEFT, "the bits of a, b places higher", NULL),
    BINARY("right_shift", SHIFT_RIGHT, "the bits of a, b places lower; the sign is kept", NULL),
    SCALAR_ROW("logical_and", AND, 2, "(a, b)", rule_logical, "whether both are True", NULL),
    SCALAR_ROW("logical_or", OR, 2, "(a, b)", rule_logical, "whether either is True", NULL),
    SCALAR_ROW("logical_xor", XOR, 2, "(a, b)", rule_logical, "whether just one is True", NULL),
    SCALAR_ROW("logical_not", NOT, 1, "(x)", rule_logical, "whether x is False", NULL),
    UNARY("negative", NEGATE, "-x", "-%d"),
    UNARY("abs", ABS, "the magnitude of x", "%d * sign(%a)"),
    UNARY("sign", SIGN, "-1, 0 or 1", NO_DERIVATIVE),
    UNARY("floor", FLOOR, "x rounded down", NO_DERIVATIVE),
    UNARY("ceil", CEIL, "x rounded up", NO_DERIVATIVE),
    UNARY("trunc", TRUNC, "x rounded toward zero", NO_DERIVATIVE),
    UNARY("round", ROUND, "the nearest whole number; halves go away from zero", NO_DERIVATIVE),
    UNARY("sqrt", SQRT, "the square root", "0.5f * %d / %y"),
    UNARY("rsqrt", RSQRT, "1 / sqrt(x)", "-0.5f * %d * %y / %a"),
    UNARY("exp", EXP, "e to the power of x", "%d * %y"),
    UNARY("log", LOG, "the natural logarithm", "%d / %a"),
    UNARY("expm1", EXPM1, "exp(x) - 1, accurate also near 0", "%d * exp(%a)"),
    UNARY("log1p", LOG1P, "log(1 + x), accurate also near 0", "%d / (1f + %a)"),
    UNARY("log2", LOG2, "the logarithm to base 2", "%d / (%a * log(2f))"),
    UNARY("log10", LOG10, "the logarithm to base 10", "%d / (%a * log(10f))"),
    UNARY("softplus", SOFTPLUS, "log(1 + exp(x)), without overflow", "%d * sigmoid(%a)"),
    UNARY("tanh", TANH, "the hyperbolic tangent", "%d * (1f - %y * %y)"),
    UNARY("sigmoid", SIGMOID, "1 / (1 + exp(-x))", "%d * (%y * (1f - %y))"),
    UNARY("erf", ERF, "the error function", "%d * 1.1283791670955126f64 * exp(-%a * %a)"),
    UNARY("erfc", ERFC, "1 - erf(x), accurate also for large x",
          "%d * -1.1283791670955126f64 * exp(-%a * %a)"),
    UNARY("sin", SIN, "the sine of x radians", "%d * cos(%a)"),
    UNARY("cos", COS, "the cosine of x radians", "-%d * sin(%a)"),
    UNARY("tan", TAN, "the tangent of x radians", "%d * (1f + %y * %y)"),
    UNARY("asin", ASIN, "the angle whose sine is x", "%d * rsqrt(1f - %a * %a)"),
    UNARY("acos", ACOS, "the angle whose cosine is x", "-%d * rsqrt(1f - %a * %a)"),
    UNARY("atan", ATAN, "the angle whose tangent is x", "%d / (1f + %a * %a)"),
    UNARY("sinh", SINH, "the hyperbolic sine", "%d * cosh(%a)"),
    UNARY("cosh", COSH, "the hyperbolic cosine", "%d * sinh(%a)"),
    UNARY("asinh", ASINH, "the inverse of sinh", "%d / hypot(%a, 1f)"),
    UNARY("acosh", ACOSH, "the inverse of cosh", "%d * rsqrt(%a - 1f) * rsqrt(%a + 1f)"),
    UNARY("atanh", ATANH, "the inverse of tanh", "%d / (1f - %a * %a)"),
    SCALAR_ROW("atan2", ATAN2, 2, "(y, x)", rule_scalar, "the angle of the point (x, y)",
               "let %r = hypot(%a, %b); let %safe = where(%r == 0f, 1f, %r);"
               "(%d * (%b / %safe) / %safe, -%d * (%a / %safe) / %safe)"),
    BINARY("hypot", HYPOT, "sqrt(a * a + b * b), without overflow",
           "%d * (%x / where(%y == 0f, 1f, %y))"),
    UNARY("isnan", IS_NAN, "whether x is NaN", NULL),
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
        .derivative = "%d",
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
        .derivative = "(%d, ())",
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
        .derivative = "%d",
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
        .derivative = "where(%y == %a, %d, 0f)",
    },
    {
        .name = "where",
        .help = "where(condition, a, b): a where the condition is not zero, and b elsewhere",
        ARGUMENTS(3),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        .rule = rule_where,
        .compute = compute_where,
        .lower = lower_where,
        .derivative = "((), where(%a, %d, 0f), where(%a, 0f, %d))",
    },
};

const Family elementwise_family = {rows, COUNT_OF(rows)};
