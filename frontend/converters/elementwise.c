// Arithmetic, comparisons, casts and activations.
#include "frontend/converters/activation.h"
#include "frontend/converters/compose.h"

#include <math.h>

// The row's template names the operator that joins two inputs.
static const Wire *join_inputs(Conversion *node) {
    const Wire *total = input(node, 0);
    for (size_t i = 1; i < node->inputs.count; i++)
        total = emit(node, "%s(%s, %s)", node->row->template, total->hole, input(node, i)->hole);
    return total;
}

static void convert_variadic(Conversion *node) { give_wire(node, join_inputs(node)); }

static void convert_mean(Conversion *node) {
    give(node, "%s / #%zu", join_inputs(node)->hole, node->inputs.count);
}

static void convert_mod(Conversion *node) {
    give(node, "%s($0, $1)", int_attribute(node, "fmod", 0) ? "mod" : "floor_mod");
}

static bool is_float32_constant(const Wire *wire) {
    Reals values = {0};
    bool fits = constant_reals(wire, &values);
    EACH(i, values)
        fits &= fabs(values.items[i]) < 0x1p24 && (float)values.items[i] == values.items[i];
    return fits;
}

// A type that holds both operands.
static DType power_dtype(const Wire *base, const Wire *exponent) {
    if (base->dtype == exponent->dtype ||
        (dtype_is_float(base->dtype) && is_float32_constant(exponent)))
        return base->dtype;
    return dtype_is_float(base->dtype) || dtype_is_float(exponent->dtype) ? DTYPE_FLOAT64
                                                                          : DTYPE_INT64;
}

static void convert_pow(Conversion *node) {
    const Wire *base = input(node, 0), *exponent = input(node, 1);
    Reals values;
    bool is_single = exponent->rank == 0 || (exponent->rank == 1 && base->rank > 0);
    if (is_single && constant_reals(exponent, &values) && values.count == 1 &&
        values.items[0] == 2) {
        give(node, "$0 * $0");
        return;
    }
    DType dtype = power_dtype(base, exponent);
    const char *left = cast_to(node, base, dtype)->hole;
    const Wire *power = emit(node, "power(%s, %s)", left, cast_to(node, exponent, dtype)->hole);
    give_wire(node, cast_to(node, power, base->dtype));
}

static void convert_round(Conversion *node) {
    give_wire(node, round_to_even(node, input(node, 0)));
}

static void convert_bit_cast(Conversion *node) {
    DType dtype = dtype_from_onnx(node, required_int_attribute(node, "to"));
    if (input(node, 0)->dtype == DTYPE_BOOL && dtype_size(dtype) == 1)
        give_wire(node, cast_to(node, input(node, 0), dtype));
    else
        give(node, "reinterpret($0, dtype=%s)", dtype_text(dtype));
}

static void convert_bit_shift(Conversion *node) {
    if (!*string_attribute(node, "direction", ""))
        refuse(node, "attribute direction is missing");
    bool is_right = choice_attribute(node, "direction", CHOICES("LEFT", "RIGHT"));
    give(node, "%s_shift($0, $1)", is_right ? "right" : "left");
}

static void convert_is_inf(Conversion *node) {
    bool positive = int_attribute(node, "detect_positive", 1);
    bool negative = int_attribute(node, "detect_negative", 1);
    if (positive && negative)
        give(node, "abs($0) == #inf");
    else if (positive || negative)
        give(node, "%s$0 == #inf", negative ? "-" : "");
    else
        give(node, "$0 > #inf");
}

static void convert_cast(Conversion *node) {
    DType dtype = dtype_from_onnx(node, required_int_attribute(node, "to"));
    give_wire(node, cast_to(node, input(node, 0), dtype));
}

static void convert_cast_like(Conversion *node) {
    give_wire(node, cast_to(node, input(node, 0), input(node, 1)->dtype));
}

