#include "kernel/math.h"

#include "base/error.h"
#include "kernel/formulas.h"
#include "kernel/table_power.h"
#include "kernel/wide_math.h"

// Adding this to a small float32 rounds it to an integer, which is left in the low bits.
#define ROUNDER 0x1.8p23
#define LOG2_E 0x1.715476p0
// The high part of ln 2 is short, so its products are exact with or without FMA.
#define LN2_HIGH 0x1.63p-1
#define LN2_LOW (-0x1.bd0106p-13)

// The integer nearest to x * factor, plus ROUNDER.
static Wire rounded(Builder *builder, Wire x, double factor) {
    return times_plus(builder, x, factor, build_like(builder, x, ROUNDER));
}

// 2 to the power of the integer in the low bits of `bits`.
static Wire power_of_two(Builder *builder, Wire bits) {
    Wire shifted = times_plus(builder, bits, 1 << 23, build_like(builder, bits, 127 << 23));
    return build_bits(builder, shifted, DTYPE_FLOAT32);
}

// x - n ln 2, where `n` is rounded(x, LOG2_E).
static Wire reduced(Builder *builder, Wire x, Wire n) {
    Wire whole = plus(builder, n, -ROUNDER);
    return times_plus(builder, whole, -LN2_LOW, times_plus(builder, whole, -LN2_HIGH, x));
}

// (e^r - 1 - r) / r^2, as the minimax fit for the relative error of e^r - 1.
static Wire exp_remainder(Builder *builder, Wire r) {
    static const double terms[] = {0x1.6becp-10, 0x1.12279cp-7, 0x1.555674p-5, 0x1.5554bp-3,
                                   0x1.fffffep-2};
    return polynomial(builder, r, terms, COUNT_OF(terms));
}

// e^r - 1 for an r that `reduced` gave. A tiny r gives r itself.
static Wire reduced_expm1(Builder *builder, Wire r) {
    return build_multiply_add(builder, build_multiply(builder, r, r), exp_remainder(builder, r), r);
}

static Wire reduced_exp(Builder *builder, Wire x, Wire n) {
    Wire r = reduced(builder, x, n);
    return build_multiply_add(builder, build_multiply(builder, r, r), exp_remainder(builder, r),
                              plus(builder, r, 1));
}

// For x up to 89. The scale comes in two halves, so that the last product rounds to a denormal or
// overflows as it should. Arguments whose result is zero are kept from it, as underflow is slow.
static Wire bounded_exp(Builder *builder, Wire x) {
    Wire zero = build_like(builder, x, 0), vanishes = compare(builder, SCALAR_LESS, x, -104);
    x = build_select(builder, vanishes, zero, x);
    Wire n = rounded(builder, x, LOG2_E);
    Wire half = build_bits(builder, rounded(builder, x, LOG2_E / 2), DTYPE_INT32);
    Wire rest = build_subtract(builder, build_bits(builder, n, DTYPE_INT32), half);
    Wire scale = power_of_two(builder, half);
    Wire scaled =
        build_multiply_add(builder, reduced_expm1(builder, reduced(builder, x, n)), scale, scale);
    return build_select(builder, vanishes, zero,
                        build_multiply(builder, scaled, power_of_two(builder, rest)));
}

// 2^n (e^r - 1) + (2^n - 1), computed at half its size, as 2^n alone may overflow.
static Wire expm1_float32(Builder *builder, Wire x) {
    Wire bounded = at_least(builder, at_most(builder, x, 89), -30);
    Wire n = rounded(builder, bounded, LOG2_E);
    Wire scale = power_of_two(builder, plus(builder, build_bits(builder, n, DTYPE_INT32), -1));
    Wire half = build_multiply_add(builder, reduced_expm1(builder, reduced(builder, bounded, n)),
                                   scale, plus(builder, scale, -0.5));
    Wire is_tiny = compare(builder, SCALAR_LESS, unary(builder, SCALAR_ABS, x), 0x1p-25);
    return build_select(builder, is_tiny, x, build_add(builder, half, half));
}

