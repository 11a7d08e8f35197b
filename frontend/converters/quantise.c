// The conversions to and from quantised tensors.
#include "frontend/converters/quantise.h"

static bool is_single(const Conversion *node, const Wire *wire) {
    return known_rank(node, wire) == 0 || (wire->rank == 1 && wire->shape[0] == 1);
}

static int scales_axis(const Conversion *node) {
    return known_axis(node, input(node, 0), int_attribute(node, "axis", 1));
}

// A scale or zero point, ready to broadcast with input 0: it has one element, one for each place on
// an axis, or one for each block of places.
static const char *spread(Conversion *node, const Wire *wire) {
    const Wire *data = input(node, 0);
    int64_t block = int_attribute(node, "block_size", 0);
    if (is_single(node, wire))
        return as_scalar(node, wire)->hole;
    int axis = scales_axis(node);
    if (block == 0)
        return along_axis(node, wire->hole, axis, data->rank);
    const char *places = positions_below(node, size_hole(node, data, axis));
    return subscript_axis(node, wire, axis, string_format("%s / %s", places, number(node, block)))
        ->hole;
}

const Wire *quantised(Conversion *node, const Wire *steps, const char *zero, DType dtype) {
    if (!dtype_is_integer(dtype) || dtype_size(dtype) > 2)
        refuse(node, "quantising to %s is not supported", dtype_name(dtype));
    // A float32 this large has no fraction, so the sum rounds to the nearest even. It does so
    // for all that does not saturate anyway.
    const char *whole =
        emit(node, "(%s + 12582912f) - 12582912f", cast_to(node, steps, DTYPE_FLOAT32)->hole)->hole;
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
    Wire *result =
        (Wire *)cast_to(node, reals, dtype_attribute(node, "output_dtype", scale->dtype));
    if (result->dtype == DTYPE_FLOAT32 && scale->dtype == DTYPE_FLOAT32)
        result->quantised = NEW_WITH(
            Quantised, input(node, 0), scale, zero, is_single(node, scale) ? -1 : scales_axis(node),
            is_single(node, scale) ? 0 : int_attribute(node, "block_size", 0));
    give_wire(node, result);
}

static void convert_dynamic_quantize(Conversion *node) {
    const char *least = emit(node, "minimum(min($0), #0)")->hole;
    const Wire *scale =
        emit(node, "let $range = maximum(max($0), #0) - %s; where($range == #0, #1, $range / #255)",
             least);
    const Wire *zero =
        quantised(node, emit(node, "-%s / %s", least, scale->hole), NULL, DTYPE_UINT8);
    give_wire(node, quantised(node, emit(node, "$0 / %s", scale->hole), zero->hole, DTYPE_UINT8));
    give_wire(node, scale);
    give_wire(node, zero);
}

static const Converter rows[] = {
    {"QuantizeLinear", 2, .convert = convert_quantize, .inert = "axis saturate"},
    {"DequantizeLinear", 2, .convert = convert_dequantize, .inert = "axis", .takes_4_bits = true},
    {"DynamicQuantizeLinear", 1, .convert = convert_dynamic_quantize},
};

CONVERTER_FAMILY(quantise, rows);