// The upper bound wins over a lower one that is above it.
static void convert_clip(Conversion *node) {
    static const char *const bounds[] = {"min", "max"}, *const limiters[] = {"maximum", "minimum"};
    const Wire *data = input(node, 0);
    for (size_t side = 0; side < 2; side++) {
        const Wire *bound = optional_input(node, 1 + side);
        if (bound || has_attribute(node, bounds[side]))
            data =
                emit(node, "%s(%s, %s)", limiters[side], data->hole,
                     bound ? as_scalar(node, bound)->hole : string_format("#%s=0", bounds[side]));
    }
    give_wire(node, data);
}

static bool is_constant_zero(const Wire *wire) {
    Reals values;
    return constant_reals(wire, &values) && values.count == 1 && values.items[0] == 0;
}

static void convert_dropout(Conversion *node) {
    const Wire *ratio = optional_input(node, 1), *training = optional_input(node, 2);
    if (training && !is_constant_zero(training) && !is_constant_zero(ratio))
        refuse(node, "training_mode is not supported");
    give_wire(node, input(node, 0));
    if (wants_output(node, 1)) {
        const Wire *mask = emit(node, "ones_like($0)");
        give_wire(node, node->opset < 10 ? mask : cast_to(node, mask, DTYPE_BOOL));
    }
}

static void convert_leaky_relu(Conversion *node) {
    give(node, "nn.leaky_relu($0, alpha=%s)", real_text(real_attribute(node, "alpha", 0.01)));
}

// Far below zero 1 + erf(x) and 1 + tanh(x) cancel, so they are erfc(-x) and 2 * sigmoid(2 * x).
// GeGLU's template multiplies the result by the second input.
static void convert_gelu(Conversion *node) {
    give(node, "let $x = $0; %s%s",
         gelu_text(choice_attribute(node, "approximate", CHOICES("none", "tanh"))),
         node->row->template);
}

static void convert_shrink(Conversion *node) {
    DType dtype = input(node, 0)->dtype, real = dtype_is_float(dtype) ? dtype : DTYPE_FLOAT64;
    const char *data = cast_to(node, input(node, 0), real)->hole;
    const char *bias = real_hole(node, real, real_attribute(node, "bias", 0));
    const char *limit = real_hole(node, real, real_attribute(node, "lambd", 0.5));
    const Wire *shrunk =
        emit(node, "let $x = %s; where($x < -%s, $x + %s, where($x > %s, $x - %s, %s))", data,
             limit, bias, limit, bias, real_hole(node, real, 0));
    give_wire(node, cast_to(node, shrunk, dtype));
}