// With m = e^2|x| - 1, tanh |x| is m / (m + 2). It rounds to 1 long before |x| is 10.
static Wire tanh_float32(Builder *builder, Wire x) {
    Wire magnitude = at_most(builder, unary(builder, SCALAR_ABS, x), 10);
    Wire twice = build_add(builder, magnitude, magnitude), n = rounded(builder, twice, LOG2_E);
    Wire scale = power_of_two(builder, build_bits(builder, n, DTYPE_INT32));
    Wire m = build_multiply_add(builder, reduced_expm1(builder, reduced(builder, twice, n)), scale,
                                plus(builder, scale, -1));
    return with_sign(builder, build_divide(builder, m, plus(builder, m, 2)), x);
}

// 1 / (1 + e^-x). Below -88.37 the scale becomes infinity, and a result under 4.2e-39 becomes zero.
static Wire sigmoid_float32(Builder *builder, Wire x) {
    Wire one = build_like(builder, x, 1);
    Wire y = at_least(builder, at_most(builder, unary(builder, SCALAR_NEGATE, x), 88.7), -30);
    Wire n = rounded(builder, y, LOG2_E);
    Wire scale = power_of_two(builder, build_bits(builder, n, DTYPE_INT32));
    return build_divide(builder, one,
                        build_multiply_add(builder, reduced_exp(builder, y, n), scale, one));
}

// Below 1, minimax fits erf(x) / x - 1 in x^2. From there on it fits ln(1 - erf(x)) in x - 1, and
// erf rounds to 1 before x is 4.
static Wire erf_float32(Builder *builder, Wire x) {
    static const double near_terms[] = {0x1.49696ap-14, -0x1.a3f6bcp-11, 0x1.5405aap-8,
                                        -0x1.b7f90cp-6, 0x1.ce2cf8p-4,   -0x1.81273ep-2,
                                        0x1.06eba8p-3};
    static const double far_terms[] = {0x1.5ddbf4p-13, -0x1.cda80ap-10, 0x1.41804ep-7,
                                       -0x1.53a1f8p-5, -0x1.afae66p-1,  -0x1.51c9a4p1,
                                       -0x1.d97fcp0};
    Wire magnitude = at_most(builder, unary(builder, SCALAR_ABS, x), 4);
    Wire excess = polynomial(builder, build_multiply(builder, magnitude, magnitude), near_terms,
                             COUNT_OF(near_terms));
    Wire near = build_multiply_add(builder, excess, magnitude, magnitude);
    Wire y = polynomial(builder, plus(builder, magnitude, -1), far_terms, COUNT_OF(far_terms));
    Wire n = rounded(builder, y, LOG2_E);
    Wire scale = power_of_two(builder, build_bits(builder, n, DTYPE_INT32));
    Wire far = build_subtract(builder, build_like(builder, x, 1),
                              build_multiply(builder, reduced_exp(builder, y, n), scale));
    return with_sign(
        builder, build_select(builder, compare(builder, SCALAR_LESS, magnitude, 1), near, far), x);
}

// For a = |x|, a polynomial in (a - 2) / (a + 2) fits erfc(a) (1 + 2a) e^(a^2). Rounding a^2 would
// cost up to 50 ULP, so it is split into the exact square of a's upper bits and a small rest.
static Wire erfc_float32(Builder *builder, Wire x) {
    static const double terms[] = {-0x1.ac6db8p-12, -0x1.44f7dep-10, 0x1.5a32ccp-10, 0x1.1b2932p-7,
                                   -0x1.082db8p-7,  -0x1.bc1118p-5,  0x1.4ffc6ap-3,  -0x1.54081ep-3,
                                   -0x1.7bf61ap-4,  0x1.46e80ep0};
    Wire a = at_most(builder, unary(builder, SCALAR_ABS, x), 10.25);
    Wire below = plus(builder, a, -2), above = plus(builder, a, 2);
    Wire fit = polynomial(builder, build_divide(builder, below, above), terms, COUNT_OF(terms));
    fit = build_divide(builder, fit, times_plus(builder, a, 2, build_like(builder, a, 1)));

    Wire bits = build_bits(builder, a, DTYPE_INT32);
    bits = bitwise(builder, SCALAR_AND, bits, -(1 << 12));
    Wire upper = build_bits(builder, bits, DTYPE_FLOAT32), sum = build_add(builder, upper, a);
    Wire rest = build_multiply(builder, build_subtract(builder, upper, a), sum);
    fit = build_multiply_add(builder, reduced_expm1(builder, rest), fit, fit);
    Wire square = build_multiply(builder, unary(builder, SCALAR_NEGATE, upper), upper);
    Wire tail = build_multiply(builder, fit, bounded_exp(builder, square));
    Wire is_negative = compare(builder, SCALAR_LESS, x, 0);
    return build_select(builder, is_negative,
                        build_subtract(builder, build_like(builder, x, 2), tail), tail);
}

