#include "kernel/scalar.h"

#include "base/error.h"

#include <math.h>

static double round_to(DType dtype, double real) {
    return dtype == DTYPE_FLOAT64 ? real : (float)real;
}

// The remainder takes the divisor's sign.
static double floor_remainder(double a, double b) {
    double remainder = fmod(a, b);
    if (remainder == 0)
        return copysign(0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// Narrower floats are computed in double and rounded. For the operations that IEEE 754 defines that
// gives the bits of their own arithmetic, and for the others the nearest float but for rare ties.
static inline double on_reals(ScalarOp op, DType dtype, double a, double b) {
    switch (op) {
    case SCALAR_ADD: return a + b;
    case SCALAR_SUBTRACT: return a - b;
    case SCALAR_MULTIPLY: return a * b;
    case SCALAR_DIVIDE: return a / b;
    case SCALAR_MOD: return fmod(a, b);
    case SCALAR_FLOOR_DIVIDE: return floor(round_to(dtype, a / b));
    case SCALAR_FLOOR_MOD: return floor_remainder(a, b);
    case SCALAR_POWER: return pow(a, b);
    case SCALAR_MAXIMUM: return a > b || isnan(a) ? a : b;
    case SCALAR_MINIMUM: return a < b || isnan(a) ? a : b;
    case SCALAR_EQUAL: return a == b;
    case SCALAR_NOT_EQUAL: return a != b;
    case SCALAR_LESS: return a < b;
    case SCALAR_LESS_EQUAL: return a <= b;
    case SCALAR_GREATER: return a > b;
    case SCALAR_GREATER_EQUAL: return a >= b;
    case SCALAR_NEGATE: return -a;
    case SCALAR_ABS: return fabs(a);
    case SCALAR_SIGN: return a > 0 ? 1 : a < 0 ? -1 : a;
    case SCALAR_FLOOR: return floor(a);
    case SCALAR_CEIL: return ceil(a);
    case SCALAR_TRUNC: return trunc(a);
    case SCALAR_ROUND: return round(a);
    case SCALAR_SQRT: return sqrt(a);
    case SCALAR_RSQRT: return 1 / round_to(dtype, sqrt(a));
    case SCALAR_EXP: return exp(a);
    case SCALAR_LOG: return log(a);
    case SCALAR_TANH: return tanh(a);
    case SCALAR_SIGMOID: return 1 / (1 + exp(-a));
    case SCALAR_ERF: return erf(a);
    case SCALAR_SIN: return sin(a);
    case SCALAR_COS: return cos(a);
    case SCALAR_IS_NAN: return isnan(a) != 0;
    case SCALAR_LOG1P: return log1p(a);
    case SCALAR_EXPM1: return expm1(a);
    case SCALAR_LOG2: return log2(a);
    case SCALAR_LOG10: return log10(a);
    case SCALAR_ERFC: return erfc(a);
    case SCALAR_SOFTPLUS: return fmax(a, 0) + log1p(exp(-fabs(a)));
    case SCALAR_ATAN2: return atan2(a, b);
    case SCALAR_HYPOT: return hypot(a, b);
    case SCALAR_TAN: return tan(a);
    case SCALAR_ASIN: return asin(a);
    case SCALAR_ACOS: return acos(a);
    case SCALAR_ATAN: return atan(a);
    case SCALAR_SINH: return sinh(a);
    case SCALAR_COSH: return cosh(a);
    case SCALAR_ASINH: return asinh(a);
    case SCALAR_ACOSH: return acosh(a);
    case SCALAR_ATANH: return atanh(a);
    case SCALAR_NONE:
    case SCALAR_SHIFT_LEFT:
    case SCALAR_SHIFT_RIGHT:
    case SCALAR_AND:
    case SCALAR_OR:
    case SCALAR_XOR:
    case SCALAR_NOT: break;
    }
    UNREACHABLE();
}

typedef struct Division {
    uint64_t quotient, remainder;
} Division;

static Division divide(uint64_t a, uint64_t b, bool is_signed, bool rounds_down) {
    if (b == 0)
        fail(NOWHERE, "integer division by zero");
    if (!is_signed)
        return (Division){a / b, a % b};
    if ((int64_t)b == -1) // the hardware traps on the lowest integer
        return (Division){-a, 0};
    int64_t quotient = (int64_t)a / (int64_t)b, remainder = (int64_t)a % (int64_t)b;
    if (rounds_down && remainder != 0 && (remainder < 0) != ((int64_t)b < 0))
        return (Division){quotient - 1, remainder + b};
    return (Division){quotient, remainder};
}

// A negative exponent truncates: only 1 and -1 give something other than 0.
static uint64_t integer_power(uint64_t base, uint64_t exponent, bool is_signed) {
    if (is_signed && (int64_t)exponent < 0 && base != 1 && (int64_t)base != -1)
        return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

static bool is_less(uint64_t a, uint64_t b, bool is_signed) {
    return is_signed ? (int64_t)a < (int64_t)b : a < b;
}

// Elements are held extended to 64 bits, so a negative count is a huge one.
static uint64_t shifted_right(uint64_t bits, uint64_t count, bool is_signed) {
    uint64_t fill = is_less(bits, 0, is_signed) ? UINT64_MAX : 0;
    return count < 64 ? ((bits ^ fill) >> count) ^ fill : fill;
}

// The caller cuts the result down to the type.
static uint64_t on_integers(ScalarOp op, DType dtype, uint64_t a, uint64_t b) {
    bool is_signed = dtype_class(dtype) == CLASS_SIGNED;
    switch (op) {
    case SCALAR_ADD: return a + b;
    case SCALAR_SUBTRACT: return a - b;
    case SCALAR_MULTIPLY: return a * b;
    case SCALAR_DIVIDE: return divide(a, b, is_signed, false).quotient;
    case SCALAR_MOD: return divide(a, b, is_signed, false).remainder;
    case SCALAR_FLOOR_DIVIDE: return divide(a, b, is_signed, true).quotient;
    case SCALAR_FLOOR_MOD: return divide(a, b, is_signed, true).remainder;
    case SCALAR_POWER: return integer_power(a, b, is_signed);
    case SCALAR_MAXIMUM: return is_less(a, b, is_signed) ? b : a;
    case SCALAR_MINIMUM: return is_less(a, b, is_signed) ? a : b;
    case SCALAR_EQUAL: return a == b;
    case SCALAR_NOT_EQUAL: return a != b;
    case SCALAR_LESS: return is_less(a, b, is_signed);
    case SCALAR_LESS_EQUAL: return !is_less(b, a, is_signed);
    case SCALAR_GREATER: return is_less(b, a, is_signed);
    case SCALAR_GREATER_EQUAL: return !is_less(a, b, is_signed);
    case SCALAR_AND: return a & b;
    case SCALAR_OR: return a | b;
    case SCALAR_XOR: return a ^ b;
    case SCALAR_NOT: return dtype == DTYPE_BOOL ? !a : ~a;
    case SCALAR_SHIFT_LEFT: return b < 64 ? a << b : 0;
    case SCALAR_SHIFT_RIGHT: return shifted_right(a, b, is_signed);
    case SCALAR_NEGATE: return -a;
    case SCALAR_ABS: return is_less(a, 0, is_signed) ? -a : a;
    case SCALAR_SIGN: return is_less(a, 0, is_signed) ? UINT64_MAX : a != 0;
    case SCALAR_FLOOR:
    case SCALAR_CEIL:
    case SCALAR_TRUNC:
    case SCALAR_ROUND: return a;
    case SCALAR_NONE:
    case SCALAR_SQRT:
    case SCALAR_RSQRT:
    case SCALAR_EXP:
    case SCALAR_LOG:
    case SCALAR_TANH:
    case SCALAR_SIGMOID:
    case SCALAR_ERF:
    case SCALAR_SIN:
    case SCALAR_COS:
    case SCALAR_IS_NAN:
    case SCALAR_LOG1P:
    case SCALAR_EXPM1:
    case SCALAR_LOG2:
    case SCALAR_LOG10:
    case SCALAR_ERFC:
    case SCALAR_SOFTPLUS:
    case SCALAR_ATAN2:
    case SCALAR_HYPOT:
    case SCALAR_TAN:
    case SCALAR_ASIN:
    case SCALAR_ACOS:
    case SCALAR_ATAN:
    case SCALAR_SINH:
    case SCALAR_COSH:
    case SCALAR_ASINH:
    case SCALAR_ACOSH:
    case SCALAR_ATANH: break;
    }
    UNREACHABLE();
}

float scalar_apply_float32(ScalarOp op, float a, float b) {
    return (float)on_reals(op, DTYPE_FLOAT32, a, b);
}

Element scalar_apply(ScalarOp op, DType dtype, Element a, Element b) {
    if (!dtype_is_float(dtype))
        return element_from_integer(dtype, (int64_t)on_integers(op, dtype, a.integer, b.integer));
    double real = on_reals(op, dtype, element_to_double(dtype, a), element_to_double(dtype, b));
    if (scalar_traits(op)->gives_bool)
        return (Element){.integer = real != 0};
    return element_from_double(dtype, round_to(dtype, real));
}