static const Converter rows[] = {
    {"Add", 2, .template = "$0 + $1"},
    {"Sub", 2, .template = "$0 - $1"},
    {"Mul", 2, .template = "$0 * $1"},
    {"Div", 2, .template = "$0 / $1"},
    {"Mod", 2, .convert = convert_mod},
    {"Pow", 2, .convert = convert_pow, .rounds = "0"},
    {"Sum", 1, .convert = convert_variadic, .template = "add", .rounds = "0"},
    {"Max", 1, .convert = convert_variadic, .template = "maximum"},
    {"Min", 1, .convert = convert_variadic, .template = "minimum"},
    {"Mean", 1, .convert = convert_mean, .template = "add", .rounds = "0"},
    {"Neg", 1, .template = "negative($0)"},
    {"Abs", 1, .template = "abs($0)"},
    {"Sign", 1, .template = "sign($0)"},
    {"Floor", 1, .template = "floor($0)"},
    {"Ceil", 1, .template = "ceil($0)"},
    {"Round", 1, .convert = convert_round},
    {"Reciprocal", 1, .template = "#1 / $0"},
    {"Sqrt", 1, .template = "sqrt($0)"},
    {"Exp", 1, .template = "exp($0)"},
    {"Log", 1, .template = "log($0)"},
    {"Expm1", 1, .template = "expm1($0)"},
    {"Log1p", 1, .template = "log1p($0)"},
    {"Erf", 1, .template = "erf($0)"},
    {"Sin", 1, .template = "sin($0)"},
    {"Cos", 1, .template = "cos($0)"},
    {"Tan", 1, .template = "tan($0)"},
    {"Asin", 1, .template = "asin($0)"},
    {"Acos", 1, .template = "acos($0)"},
    {"Atan", 1, .template = "atan($0)"},
    {"Sinh", 1, .template = "sinh($0)"},
    {"Cosh", 1, .template = "cosh($0)"},
    {"Tanh", 1, .template = "tanh($0)"},
    {"Asinh", 1, .template = "asinh($0)"},
    {"Acosh", 1, .template = "acosh($0)"},
    {"Atanh", 1, .template = "atanh($0)"},
    {"Equal", 2, .template = "$0 == $1"},
    {"Less", 2, .template = "$0 < $1"},
    {"LessOrEqual", 2, .template = "$0 <= $1"},
    {"Greater", 2, .template = "$0 > $1"},
    {"GreaterOrEqual", 2, .template = "$0 >= $1"},
    {"IsNaN", 1, .template = "isnan($0)"},
    {"IsInf", 1, .convert = convert_is_inf},
    {"Not", 1, .template = "logical_not($0)"},
    {"And", 2, .template = "logical_and($0, $1)"},
    {"Or", 2, .template = "logical_or($0, $1)"},
    {"Xor", 2, .template = "logical_xor($0, $1)"},
    {"BitwiseNot", 1, .template = "bitwise_not($0)"},
    {"BitwiseAnd", 2, .template = "bitwise_and($0, $1)"},
    {"BitwiseOr", 2, .template = "bitwise_or($0, $1)"},
    {"BitwiseXor", 2, .template = "bitwise_xor($0, $1)"},
    {"BitShift", 2, .convert = convert_bit_shift},
    {"Where", 3, .template = "where($0, $1, $2)"},
    {"Cast", 1, .convert = convert_cast, .inert = "saturate round_mode"},
    {"CastLike", 2, .convert = convert_cast_like, .inert = "saturate round_mode"},
    {"BitCast", 1, .convert = convert_bit_cast},
    {"Clip", 1, .convert = convert_clip},
    {"Dropout", 1, .convert = convert_dropout, .inert = "ratio seed"},
    {"Relu", 1, .template = "nn.relu($0)"},
    {"LeakyRelu", 1, .convert = convert_leaky_relu, .rounds = "0"},
    {"PRelu", 2, .template = "where($0 < #0, $0 * $1, $0)"},
    {"ThresholdedRelu", 1, .template = "where($0 > #alpha=1, $0, #0)", .rounds = "0"},
    {"Elu", 1, .template = "where($0 < #0, #alpha=1 * expm1($0), $0)", .rounds = "0"},
    {"Selu", 1,
     .template =
         "#gamma=1.0507010221481323 * where($0 > #0, $0, #alpha=1.6732631921768188 * expm1($0))",
     .rounds = "0"},
    {"Celu", 1, .template = "nn.relu($0) + minimum(#alpha=1 * expm1($0 / #alpha=1), #0)",
     .rounds = "0"},
    {"Gelu", 1, .convert = convert_gelu, .template = "", .rounds = "0"},
    {"GeGLU", 2, .convert = convert_gelu, .template = " * $1", .rounds = "0"},
    {"Sigmoid", 1, .template = "sigmoid($0)"},
    {"HardSigmoid", 1, .template = "clip(#alpha=0.2 * $0 + #beta=0.5, a_min=0, a_max=1)",
     .rounds = "0"},
    {"Swish", 1, .template = "$0 * sigmoid(#alpha=1 * $0)", .rounds = "0"},
    {"SwiGLU", 2, .template = "$0 * sigmoid(#alpha=1 * $0) * $1", .rounds = "0"},
    {"HardSwish", 1, .template = "$0 * clip($0 / #6 + #0.5, a_min=0, a_max=1)", .rounds = "0"},
    {"Softplus", 1, .template = "softplus($0)"},
    {"Mish", 1, .template = "$0 * tanh(softplus($0))", .rounds = "0"},
    {"Softsign", 1, .template = "$0 / (#1 + abs($0))", .rounds = "0"},
    {"Shrink", 1, .convert = convert_shrink, .rounds = "0"},
};

CONVERTER_FAMILY(elementwise, rows);