// ln x = e ln 2 + f + rest, where x is 2^e (1 + f) with 1 + f between the roots of 1/2 and 2.
typedef struct Logarithm {
    Wire e, f, rest;
} Logarithm;

// For a positive, finite x. Minimax fits rest / f^2.
static Logarithm split_log(Builder *builder, Wire x) {
    enum { ROOT_OF_HALF = 0x3f3504f3, EXPONENT_BITS = -(1 << 23) };
    static const double terms[] = {-0x1.3846aap-4, 0x1.085602p-3,  -0x1.0f39b8p-3,
                                   0x1.226fbep-3,  -0x1.5426f2p-3, 0x1.99a406p-3,
                                   -0x1.00042ap-2, 0x1.55555p-2,   -0x1.fffff8p-2};
    Wire is_denormal = compare(builder, SCALAR_LESS, x, 0x1p-126);
    Wire normal = build_select(builder, is_denormal,
                               build_multiply(builder, x, build_like(builder, x, 0x1p23)), x);
    Wire bits = build_bits(builder, normal, DTYPE_INT32);
    Wire exponent = build_primitive(builder, SCALAR_AND, plus(builder, bits, -ROOT_OF_HALF),
                                    build_like(builder, bits, EXPONENT_BITS));
    Wire f = plus(builder,
                  build_bits(builder, build_subtract(builder, bits, exponent), DTYPE_FLOAT32), -1);
    Wire e = times_plus(
        builder, build_cast(builder, exponent, DTYPE_FLOAT32), 0x1p-23,
        build_select(builder, is_denormal, build_like(builder, x, -23), build_like(builder, x, 0)));
    Wire rest = build_multiply(builder, build_multiply(builder, f, f),
                               polynomial(builder, f, terms, COUNT_OF(terms)));
    return (Logarithm){e, f, rest};
}

static Wire join_log(Builder *builder, Logarithm parts) {
    Wire small = build_add(builder, times_plus(builder, parts.e, LN2_LOW, parts.rest), parts.f);
    return times_plus(builder, parts.e, LN2_HIGH, small);
}

static Wire log_float32(Builder *builder, Wire x) {
    return log_with_edges(builder, x, join_log(builder, split_log(builder, x)));
}

// ln x times `factor`. The parts are added in float64, so a power of the base gives a whole number.
static Wire scaled_log_float32(Builder *builder, Wire x, double factor) {
    Logarithm parts = split_log(builder, x);
    Wire f = build_cast(builder, parts.f, DTYPE_FLOAT64);
    Wire sum = build_add(builder, f, build_cast(builder, parts.rest, DTYPE_FLOAT64));
    sum = times_plus(builder, build_cast(builder, parts.e, DTYPE_FLOAT64), M_LN2, sum);
    sum = build_multiply(builder, sum, build_like(builder, sum, factor));
    return log_with_edges(builder, x, build_cast(builder, sum, DTYPE_FLOAT32));
}

// ln u for the rounded u = 1 + x, corrected by what that rounding lost.
static Wire log1p_float32(Builder *builder, Wire x) {
    Wire u = plus(builder, x, 1);
    Wire lost = build_subtract(builder, x, plus(builder, u, -1));
    Logarithm parts = split_log(builder, u);
    parts.rest = build_add(builder, parts.rest, build_divide(builder, lost, u));
    Wire result = log_with_edges(builder, u, join_log(builder, parts));
    return build_select(builder, compare(builder, SCALAR_EQUAL, u, 1), x, result);
}

