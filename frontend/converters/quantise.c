// The conversions to and from quantised tensors, and the plain integer product.
#include "frontend/converters/quantise.h"

// A scale or zero point, ready to broadcast with input 0: it has one element, one for each place on
// an axis, or one for each block of places.
static const char *spread(Conversion *node, const Wire *wire) {
    const Wire *data = input(node, 0);
    int64_t block = int_attribute(node, "block_size", 0);
    if (known_rank(node, wire) == 0 || (wire->rank == 1 && wire->shape[0] == 1))
        return as_scalar(node, wire)->hole;
    int axis = known_axis(node, data, int_attribute(node, "axis", 1));
    if (block == 0)
        return along_axis(node, wire->hole, axis, data->rank);
    const char *places = positions_below(node, size_hole(node, data, axis));
    return subscript_axis(node, wire, axis, string_format("%s / %s", places, number(node, block)))
        ->hole;
}

const Wire *quantised(Conversion *node, const Wire *steps, const char *zero, DType dtype) {
    if (!dtype_is_integer(dtype) || dtype_size(dtype) > 2)
        refuse(node, "quantising to %s is not supported", dtype_name(dtype));
    const char *whole = round_to_even(node, cast_to(node, steps, DTYPE_FLOAT32))->hole;
    if (zero)
        whole = emit(node, "%s + cast(%s, dtype=\"float32\")", whole, zero)->hole;
    return emit(node, "cast(%s, dtype=%s)", whole, dtype_text(dtype));
}

static void convert_quantize(Conversion *node) {
    const Wire *scale = input(node, 1), *zero = optional_input(node, 2);
    DType precision = dtype_attribute(node, "precision", DTYPE_FLOAT32);
    if (!dtype_is_float(precision))
        refuse(node, "dividing in %s is not supported", dtype_name(precision));
    const char *data = cast_to(node, input(node, 0), precision)->hole;
    const Wire *steps = emit(node, "%s / %s", data, spread(node, cast_to(node, scale, precision)));
    DType dtype = dtype_attribute(node, "output_dtype", zero ? zero->dtype : DTYPE_UINT8);
    if (zero && zero->dtype != dtype)
        refuse(node, "output_dtype is %s, but the zero point is %s", dtype_name(dtype),
               dtype_name(zero->dtype));
    give_wire(node, quantised(node, steps, zero ? spread(node, zero) : NULL, dtype));
}

static void convert_dequantize(Conversion *node) {
    const Wire *scale = input(node, 1), *zero = optional_input(node, 2);
    const Wire *steps = cast_to(node, input(node, 0), DTYPE_FLOAT32);
    if (zero)
        steps =
            emit(node, "%s - %s", steps->hole, spread(node, cast_to(node, zero, DTYPE_FLOAT32)));
    const Wire *reals =
        emit(node, "%s * %s", steps->hole, spread(node, cast_to(node, scale, DTYPE_FLOAT32)));
    give_wire(node, cast_to(node, reals, dtype_attribute(node, "output_dtype", scale->dtype)));
}

static void convert_dynamic_quantize(Conversion *node) {
    const char *least = emit(node, "minimum(min($0), #0)")->hole;
    const Wire *scale =
        emit(node, "let $range = maximum(max($0), #0) - %s; where($range == #0, #1, $range / #255)",
             least);
    const Wire *zero =
        cast_to(node, round_to_even(node, emit(node, "-%s / %s", least, scale->hole)), DTYPE_UINT8);
    give_wire(node, quantised(node, emit(node, "$0 / %s", scale->hole), zero->hole, DTYPE_UINT8));
    give_wire(node, scale);
    give_wire(node, zero);
}

// A vector for the left operand of a product has one element for each row.
static const char *per_row(Conversion *node, const Wire *wire) {
    bool is_vector = known_rank(node, wire) == 1 && input(node, 0)->rank != 1;
    return is_vector ? along_axis(node, wire->hole, 0, 2) : wire->hole;
}

static const Wire *centred(Conversion *node, size_t index, size_t zero_index) {
    const Wire *wide = cast_to(node, input(node, index), DTYPE_INT32);
    if (!optional_input(node, zero_index))
        return wide;
    const Wire *zero = cast_to(node, input(node, zero_index), DTYPE_INT32);
    return emit(node, "%s - %s", wide->hole, index == 0 ? per_row(node, zero) : zero->hole);
}

static void convert_mat_mul_integer(Conversion *node) {
    const Wire *left = centred(node, 0, 2);
    give_wire(node, matrix_product(node, left, centred(node, 1, 3)));
}

static const Converter rows[] = {
    {"QuantizeLinear", 2, .convert = convert_quantize, .inert = "axis saturate"},
    {"DequantizeLinear", 2, .convert = convert_dequantize, .inert = "axis"},
    {"DynamicQuantizeLinear", 1, .convert = convert_dynamic_quantize},
    {"MatMulInteger", 2, .convert = convert_mat_mul_integer},
};

CONVERTER_FAMILY(quantise, rows);
