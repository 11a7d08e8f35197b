#include "kernel/half.h"

#include "kernel/formulas.h"

// Bit patterns, of float32 where the name does not say HALF.
enum {
    SPARE_BITS = 13,    // by which a float32's fraction is longer
    REBIAS = 112 << 23, // the difference of the two exponents' biases
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    HALF_LEAST_NORMAL = 0x400,
    LEAST_NORMAL = 0x38800000, // 2^-14
    TOO_LARGE = 0x47800000,    // 2^16
    INFINITE = 0x7f800000,
    ONE_HALF = 0x3f000000, // whose last bit is worth 2^-24, as a denormal float16's is
};

Wire build_from_half(Builder *builder, Wire half) {
    Wire bits = build_cast(builder, build_bits(builder, half, DTYPE_INT16), DTYPE_INT32);
    Wire size = bitwise(builder, SCALAR_AND, bits, HALF_SIGN - 1);
    Wire bias =
        build_select(builder, compare(builder, SCALAR_LESS, size, HALF_INFINITY),
                     build_like(builder, bits, REBIAS), build_like(builder, bits, 2 * REBIAS));
    Wire normal = build_add(builder, bitwise(builder, SCALAR_SHIFT_LEFT, size, SPARE_BITS), bias);
    Wire denormal = times(builder, build_cast(builder, size, DTYPE_FLOAT32), 0x1p-24);
    denormal = build_bits(builder, denormal, DTYPE_INT32);
    Wire is_denormal = compare(builder, SCALAR_LESS, size, HALF_LEAST_NORMAL);
    Wire sign = bitwise(builder, SCALAR_AND, bits, INT32_MIN);
    bits = build_primitive(builder, SCALAR_OR, sign,
                           build_select(builder, is_denormal, denormal, normal));
    return build_bits(builder, bits, DTYPE_FLOAT32);
}

// The float32 next to x whose last bit is odd, unless one equals x. It is on the same side as x of
// every tie between two float16s, so rounding it again does no harm.
static Wire rounded_to_odd(Builder *builder, Wire x) {
    Wire nearest = build_cast(builder, x, DTYPE_FLOAT32), size = unary(builder, SCALAR_ABS, x);
    Wire found = unary(builder, SCALAR_ABS, build_cast(builder, nearest, DTYPE_FLOAT64));
    Wire is_above =
        build_cast(builder, build_primitive(builder, SCALAR_GREATER, found, size), DTYPE_INT32);
    Wire is_off =
        build_cast(builder, build_primitive(builder, SCALAR_NOT_EQUAL, found, size), DTYPE_INT32);
    Wire cut = build_subtract(builder, build_bits(builder, nearest, DTYPE_INT32), is_above);
    return build_bits(builder, build_primitive(builder, SCALAR_OR, cut, is_off), DTYPE_FLOAT32);
}

// An integer that float32 would round is too large for float16 either way.
Wire build_to_half(Builder *builder, Wire value) {
    Wire x = value->dtype == DTYPE_FLOAT64 ? rounded_to_odd(builder, value)
                                           : build_cast(builder, value, DTYPE_FLOAT32);
    Wire bits = build_bits(builder, x, DTYPE_INT32),
         size = bitwise(builder, SCALAR_AND, bits, INT32_MAX);
    Wire is_odd =
        bitwise(builder, SCALAR_AND, bitwise(builder, SCALAR_SHIFT_RIGHT, size, SPARE_BITS), 1);
    Wire normal = plus(builder, size, (1 << (SPARE_BITS - 1)) - 1 - REBIAS);
    normal = bitwise(builder, SCALAR_SHIFT_RIGHT, build_add(builder, normal, is_odd), SPARE_BITS);
    Wire denormal = plus(builder, build_bits(builder, size, DTYPE_FLOAT32), 0.5);
    denormal = plus(builder, build_bits(builder, denormal, DTYPE_INT32), -ONE_HALF);
    Wire beyond =
        build_select(builder, compare(builder, SCALAR_GREATER, size, INFINITE),
                     build_like(builder, bits, HALF_NAN), build_like(builder, bits, HALF_INFINITY));
    Wire half =
        build_select(builder, compare(builder, SCALAR_LESS, size, LEAST_NORMAL), denormal, normal);
    half = build_select(builder, compare(builder, SCALAR_LESS, size, TOO_LARGE), half, beyond);
    Wire sign =
        bitwise(builder, SCALAR_AND, bitwise(builder, SCALAR_SHIFT_RIGHT, bits, 16), HALF_SIGN);
    half = build_cast(builder, build_primitive(builder, SCALAR_OR, half, sign), DTYPE_INT16);
    return build_bits(builder, half, DTYPE_FLOAT16);
}