// float64 holds the square of any float32. An infinity wins over a NaN, as in C.
static Wire hypot_float32(Builder *builder, Wire a, Wire b) {
    Wire x = build_cast(builder, a, DTYPE_FLOAT64), y = build_cast(builder, b, DTYPE_FLOAT64);
    Wire xx = build_multiply(builder, x, x), yy = build_multiply(builder, y, y);
    Wire sum = build_add(builder, xx, yy);
    sum = build_select(builder, compare(builder, SCALAR_EQUAL, xx, INFINITY), xx, sum);
    sum = build_select(builder, compare(builder, SCALAR_EQUAL, yy, INFINITY), yy, sum);
    return build_cast(builder, unary(builder, SCALAR_SQRT, sum), DTYPE_FLOAT32);
}

// max(x, 0) + ln(1 + e^-|x|)
static Wire softplus(Builder *builder, Wire x) {
    Wire down = unary(builder, SCALAR_NEGATE, unary(builder, SCALAR_ABS, x));
    Wire excess = build_operation(builder, SCALAR_LOG1P,
                                  build_operation(builder, SCALAR_EXP, down, NULL), NULL);
    return build_add(builder, at_least(builder, x, 0), excess);
}

static Wire sigmoid_float64(Builder *builder, Wire x) {
    Wire e = library(builder, "exp", unary(builder, SCALAR_NEGATE, x), NULL);
    return reciprocal(builder, plus(builder, e, 1));
}

// Whether a truncated remainder must move to take the divisor's sign.
static Wire needs_floor(Builder *builder, Wire remainder, Wire divisor) {
    Wire signs_differ =
        build_primitive(builder, SCALAR_XOR, compare(builder, SCALAR_LESS, remainder, 0),
                        compare(builder, SCALAR_LESS, divisor, 0));
    return build_primitive(builder, SCALAR_AND, signs_differ,
                           compare(builder, SCALAR_NOT_EQUAL, remainder, 0));
}

static Wire floor_remainder(Builder *builder, Wire remainder, Wire divisor) {
    return build_select(builder, needs_floor(builder, remainder, divisor),
                        build_add(builder, remainder, divisor), remainder);
}

static Wire real_division(Builder *builder, ScalarOp op, Wire a, Wire b) {
    if (op == SCALAR_DIVIDE)
        return build_divide(builder, a, b);
    if (op == SCALAR_FLOOR_DIVIDE)
        return unary(builder, SCALAR_FLOOR, build_divide(builder, a, b));
    Wire remainder = library(builder, "fmod", a, b);
    if (op == SCALAR_MOD)
        return remainder;
    return with_sign(builder, unary(builder, SCALAR_ABS, floor_remainder(builder, remainder, b)),
                     b);
}

static Wire negated(Builder *builder, Wire a) {
    return build_subtract(builder, build_like(builder, a, 0), a);
}

// Division traps on 0, which an idle lane may hold, and on INT_MIN / -1. Both divisors become 1.
static Wire integer_division(Builder *builder, ScalarOp op, Wire a, Wire b) {
    Wire one = build_like(builder, b, 1), is_usable = compare(builder, SCALAR_NOT_EQUAL, b, 0);
    build_require(builder, is_usable);
    if (b->lanes > 1 || b->code == CODE_CONSTANT) // a lane that is not active may hold zero
        b = build_select(builder, is_usable, b, one);
    if (dtype_class(a->dtype) == CLASS_SIGNED) {
        Wire negates = compare(builder, SCALAR_EQUAL, b, -1);
        a = build_select(builder, negates, negated(builder, a), a);
        b = build_select(builder, negates, one, b);
    }
    Wire quotient = build_divide(builder, a, b);
    Wire remainder = build_primitive(builder, SCALAR_MOD, a, b);
    if (op == SCALAR_FLOOR_DIVIDE)
        return build_subtract(builder, quotient,
                              build_cast(builder, needs_floor(builder, remainder, b), a->dtype));
    if (op == SCALAR_FLOOR_MOD)
        return floor_remainder(builder, remainder, b);
    return op == SCALAR_DIVIDE ? quotient : remainder;
}

static Wire is_nan(Builder *builder, Wire a) {
    return build_primitive(builder, SCALAR_NOT_EQUAL, a, a);
}

