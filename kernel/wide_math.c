// Every wire here is a float64 that need only be right to about 1e-8 of its size.
#include "kernel/wide_math.h"

#include "base/error.h"
#include "kernel/formulas.h"

// Adding this to a small float64 rounds it to an integer, which is left in the low bits.
#define ROUNDER 0x1.8p52

enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, SIGN_BIT = 63 };

static Wire bits_of(Builder *builder, Wire x) { return build_bits(builder, x, DTYPE_INT64); }

static Wire magnitude(Builder *builder, Wire x) { return unary(builder, SCALAR_ABS, x); }

static Wire is_sign_set(Builder *builder, Wire x) {
    return compare(builder, SCALAR_LESS, bits_of(builder, x), 0);
}

// x (1 + x^2 p(x^2)), where p has those terms. It keeps the sign of a zero.
static Wire odd_polynomial(Builder *builder, Wire x, const double *terms, size_t count) {
    Wire square = build_multiply(builder, x, x), one = build_like(builder, x, 1);
    Wire rest = polynomial(builder, square, terms, count);
    return build_multiply(builder, x, build_multiply_add(builder, rest, square, one));
}

// ---- sin, cos, tan

// Below this, the number of half turns is short enough for its product with PI_HIGH to be exact.
#define LARGEST_ANGLE 0x1p22
#define PI_HIGH 0x1.921fb54p1
#define PI_LOW 0x1.10b4611a62633p-29

// sin(x + phase pi) is the sine of r = x - (n - phase) pi, negated for an odd n. The nearest n
// leaves r within a quarter turn of zero, where minimax fits the sine.
static Wire sine(Builder *builder, Wire x, double phase) {
    static const double terms[] = {2.60574977719e-06, -0.000198095896773, 0.00833306607667,
                                   -0.166666595443};
    Wire n = plus(builder, times_plus(builder, x, M_1_PI, build_like(builder, x, phase)), ROUNDER);
    Wire turns = plus(builder, plus(builder, n, -ROUNDER), -phase);
    Wire r = times_plus(builder, turns, -PI_LOW, times_plus(builder, turns, -PI_HIGH, x));
    Wire bits = bits_of(builder, odd_polynomial(builder, r, terms, COUNT_OF(terms)));
    Wire sign = bitwise(builder, SCALAR_SHIFT_LEFT, bits_of(builder, n), SIGN_BIT);
    return build_bits(builder, build_primitive(builder, SCALAR_XOR, bits, sign), x->dtype);
}

// Rounds `ordinary`, but takes the C library's function `name` where the float32 `angle` is huge.
// That is called only for a vector that has such a lane.
static Wire of_any_angle(Builder *builder, const char *name, Wire angle, Wire ordinary) {
    ordinary = build_cast(builder, ordinary, angle->dtype);
    Wire result = build_accumulator(builder, ordinary, ordinary->lanes);
    Wire is_huge = compare(builder, SCALAR_GREATER, magnitude(builder, angle), LARGEST_ANGLE);
    Wire rare_case = build_rare_case(builder, is_huge);
    Wire exact = library(builder, name, build_cast(builder, angle, DTYPE_FLOAT64), NULL);
    exact = build_cast(builder, exact, angle->dtype);
    build_write(builder, result, build_select(builder, is_huge, exact, ordinary));
    build_end_case(builder, rare_case);
    return build_read(builder, result);
}

static Wire tangent(Builder *builder, Wire x) {
    Wire opposite = sine(builder, x, 0);
    return build_divide(builder, opposite, sine(builder, x, 0.5));
}

// ---- atan2, atan, asin, acos

static Wire subtracted_where(Builder *builder, Wire condition, double whole, Wire part) {
    Wire rest = build_subtract(builder, build_like(builder, part, whole), part);
    return build_select(builder, condition, rest, part);
}

