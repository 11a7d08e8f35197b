// Shorthand for the files that spell functions as formulas, such as kernel/math.c.
// A `double` argument becomes a constant of the other operand's type.
#pragma once

#include "kernel/builder.h"

#include <math.h>

static inline Wire compare(Builder *builder, ScalarOp op, Wire a, double b) {
    return build_primitive(builder, op, a, build_like(builder, a, b));
}

// A mask or a shift of integers, by a constant.
static inline Wire bitwise(Builder *builder, ScalarOp op, Wire bits, int64_t operand) {
    return build_primitive(
        builder, op, bits,
        build_constant(builder, bits->dtype, element_from_integer(bits->dtype, operand)));
}

static inline Wire unary(Builder *builder, ScalarOp op, Wire a) {
    return build_primitive(builder, op, a, NULL);
}

static inline Wire times_plus(Builder *builder, Wire a, double factor, Wire addend) {
    return build_multiply_add(builder, a, build_like(builder, a, factor), addend);
}

static inline Wire times(Builder *builder, Wire a, double factor) {
    return build_multiply(builder, a, build_like(builder, a, factor));
}

static inline Wire plus(Builder *builder, Wire a, double addend) {
    return build_add(builder, a, build_like(builder, a, addend));
}

// `magnitude`, whose sign bit is clear, with the sign of `sign`.
static inline Wire with_sign(Builder *builder, Wire magnitude, Wire sign) {
    DType word = sign->dtype == DTYPE_FLOAT32 ? DTYPE_INT32 : DTYPE_INT64;
    Wire mask = build_constant(builder, word,
                               (Element){.integer = word == DTYPE_INT32 ? INT32_MIN : INT64_MIN});
    Wire bit = build_primitive(builder, SCALAR_AND, build_bits(builder, sign, word), mask);
    Wire bits = build_primitive(builder, SCALAR_OR, build_bits(builder, magnitude, word), bit);
    return build_bits(builder, bits, sign->dtype);
}

// The highest power comes first.
static inline Wire polynomial(Builder *builder, Wire x, const double *terms, size_t count) {
    Wire sum = build_like(builder, x, terms[0]);
    for (size_t i = 1; i < count; i++)
        sum = build_multiply_add(builder, sum, x, build_like(builder, x, terms[i]));
    return sum;
}

// A NaN passes.
static inline Wire at_most(Builder *builder, Wire x, double limit) {
    return build_lesser(builder, build_like(builder, x, limit), x);
}

// A NaN passes.
static inline Wire at_least(Builder *builder, Wire x, double limit) {
    Wire lowest = build_like(builder, x, limit);
    return build_select(builder, build_primitive(builder, SCALAR_GREATER, lowest, x), lowest, x);
}

// The logarithm of any x, given what it is for a positive, finite one.
static inline Wire log_with_edges(Builder *builder, Wire x, Wire ordinary) {
    Wire positive = build_select(builder, compare(builder, SCALAR_LESS, x, INFINITY), ordinary, x);
    Wire other = build_select(builder, compare(builder, SCALAR_EQUAL, x, 0),
                              build_like(builder, x, -INFINITY), build_like(builder, x, NAN));
    return build_select(builder, compare(builder, SCALAR_GREATER, x, 0), positive, other);
}

static inline Wire library(Builder *builder, const char *name, Wire a, Wire b) {
    return build_library(builder, string_format("%s%s", name, a->dtype == DTYPE_FLOAT32 ? "f" : ""),
                         a, b);
}

static inline Wire reciprocal(Builder *builder, Wire x) {
    return build_divide(builder, build_like(builder, x, 1), x);
}