static Wire extreme(Builder *builder, ScalarOp beats, Wire a, Wire b) {
    // A tie with a constant other than 0 may go either way, and a NaN passes through the
    // comparison.
    if (b->code == CODE_CONSTANT && fabs(element_to_double(b->dtype, b->constant)) > 0)
        return build_select(builder, build_primitive(builder, beats, b, a), b, a);
    Wire winner = build_select(builder, build_primitive(builder, beats, a, b), a, b);
    return dtype_is_float(a->dtype) ? build_select(builder, is_nan(builder, a), a, winner) : winner;
}

static Wire sign(Builder *builder, Wire a) {
    Wire other =
        build_select(builder, compare(builder, SCALAR_LESS, a, 0), build_like(builder, a, -1), a);
    return build_select(builder, compare(builder, SCALAR_GREATER, a, 0), build_like(builder, a, 1),
                        other);
}

static Wire complement(Builder *builder, Wire a) {
    Wire ones = build_constant(builder, a->dtype, element_from_integer(a->dtype, -1));
    return build_primitive(builder, SCALAR_XOR, a, ones);
}

static Wire shift(Builder *builder, ScalarOp op, Wire a, Wire count) {
    double last = 8 * (double)dtype_size(a->dtype) - 1;
    Wire kept = build_primitive(builder, SCALAR_AND, count, build_like(builder, a, last));
    Wire is_inside = build_primitive(builder, SCALAR_EQUAL, kept, count);
    bool keeps_sign = op == SCALAR_SHIFT_RIGHT && dtype_class(a->dtype) == CLASS_SIGNED;
    Wire rest = build_like(builder, a, keeps_sign ? last : 0);
    if (keeps_sign)
        rest = build_primitive(builder, op, a, rest);
    return build_select(builder, is_inside, build_primitive(builder, op, a, kept), rest);
}

// By repeated squaring.
static Wire whole_power(Builder *builder, Wire base, uint64_t exponent) {
    if (exponent < 2)
        return exponent ? base : build_like(builder, base, 1);
    Wire even = whole_power(builder, build_multiply(builder, base, base), exponent / 2);
    return exponent % 2 ? build_multiply(builder, even, base) : even;
}

// The same in a loop, which runs until no lane's exponent has a bit left. None is negative.
static Wire varying_power(Builder *builder, Wire base, Wire exponent) {
    int lanes = base->lanes > exponent->lanes ? base->lanes : exponent->lanes;
    Wire one = build_like(builder, base, 1), product = build_accumulator(builder, one, lanes);
    Wire squares = build_accumulator(builder, base, base->lanes);
    Wire remaining = build_accumulator(builder, exponent, exponent->lanes);
    Wire again = build_label(builder), done = build_label(builder);
    build_jump(builder, again);
    build_place(builder, again);
    Wire bits = build_read(builder, remaining), square = build_read(builder, squares);
    Wire has_bits = compare(builder, SCALAR_NOT_EQUAL, bits, 0);
    build_jump_unless(builder, build_any(builder, has_bits), done);
    Wire is_odd = build_cast(builder, build_primitive(builder, SCALAR_AND, bits, one), DTYPE_BOOL);
    Wire factor = build_select(builder, is_odd, square, one);
    build_write(builder, product, build_multiply(builder, build_read(builder, product), factor));
    build_write(builder, squares, build_multiply(builder, square, square));
    build_write(builder, remaining, build_primitive(builder, SCALAR_SHIFT_RIGHT, bits, one));
    build_jump(builder, again);
    build_place(builder, done);
    return build_read(builder, product);
}

// To a negative power, only 1 and -1 give something other than 0, and only its parity counts.
static Wire integer_power(Builder *builder, Wire base, Wire exponent) {
    Wire one = build_like(builder, base, 1);
    Wire is_negative = compare(builder, SCALAR_LESS, exponent, 0);
    Wire parity = build_primitive(builder, SCALAR_AND, exponent, one);
    exponent = build_select(builder, is_negative, parity, exponent);
    int64_t known;
    Wire power = wire_is_known(exponent, &known) ? whole_power(builder, base, (uint64_t)known)
                                                 : varying_power(builder, base, exponent);
    Wire size = build_operation(builder, SCALAR_ABS, base, NULL);
    Wire reciprocal_power = build_select(builder, compare(builder, SCALAR_EQUAL, size, 1), power,
                                         build_like(builder, base, 0));
    return build_select(builder, is_negative, reciprocal_power, power);
}

