// Operations on single elements: what element-wise operators, the VM's unboxed arithmetic and the
// loop IR have in common. `scalar_apply` defines their results.
#pragma once

#include "runtime/dtype.h"

// Which element types an operation takes, as bits of DTypeClass.
enum {
    ON_BOOL = 1 << CLASS_BOOL,
    ON_INTEGERS = 1 << CLASS_SIGNED | 1 << CLASS_UNSIGNED,
    ON_FLOATS = 1 << CLASS_FLOAT,
    ON_NUMBERS = ON_INTEGERS | ON_FLOATS,
    ON_ALL = ON_BOOL | ON_NUMBERS,
};

// X(name, operands, element types, whether the result is bool and not the operands' type)
//
// Integers wrap, also the lowest divided by -1. DIVIDE and MOD truncate and their FLOOR_ forms
// round down; on integers all four fail on a zero divisor. MAXIMUM and MINIMUM pass a NaN on.
// A shift by a negative count, or by the width or more, shifts every bit out.
// float16 is computed as float32 and rounded after each operation.
#define SCALAR_OPS(X)                                                                              \
    X(ADD, 2, ON_ALL, false) /* on bools, or */                                                    \
    X(SUBTRACT, 2, ON_NUMBERS, false)                                                              \
    X(MULTIPLY, 2, ON_ALL, false) /* on bools, and */                                              \
    X(DIVIDE, 2, ON_NUMBERS, false)                                                                \
    X(MOD, 2, ON_NUMBERS, false)                                                                   \
    X(FLOOR_DIVIDE, 2, ON_NUMBERS, false)                                                          \
    X(FLOOR_MOD, 2, ON_NUMBERS, false)                                                             \
    X(POWER, 2, ON_NUMBERS, false)                                                                 \
    X(MAXIMUM, 2, ON_ALL, false)                                                                   \
    X(MINIMUM, 2, ON_ALL, false)                                                                   \
    X(EQUAL, 2, ON_ALL, true)                                                                      \
    X(NOT_EQUAL, 2, ON_ALL, true)                                                                  \
    X(LESS, 2, ON_ALL, true)                                                                       \
    X(LESS_EQUAL, 2, ON_ALL, true)                                                                 \
    X(GREATER, 2, ON_ALL, true)                                                                    \
    X(GREATER_EQUAL, 2, ON_ALL, true)                                                              \
    X(AND, 2, ON_BOOL | ON_INTEGERS, false)                                                        \
    X(OR, 2, ON_BOOL | ON_INTEGERS, false)                                                         \
    X(XOR, 2, ON_BOOL | ON_INTEGERS, false)                                                        \
    X(NOT, 1, ON_BOOL | ON_INTEGERS, false)                                                        \
    X(NEGATE, 1, ON_NUMBERS, false)                                                                \
    X(ABS, 1, ON_NUMBERS, false)                                                                   \
    X(SIGN, 1, ON_NUMBERS, false)                                                                  \
    X(FLOOR, 1, ON_NUMBERS, false)                                                                 \
    X(CEIL, 1, ON_NUMBERS, false)                                                                  \
    X(TRUNC, 1, ON_NUMBERS, false)                                                                 \
    X(ROUND, 1, ON_NUMBERS, false) /* halves away from zero */                                     \
    X(SQRT, 1, ON_FLOATS, false)                                                                   \
    X(RSQRT, 1, ON_FLOATS, false)                                                                  \
    X(EXP, 1, ON_FLOATS, false)                                                                    \
    X(LOG, 1, ON_FLOATS, false)                                                                    \
    X(TANH, 1, ON_FLOATS, false)                                                                   \
    X(SIGMOID, 1, ON_FLOATS, false)                                                                \
    X(ERF, 1, ON_FLOATS, false)                                                                    \
    X(SIN, 1, ON_FLOATS, false)                                                                    \
    X(COS, 1, ON_FLOATS, false)                                                                    \
    X(IS_NAN, 1, ON_FLOATS, true)                                                                  \
    X(LOG1P, 1, ON_FLOATS, false)                                                                  \
    X(EXPM1, 1, ON_FLOATS, false)                                                                  \
    X(LOG2, 1, ON_FLOATS, false)                                                                   \
    X(LOG10, 1, ON_FLOATS, false)                                                                  \
    X(ERFC, 1, ON_FLOATS, false)                                                                   \
    X(SOFTPLUS, 1, ON_FLOATS, false)                                                               \
    X(ATAN2, 2, ON_FLOATS, false)                                                                  \
    X(HYPOT, 2, ON_FLOATS, false)                                                                  \
    X(TAN, 1, ON_FLOATS, false)                                                                    \
    X(ASIN, 1, ON_FLOATS, false)                                                                   \
    X(ACOS, 1, ON_FLOATS, false)                                                                   \
    X(ATAN, 1, ON_FLOATS, false)                                                                   \
    X(SINH, 1, ON_FLOATS, false)                                                                   \
    X(COSH, 1, ON_FLOATS, false)                                                                   \
    X(ASINH, 1, ON_FLOATS, false)                                                                  \
    X(ACOSH, 1, ON_FLOATS, false)                                                                  \
    X(ATANH, 1, ON_FLOATS, false)                                                                  \
    X(SHIFT_LEFT, 2, ON_INTEGERS, false)                                                           \
    X(SHIFT_RIGHT, 2, ON_INTEGERS, false) /* the sign is kept */

#define SCALAR_CONSTANT(name, arity, classes, gives_bool) SCALAR_##name,
typedef enum ScalarOp { SCALAR_NONE, SCALAR_OPS(SCALAR_CONSTANT) } ScalarOp;
#undef SCALAR_CONSTANT
enum { SCALAR_OP_COUNT = SCALAR_SHIFT_RIGHT + 1 };

typedef struct ScalarTraits {
    const char *name;
    int arity;
    unsigned classes;
    bool gives_bool;
} ScalarTraits;

static inline const ScalarTraits *scalar_traits(ScalarOp op) {
#define SCALAR_ROW(name, arity, classes, gives_bool) {#name, arity, classes, gives_bool},
    static const ScalarTraits traits[] = {{"NONE", 0, 0, false}, SCALAR_OPS(SCALAR_ROW)};
#undef SCALAR_ROW
    return &traits[op];
}

static inline bool scalar_may_fail(ScalarOp op, DType dtype) {
    return dtype_is_integer(dtype) && (op == SCALAR_DIVIDE || op == SCALAR_MOD ||
                                       op == SCALAR_FLOOR_DIVIDE || op == SCALAR_FLOOR_MOD);
}

// An operation with one operand ignores `b`. A zero divisor fails with "integer division by zero".
Element scalar_apply(ScalarOp op, DType dtype, Element a, Element b);

// The same for float32, without the unions. A truth is 0 or 1.
float scalar_apply_float32(ScalarOp op, float a, float b);