// Minimax fits the arctangent in the first octant, and the others are its reflections.
static Wire angle_of(Builder *builder, Wire y, Wire x) {
    static const double terms[] = {-0.00179358456317, 0.010914441763,   -0.031177544608,
                                   0.0579572957114,   -0.0840343321332, 0.109521800266,
                                   -0.142642406062,   0.199985481862,   -0.33333299086};
    // Bounds far outside float32's range make 0 / 0 zero, and the ratio of two infinities one.
    Wire rise = at_most(builder, magnitude(builder, y), 1e150);
    Wire run = at_least(builder, at_most(builder, magnitude(builder, x), 1e150), 1e-150);
    Wire is_steep = build_primitive(builder, SCALAR_GREATER, rise, run);
    Wire shorter = build_select(builder, is_steep, run, rise);
    Wire slope = build_divide(builder, shorter, build_select(builder, is_steep, rise, run));
    // The square of a tinier slope would be a denormal, which is slow.
    slope = at_least(builder, slope, 1e-100);
    Wire angle = odd_polynomial(builder, slope, terms, COUNT_OF(terms));
    angle = subtracted_where(builder, is_steep, M_PI_2, angle);
    return with_sign(builder, subtracted_where(builder, is_sign_set(builder, x), M_PI, angle), y);
}

// sqrt(x^2 * factor + addend), in which x^2 is exact.
static Wire root_of(Builder *builder, Wire x, double factor, double addend) {
    Wire square = build_multiply(builder, x, x);
    return unary(builder, SCALAR_SQRT,
                 times_plus(builder, square, factor, build_like(builder, x, addend)));
}

// ---- The hyperbolic functions, and power

// 2^n e^r, by Taylor's series. Results that float32 cannot hold stay far outside its range.
static Wire exponential(Builder *builder, Wire x) {
    static const double terms[] = {1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24,
                                   1.0 / 6,     1.0 / 2,    1,         1};
    x = at_least(builder, at_most(builder, x, 200), -200);
    Wire n = times_plus(builder, x, M_LOG2E, build_like(builder, x, ROUNDER));
    Wire r = times_plus(builder, plus(builder, n, -ROUNDER), -M_LN2, x);
    Wire exponent = build_offset(builder, bits_of(builder, n), EXPONENT_BIAS);
    Wire scale = bitwise(builder, SCALAR_SHIFT_LEFT, exponent, FRACTION_BITS);
    scale = build_bits(builder, scale, x->dtype);
    return build_multiply(builder, polynomial(builder, r, terms, COUNT_OF(terms)), scale);
}

// With x = 2^e m, and m between the roots of 1/2 and 2: e ln 2 + 2 atanh((m - 1) / (m + 1)), by
// that function's series. It is right to 1e-12, since `power` magnifies its error.
static Wire logarithm(Builder *builder, Wire x) {
    static const double terms[] = {1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3};
    Wire scaled = build_bits(builder, times(builder, x, M_SQRT2), DTYPE_UINT64);
    Wire biased = bitwise(builder, SCALAR_SHIFT_RIGHT, scaled, FRACTION_BITS);
    Wire e = build_offset(builder, build_cast(builder, biased, DTYPE_INT64), -EXPONENT_BIAS);
    Wire excess = bitwise(builder, SCALAR_SHIFT_LEFT, e, FRACTION_BITS);
    Wire m = build_bits(builder, build_subtract(builder, bits_of(builder, x), excess), x->dtype);
    Wire below = plus(builder, m, -1), ratio = build_divide(builder, below, plus(builder, m, 1));
    Wire half = odd_polynomial(builder, ratio, terms, COUNT_OF(terms));
    e = build_cast(builder, build_cast(builder, e, DTYPE_INT32), x->dtype);
    return log_with_edges(builder, x, times_plus(builder, e, M_LN2, times(builder, half, 2)));
}

// (e^|x| + sign e^-|x|) / 2
static Wire hyperbolic(Builder *builder, Wire x, double sign) {
    Wire e = exponential(builder, magnitude(builder, x));
    return times(builder, times_plus(builder, reciprocal(builder, e), sign, e), 0.5);
}

