// Operators on quantised tensors. Products are sums of integers, which are then scaled. The others
// are their float operators, between the two conversions.
#include "frontend/converters/quantise.h"

static const char *real_of(Conversion *node, size_t index) {
    return cast_to(node, input(node, index), DTYPE_FLOAT32)->hole;
}

// A scale or zero point that serves the whole tensor.
static const char *single(Conversion *node, size_t index) {
    return as_scalar(node, cast_to(node, input(node, index), DTYPE_FLOAT32))->hole;
}

// An input that its scale and its optional zero point follow.
static const Wire *dequantised_input(Conversion *node, size_t index) {
    const char *steps = real_of(node, index);
    if (optional_input(node, index + 2))
        steps = emit(node, "%s - %s", steps, single(node, index + 2))->hole;
    return emit(node, "%s * %s", steps, single(node, index + 1));
}

// The result's optional zero point follows its scale. Without one it has the type of `like`.
static void give_steps(Conversion *node, const Wire *steps, size_t scale, const Wire *like) {
    const Wire *zero = optional_input(node, scale + 1);
    give_wire(node, quantised(node, steps, zero ? as_scalar(node, zero)->hole : NULL,
                              (zero ? zero : like)->dtype));
}

static void give_requantised(Conversion *node, const Wire *reals, size_t scale, const Wire *like) {
    give_steps(node, emit(node, "%s / %s", reals->hole, single(node, scale)), scale, like);
}

#define WIRES(...)                                                                                 \
    ((Wires){(const Wire *[]){__VA_ARGS__}, COUNT_OF(((const Wire *[]){__VA_ARGS__})), 0})

// ---- Around a float operator

// The row's template names that operator, and its variant counts the quantised operands.
static void convert_around(Conversion *node) {
    Wires reals = {0};
    while (reals.count < (size_t)node->row->variant)
        PUSH(reals, dequantised_input(node, 3 * reals.count));
    give_requantised(node, convert_as(node, node->row->template, reals).items[0], 3 * reals.count,
                     input(node, 0));
}

static void convert_pool(Conversion *node) {
    const Wire *data = dequantised_input(node, 0);
    bool is_last = int_attribute(node, "channels_last", 0);
    data =
        convert_as(node, node->row->template, WIRES(is_last ? move_axis(node, data, -1, 1) : data))
            .items[0];
    give_requantised(node, is_last ? move_axis(node, data, 1, -1) : data, 3, input(node, 0));
}

// `opset` says whether the axes from `axis` on count as one, as they did before opset 13.
static void convert_softmax(Conversion *node) {
    const Wire *data = dequantised_input(node, 0), *rows = data;
    int axis = known_axis(node, data, int_attribute(node, "axis", -1));
    if (required_int_attribute(node, "opset") < 13) {
        rows = flatten_at(node, data, axis);
        axis = 1;
    }
    give_requantised(
        node, emit(node, "reshape_like(nn.softmax(%s, axis=%d), %s)", rows->hole, axis, data->hole),
        3, input(node, 0));
}

static void convert_concat(Conversion *node) {
    Wires reals = {0};
    for (size_t index = 2; index < node->inputs.count; index += 3)
        PUSH(reals, dequantised_input(node, index));
    give_requantised(node, convert_as(node, "Concat", reals).items[0], 0, input(node, 2));
}

static void convert_where(Conversion *node) {
    const char *yes = dequantised_input(node, 1)->hole, *no = dequantised_input(node, 4)->hole;
    give_requantised(node, emit(node, "where($0, %s, %s)", yes, no), 7, input(node, 1));
}

// ---- Products

// The operands are inputs 0 and 3, and each one's scale and zero point follow it.
static const Wire *integer_sums(Conversion *node, const char *name, const Wire *a, const Wire *b) {
    return convert_as(node, name, WIRES(a, b, optional_input(node, 2), optional_input(node, 5)))
        .items[0];
}

// A vector for the left operand has one element for each row.
static const char *left_scale(Conversion *node, size_t index) {
    const Wire *scale = cast_to(node, input(node, index), DTYPE_FLOAT32);
    bool is_vector = known_rank(node, scale) == 1 && input(node, 0)->rank != 1;
    return is_vector ? along_axis(node, scale->hole, 0, 2) : scale->hole;
}

static const Wire *scaled(Conversion *node, const Wire *sums, const char *factor) {
    return emit(node, "cast(%s, dtype=\"float32\") * (%s)", sums->hole, factor);
}

