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

static Wires wires_of(size_t count, const Wire *const *items) {
    Wires wires = {0};
    while (wires.count < count)
        PUSH(wires, items[wires.count]);
    return wires;
}

#define WIRES(...)                                                                                 \
    wires_of(COUNT_OF(((const Wire *[]){__VA_ARGS__})), (const Wire *[]){__VA_ARGS__})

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

// ---- Quantised weights of float operators

// They come by direction, input and gate; their scales by direction, and perhaps by gate.
static const Wire *recurrent_weights(Conversion *node, size_t index, size_t scale) {
    const char *steps = cast_to(node, with_rank(node, input(node, index), 3), DTYPE_FLOAT32)->hole;
    return emit(
        node,
        "transpose((%s - reshape(%s, newshape=[0, 1, -1])) * reshape(%s, newshape=[0, 1, -1]),"
        "axes=[0, 2, 1])",
        steps, real_of(node, scale + 1), real_of(node, scale));
}

static void convert_dynamic_lstm(Conversion *node) {
    enum { W = 1, R, FLOAT_INPUTS = 8, W_SCALE = FLOAT_INPUTS, R_SCALE = 10 };
    Wires inputs = inputs_from(node, 0, FLOAT_INPUTS);
    inputs.items[W] = recurrent_weights(node, W, W_SCALE);
    inputs.items[R] = recurrent_weights(node, R, R_SCALE);
    Wires outputs = convert_as(node, "LSTM", inputs);
    EACH(i, outputs)
        give_wire(node, outputs.items[i]);
}

static int64_t size_attribute(const Conversion *node, const char *name, int64_t fallback) {
    int64_t size = int_attribute(node, name, fallback);
    if (size < 1 || size > INT32_MAX)
        refuse(node, "%s is missing or out of range", name);
    return size;
}

static int bits_attribute(const Conversion *node) {
    int64_t bits = int_attribute(node, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        refuse(node, "bits is %lld, but must be 2, 4 or 8", (long long)bits);
    return (int)bits;
}

// The codes that the bytes of the last axis hold, lowest bits first, as float32.
static const Wire *unpacked(Conversion *node, const Wire *bytes, int bits) {
    if (bytes->dtype != DTYPE_UINT8)
        refuse(node, "codes must be packed in uint8, not %s", dtype_name(bytes->dtype));
    Ints shape = {0};
    while ((int)shape.count < known_rank(node, bytes) - 1)
        PUSH(shape, 0);
    PUSH(shape, -3);
    if (bits < 8)
        bytes = emit(
            node,
            "reshape(bitwise_and(right_shift(expand_dims(%s, axis=-1), [%s]), %du8), newshape=%s)",
            bytes->hole, bits == 4 ? "0u8, 4u8" : "0u8, 2u8, 4u8, 6u8", (1 << bits) - 1,
            ints_text(shape));
    return cast_to(node, bytes, DTYPE_FLOAT32);
}

static void convert_mat_mul_n_bits(Conversion *node) {
    enum { DATA, CODES, SCALES, ZEROS, BIAS = 5 };
    if (int_attribute(node, "weight_prepacked", 0))
        refuse(node, "weights that are packed for a GPU are not supported");
    int bits = bits_attribute(node);
    long long depth = size_attribute(node, "K", 0), columns = size_attribute(node, "N", 0);
    long long block = size_attribute(node, "block_size", 0), blocks = (depth + block - 1) / block;
    const Wire *bytes =
        emit(node, "reshape($1, newshape=[%lld, %lld, %lld])", columns, blocks, block * bits / 8);
    const Wire *zeros = optional_input(node, ZEROS);
    const char *zero = real_hole(node, DTYPE_FLOAT32, 1 << (bits - 1));
    if (zeros) {
        zeros = emit(node, "reshape($3, newshape=[%lld, -1])", columns);
        zeros = dtype_is_float(zeros->dtype) ? zeros : unpacked(node, zeros, bits);
        zero = emit(node, "expand_dims(%s, axis=2)", slice_axis(node, zeros, 1, 0, blocks)->hole)
                   ->hole;
    }
    const Wire *weights =
        emit(node, "reshape((%s - %s) * reshape($2, newshape=[%lld, %lld, 1]), newshape=[0, -3])",
             unpacked(node, bytes, bits)->hole, zero, columns, blocks);
    give_biased(node, emit(node, "nn.dense($0, %s)", slice_axis(node, weights, 1, 0, depth)->hole),
                BIAS, DTYPE_FLOAT32);
}

// Only the rows that are picked are decoded. An index that is out of range gives zeros.
static void convert_gather_quantised(Conversion *node) {
    enum { CODES, INDICES, SCALES, ZEROS };
    const Wire *table = input(node, CODES);
    int bits = bits_attribute(node), last = known_rank(node, table) - 1;
    if (known_axis(node, table, int_attribute(node, "gather_axis", 0)) != 0 || last < 1 ||
        known_axis(node, table, int_attribute(node, "quantize_axis", 1)) != last)
        refuse(node, "it must gather on the first axis, and have its blocks on the last");
    const char *count = size_hole(node, table, 0);
    const char *rows =
        emit(node, "let $i = cast($1, dtype=\"int64\"); where($i < 0i64, $i + %s, $i)", count)
            ->hole;
    const Wire *codes = unpacked(node, emit(node, "take($0, %s, axis=0)", rows), bits);
    const char *blocks =
        emit(node, "%s / %s", positions_below(node, size_hole(node, codes, codes->rank - 1)),
             number(node, size_attribute(node, "block_size", 128)))
            ->hole;
    const char *zero = real_hole(node, DTYPE_FLOAT32, 1 << (bits - 1));
    if (optional_input(node, ZEROS))
        zero = subscript_axis(node, unpacked(node, emit(node, "take($3, %s, axis=0)", rows), bits),
                              codes->rank - 1, blocks)
                   ->hole;
    const Wire *scales =
        subscript_axis(node, emit(node, "take($2, %s, axis=0)", rows), codes->rank - 1, blocks);
    give(node,
         "where(expand_dims(%s >= 0i64 && %s < %s, axis=-1, num_newaxis=%d), (%s - %s) * %s, 0f)",
         rows, rows, count, last, codes->hole, zero, scales->hole);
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
    {ORT "DynamicQuantizeLSTM", 3, .convert = convert_dynamic_lstm},
    {ORT "MatMulNBits", 3, .convert = convert_mat_mul_n_bits, .inert = "accuracy_level",
     .rounds = "0"},
    {ORT "GatherBlockQuantized", 3, .convert = convert_gather_quantised, .rounds = "2"},
};

CONVERTER_FAMILY(quantised, rows);