// An odd function with a slope of 1 at 0, from its value at |x|. Its formula cancels near 0.
static Wire odd_function(Builder *builder, Wire x, Wire value) {
    Wire is_tiny = compare(builder, SCALAR_LESS, magnitude(builder, x), 0x1p-16);
    return build_select(builder, is_tiny, x, with_sign(builder, value, x));
}

static Wire inverse_sinh(Builder *builder, Wire x) {
    Wire root = root_of(builder, x, 1, 1), sum = build_add(builder, magnitude(builder, x), root);
    return odd_function(builder, x, logarithm(builder, sum));
}

// Below 0 it takes 0, whose root is NaN.
static Wire inverse_cosh(Builder *builder, Wire x) {
    x = at_least(builder, x, 0);
    return logarithm(builder, build_add(builder, x, root_of(builder, x, 1, -1)));
}

static Wire inverse_tanh(Builder *builder, Wire x) {
    Wire size = magnitude(builder, x), one = build_like(builder, x, 1);
    Wire above = build_add(builder, one, size);
    Wire ratio = build_divide(builder, above, build_subtract(builder, one, size));
    return odd_function(builder, x, times(builder, logarithm(builder, ratio), 0.5));
}

static Wire is_fraction(Builder *builder, Wire x) {
    return build_primitive(builder, SCALAR_NOT_EQUAL, unary(builder, SCALAR_TRUNC, x), x);
}

// e^(y ln |x|), with C's rules for a negative x, and for the powers that are 1 whatever the rest.
static Wire power(Builder *builder, Wire x, Wire y) {
    Wire size = magnitude(builder, x), one = build_like(builder, x, 1);
    Wire result = exponential(builder, build_multiply(builder, y, logarithm(builder, size)));
    result = build_select(builder, compare(builder, SCALAR_EQUAL, size, 1), one, result);
    Wire is_odd = is_fraction(builder, times(builder, y, 0.5));
    Wire whole = build_select(builder, is_odd, with_sign(builder, result, x), result);
    Wire is_negative = compare(builder, SCALAR_LESS, x, 0);
    Wire has_no_root = build_primitive(builder, SCALAR_AND, is_negative,
                                       compare(builder, SCALAR_LESS, size, INFINITY));
    Wire root = build_select(builder, has_no_root, build_like(builder, x, NAN), result);
    result = build_select(builder, is_fraction(builder, y), root, whole);
    return build_select(builder, compare(builder, SCALAR_EQUAL, y, 0), one, result);
}

static Wire wide_result(Builder *builder, ScalarOp op, Wire a, Wire b) {
    Wire x = build_cast(builder, a, DTYPE_FLOAT64);
    switch (op) {
    case SCALAR_SIN: return of_any_angle(builder, "sin", a, sine(builder, x, 0));
    case SCALAR_COS: return of_any_angle(builder, "cos", a, sine(builder, x, 0.5));
    case SCALAR_TAN: return of_any_angle(builder, "tan", a, tangent(builder, x));
    case SCALAR_ASIN: return angle_of(builder, x, root_of(builder, x, -1, 1));
    case SCALAR_ACOS: return angle_of(builder, root_of(builder, x, -1, 1), x);
    case SCALAR_ATAN: return angle_of(builder, x, build_like(builder, x, 1));
    case SCALAR_ATAN2: return angle_of(builder, x, build_cast(builder, b, x->dtype));
    case SCALAR_SINH: return odd_function(builder, x, hyperbolic(builder, x, -1));
    case SCALAR_COSH: return hyperbolic(builder, x, 1);
    case SCALAR_ASINH: return inverse_sinh(builder, x);
    case SCALAR_ACOSH: return inverse_cosh(builder, x);
    case SCALAR_ATANH: return inverse_tanh(builder, x);
    case SCALAR_POWER: return power(builder, x, build_cast(builder, b, x->dtype));
    default: UNREACHABLE();
    }
}

Wire build_in_float64(Builder *builder, ScalarOp op, Wire a, Wire b) {
    return build_cast(builder, wide_result(builder, op, a, b), DTYPE_FLOAT32);
}