static void convert_mat_mul(Conversion *node) {
    const Wire *sums = integer_sums(node, "MatMulInteger", input(node, 0), input(node, 3));
    const char *factor =
        string_format("%s * %s / %s", left_scale(node, 1), real_of(node, 4), single(node, 6));
    give_steps(node, scaled(node, sums, factor), 6, input(node, 0));
}

static void convert_conv(Conversion *node) {
    const Wire *sums = integer_sums(node, "ConvInteger", input(node, 0), input(node, 3));
    if (optional_input(node, 8))
        sums = emit(node, "nn.bias_add(%s, $8)", sums->hole);
    const Wire *factors = emit(node, "reshape(%s * %s / %s, newshape=[-1])", single(node, 1),
                               real_of(node, 4), single(node, 6));
    give_steps(node, scaled(node, sums, along_axis(node, factors->hole, 1, known_rank(node, sums))),
               6, input(node, 0));
}

static void convert_gemm(Conversion *node) {
    const Wire *a = with_rank(node, input(node, 0), 2), *b = with_rank(node, input(node, 3), 2);
    a = int_attribute(node, "transA", 0) ? move_axis(node, a, 0, 1) : a;
    b = int_attribute(node, "transB", 0) ? move_axis(node, b, 0, 1) : b;
    const Wire *sums = integer_sums(node, "MatMulInteger", a, b);
    if (optional_input(node, 6))
        sums = emit(node, "%s + $6", sums->hole);
    const char *alpha = real_hole(node, DTYPE_FLOAT32, real_attribute(node, "alpha", 1));
    const char *factor = string_format("%s * %s * %s", alpha, single(node, 1), real_of(node, 4));
    if (optional_input(node, 7))
        give_steps(node, scaled(node, sums, string_format("%s / %s", factor, single(node, 7))), 7,
                   a);
    else
        give_wire(node, scaled(node, sums, factor));
}

static void give_biased(Conversion *node, const Wire *reals, size_t bias, DType dtype) {
    if (optional_input(node, bias))
        reals = emit(node, "%s + %s", reals->hole, real_of(node, bias));
    give_wire(node, cast_to(node, reals, dtype));
}

static void convert_mat_mul_to_float(Conversion *node) {
    Wires operands =
        WIRES(input(node, 0), input(node, 1), optional_input(node, 4), optional_input(node, 5));
    const Wire *sums = convert_as(node, "MatMulInteger", operands).items[0];
    const char *factor = string_format("%s * %s", left_scale(node, 2), real_of(node, 3));
    give_biased(node, scaled(node, sums, factor), 6, input(node, 2)->dtype);
}

static void convert_dynamic_mat_mul(Conversion *node) {
    Wires a = convert_as(node, "DynamicQuantizeLinear", inputs_from(node, 0, 1));
    Wires operands = WIRES(a.items[0], input(node, 1), a.items[2], optional_input(node, 3));
    const Wire *sums = convert_as(node, "MatMulInteger", operands).items[0];
    const char *factor = string_format("%s * %s", a.items[1]->hole, real_of(node, 2));
    give_biased(node, scaled(node, sums, factor), 4, DTYPE_FLOAT32);
}

// clang-format off
#define AROUND(name, operands)                                                                     \
    {ORT "QLinear" name, 2, .convert = convert_around, .template = name, .variant = (operands)}
// clang-format on

static const Converter rows[] = {
    {"QLinearMatMul", 8, .convert = convert_mat_mul},
    {"QLinearConv", 8, .convert = convert_conv},
    {ORT "QGemm", 6, .convert = convert_gemm},
    {ORT "MatMulIntegerToFloat", 4, .convert = convert_mat_mul_to_float},
    {ORT "DynamicQuantizeMatMul", 3, .convert = convert_dynamic_mat_mul},
    AROUND("Add", 2),
    AROUND("Mul", 2),
    AROUND("Sigmoid", 1),
    AROUND("LeakyRelu", 1),
    {ORT "QLinearAveragePool", 2, .convert = convert_pool, .template = "AveragePool"},
    {ORT "QLinearGlobalAveragePool", 2, .convert = convert_pool, .template = "GlobalAveragePool"},
    {ORT "QLinearSoftmax", 2, .convert = convert_softmax},
    {ORT "QLinearConcat", 4, .convert = convert_concat},
    {ORT "QLinearWhere", 9, .convert = convert_where},
};

CONVERTER_FAMILY(quantised, rows);