// Unlike `sqrt`, a power of one half gives 0 for -0, and infinity for its negative.
static Wire half_power(Builder *builder, Wire x) {
    Wire root = unary(builder, SCALAR_ABS, unary(builder, SCALAR_SQRT, x));
    return build_select(builder, compare(builder, SCALAR_EQUAL, x, -INFINITY),
                        build_like(builder, x, INFINITY), root);
}

// A small constant exponent needs no logarithm. float32 takes its several steps in float64, where
// they lose nothing, and overflow only if the result does.
static Wire real_power(Builder *builder, Wire a, Wire b) {
    bool is_single = a->dtype == DTYPE_FLOAT32;
    double n = b->code == CODE_CONSTANT ? element_to_double(b->dtype, b->constant) : NAN;
    bool is_whole = n == floor(n) && (is_single ? fabs(n) <= 16 : n >= -1 && n <= 3);
    if (!is_whole && fabs(n) != 0.5)
        return is_single                            ? build_in_float64(builder, SCALAR_POWER, a, b)
               : fabs(n) <= LARGEST_TABLED_EXPONENT ? build_tabled_power(builder, a, b)
                                                    : library(builder, "pow", a, b);
    bool is_one_step = n == 2 || n == 0.5 || n == -1;
    Wire x = is_one_step ? a : build_cast(builder, a, DTYPE_FLOAT64);
    x = is_whole ? whole_power(builder, x, (uint64_t)fabs(n)) : half_power(builder, x);
    return build_cast(builder, n < 0 ? reciprocal(builder, x) : x, a->dtype);
}

static Wire trigonometric(Builder *builder, ScalarOp op, const char *name, Wire a, Wire b) {
    return a->dtype == DTYPE_FLOAT32 ? build_in_float64(builder, op, a, b)
                                     : library(builder, name, a, b);
}

static Wire in_float32(Builder *builder, ScalarOp op, Wire a, Wire b) {
    a = build_cast(builder, a, DTYPE_FLOAT32);
    Wire result = build_operation(builder, op, a, b ? build_cast(builder, b, DTYPE_FLOAT32) : NULL);
    return result->dtype == DTYPE_BOOL ? result : build_cast(builder, result, DTYPE_FLOAT16);
}

