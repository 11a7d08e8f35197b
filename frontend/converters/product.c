// Matrix products.
#include "frontend/converters/quantise.h"

#include <ctype.h>
#include <math.h>

static const Wire *product_of(Conversion *node, const Wire *left, const Wire *right) {
    const Wire *sums = dequantised_product(node, "MatMulInteger", left, right, right->rank - 1, 1);
    return sums ? sums : matrix_product(node, left, as_encoded(node, right, -2, false));
}

// A quantised weight stays so.
static const Wire *times_transposed(Conversion *node, const Wire *left, const Wire *right) {
    if (left->quantised && right->quantised && right->rank == 2) {
        Quantised turned = *right->quantised;
        turned.codes = move_axis(node, turned.codes, 0, 1);
        turned.axis = turned.axis < 0 ? -1 : 1 - turned.axis;
        Wire weight = {.rank = 2, .shape = turned.codes->shape, .quantised = &turned};
        const Wire *sums = dequantised_product(node, "MatMulInteger", left, &weight, 1, 1);
        if (sums)
            return sums;
    }
    return emit(node, "nn.dense(%s, %s)", left->hole, as_encoded(node, right, -1, false)->hole);
}

static void convert_mat_mul(Conversion *node) {
    give_wire(node, product_of(node, input(node, 0), input(node, 1)));
}

static const Wire *scaled(Conversion *node, const Wire *wire, const char *attribute) {
    double factor = real_attribute(node, attribute, 1);
    if (!dtype_is_float(wire->dtype) && factor != trunc(factor))
        refuse(node, "%s=%g is not supported on integers", attribute, factor);
    return factor == 1 ? wire
                       : emit(node, "%s * %s", wire->hole, real_hole(node, wire->dtype, factor));
}

static void convert_gemm(Conversion *node) {
    const Wire *bias = optional_input(node, 2);
    const Wire *left = input(node, 0);
    if (int_attribute(node, "transA", 0) && left->rank != 1)
        left = move_axis(node, node->opset < 29 ? with_rank(node, left, 2) : left, -1, -2);
    const Wire *product = int_attribute(node, "transB", 0)
                              ? times_transposed(node, left, input(node, 1))
                          : input(node, 1)->quantised ? product_of(node, left, input(node, 1))
                                                      : times_matrix(node, left, input(node, 1));
    product = scaled(node, product, "alpha");
    if (real_attribute(node, "beta", 1) != 0 && bias)
        give(node, "%s + %s", product->hole, scaled(node, bias, "beta")->hole);
    else
        give_wire(node, product);
}

static void convert_einsum(Conversion *node) {
    const char *equation = string_attribute(node, "equation", "");
    for (const char *at = equation; *at; at++)
        if (!(isalpha((unsigned char)*at) || strchr(" ,.->", *at)))
            refuse(node, "its equation has a character that is no letter");
    Wires operands = {0};
    EACH(i, node->inputs)
        PUSH(operands, input(node, i));
    give(node, "einsum(%s, equation=\"%s\")", tuple_text(operands), equation);
}

// A loop over the choices, so that no expert's matrix is copied.
static void convert_grouped_mat_mul(Conversion *node) {
    const Wire *weights = with_rank(node, input(node, 1), 3);
    const Wire *groups = with_rank(node, input(node, 2), 2);
    bool is_transposed = int_attribute(node, "transB", 0);
    const char *choices = size_hole(node, groups, 1);
    const Wire *products =
        emit(node,
             "@scan(fn ($done, $group) { ($done + 1i64,"
             "nn.matmul($0[$done / %s], %s[$group], transpose_b=%s)) }, 0i64, reshape(%s, "
             "newshape=[-1])).1",
             choices, weights->hole, flag_text(is_transposed), groups->hole);
    products = reshape_to(node, products,
                          SIZES(size_hole(node, groups, 0), choices,
                                size_hole(node, weights, is_transposed ? 1 : 2)));
    give(node, "%s%s", products->hole, optional_input(node, 3) ? " + $3[$2]" : "");
}

static const Converter rows[] = {
    {"GroupedMatMul", 3, .convert = convert_grouped_mat_mul, .rounds = "0"},
    {"MatMul", 2, .convert = convert_mat_mul},
    {"Gemm", 2, .convert = convert_gemm, .rounds = "0"},
    {"Einsum", 1, .convert = convert_einsum, .rounds = "0"},
};

CONVERTER_FAMILY(product, rows);