Wire build_operation(Builder *builder, ScalarOp op, Wire a, Wire b) {
    if (a->dtype == DTYPE_FLOAT16)
        return in_float32(builder, op, a, b);
    bool is_real = dtype_is_float(a->dtype), is_single = a->dtype == DTYPE_FLOAT32;
    switch (op) {
    case SCALAR_ADD: return build_primitive(builder, a->dtype == DTYPE_BOOL ? SCALAR_OR : op, a, b);
    case SCALAR_SUBTRACT:
    case SCALAR_MULTIPLY:
    case SCALAR_EQUAL:
    case SCALAR_NOT_EQUAL:
    case SCALAR_LESS:
    case SCALAR_LESS_EQUAL:
    case SCALAR_GREATER:
    case SCALAR_GREATER_EQUAL:
    case SCALAR_AND:
    case SCALAR_OR:
    case SCALAR_XOR:
    case SCALAR_SQRT: return build_primitive(builder, op, a, b);
    case SCALAR_DIVIDE:
    case SCALAR_MOD:
    case SCALAR_FLOOR_DIVIDE:
    case SCALAR_FLOOR_MOD:
        return is_real ? real_division(builder, op, a, b) : integer_division(builder, op, a, b);
    case SCALAR_MAXIMUM: return extreme(builder, SCALAR_GREATER, a, b);
    case SCALAR_MINIMUM: return extreme(builder, SCALAR_LESS, a, b);
    case SCALAR_NOT: return complement(builder, a);
    case SCALAR_NEGATE: return is_real ? unary(builder, op, a) : negated(builder, a);
    case SCALAR_ABS:
        return is_real ? unary(builder, op, a)
                       : build_select(builder, compare(builder, SCALAR_LESS, a, 0),
                                      negated(builder, a), a);
    case SCALAR_SIGN: return sign(builder, a);
    case SCALAR_FLOOR:
    case SCALAR_CEIL:
    case SCALAR_TRUNC:
    case SCALAR_ROUND: return is_real ? unary(builder, op, a) : a;
    case SCALAR_RSQRT: return reciprocal(builder, unary(builder, SCALAR_SQRT, a));
    case SCALAR_EXP:
        return is_single ? bounded_exp(builder, at_most(builder, a, 89))
                         : library(builder, "exp", a, b);
    case SCALAR_TANH: return is_single ? tanh_float32(builder, a) : library(builder, "tanh", a, b);
    case SCALAR_SIGMOID:
        return is_single ? sigmoid_float32(builder, a) : sigmoid_float64(builder, a);
    case SCALAR_POWER: return is_real ? real_power(builder, a, b) : integer_power(builder, a, b);
    case SCALAR_LOG: return is_single ? log_float32(builder, a) : library(builder, "log", a, b);
    case SCALAR_ERF: return is_single ? erf_float32(builder, a) : library(builder, "erf", a, b);
    case SCALAR_IS_NAN: return is_nan(builder, a);
    case SCALAR_LOG1P:
        return is_single ? log1p_float32(builder, a) : library(builder, "log1p", a, b);
    case SCALAR_EXPM1:
        return is_single ? expm1_float32(builder, a) : library(builder, "expm1", a, b);
    case SCALAR_LOG2:
        return is_single ? scaled_log_float32(builder, a, M_LOG2E) : library(builder, "log2", a, b);
    case SCALAR_LOG10:
        return is_single ? scaled_log_float32(builder, a, M_LOG10E)
                         : library(builder, "log10", a, b);
    case SCALAR_ERFC: return is_single ? erfc_float32(builder, a) : library(builder, "erfc", a, b);
    case SCALAR_SOFTPLUS: return softplus(builder, a);
    case SCALAR_SIN: return trigonometric(builder, op, "sin", a, b);
    case SCALAR_COS: return trigonometric(builder, op, "cos", a, b);
    case SCALAR_ATAN2: return trigonometric(builder, op, "atan2", a, b);
    case SCALAR_TAN: return trigonometric(builder, op, "tan", a, b);
    case SCALAR_ASIN: return trigonometric(builder, op, "asin", a, b);
    case SCALAR_ACOS: return trigonometric(builder, op, "acos", a, b);
    case SCALAR_ATAN: return trigonometric(builder, op, "atan", a, b);
    case SCALAR_SINH: return trigonometric(builder, op, "sinh", a, b);
    case SCALAR_COSH: return trigonometric(builder, op, "cosh", a, b);
    case SCALAR_ASINH: return trigonometric(builder, op, "asinh", a, b);
    case SCALAR_ACOSH: return trigonometric(builder, op, "acosh", a, b);
    case SCALAR_ATANH: return trigonometric(builder, op, "atanh", a, b);
    case SCALAR_SHIFT_LEFT:
    case SCALAR_SHIFT_RIGHT: return shift(builder, op, a, b);
    case SCALAR_HYPOT:
        return is_single ? hypot_float32(builder, a, b) : library(builder, "hypot", a, b);
    case SCALAR_NONE: break;
    }
    UNREACHABLE();
}

Wire build_identity(Builder *builder, ScalarOp op, DType dtype) {
    double value = op == SCALAR_MAXIMUM   ? -INFINITY
                   : op == SCALAR_MINIMUM ? INFINITY
                                          : op == SCALAR_MULTIPLY;
    if (dtype == DTYPE_BOOL)
        value = value > 0;
    return build_constant(builder, dtype, element_from_double(dtype, value));
}

Wire build_fold_lanes(Builder *builder, ScalarOp op, Wire value, int lanes) {
    while (value->lanes > lanes) {
        Instruction half = {CODE_HALF, value->dtype, value->lanes / 2, .a = value};
        Wire lower = build(builder, half);
        half.immediate = 1;
        value = build_operation(builder, op, lower, build(builder, half));
    }
    return value;
}
