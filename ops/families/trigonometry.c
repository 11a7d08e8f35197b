// The trigonometric and hyperbolic functions that have no lowering. libm computes them in float64.
#include "ops/elements.h"

#include <math.h>

// X(name, what it gives)
#define FUNCTIONS(X)                                                                               \
    X(tan, "the tangent of x radians")                                                             \
    X(asin, "the angle whose sine is x")                                                           \
    X(acos, "the angle whose cosine is x")                                                         \
    X(atan, "the angle whose tangent is x")                                                        \
    X(sinh, "the hyperbolic sine")                                                                 \
    X(cosh, "the hyperbolic cosine")                                                               \
    X(asinh, "the inverse of sinh")                                                                \
    X(acosh, "the inverse of cosh")                                                                \
    X(atanh, "the inverse of tanh")

static void rule_function(Call *call) {
    require_class(call, 0, ON_FLOATS, "the operand");
    rule_same_type(call);
}

static void compute_function(const Call *call, Tensor *result, double (*function)(double)) {
    for (int64_t i = 0; i < result->count; i++)
        set_real(result, i, function(real_at(call->operands[0], i)));
}

#define DEFINE_KERNEL(function, gives)                                                             \
    static void compute_##function(const Call *call, Tensor *result) {                             \
        compute_function(call, result, function);                                                  \
    }
FUNCTIONS(DEFINE_KERNEL)

// clang-format off
#define FUNCTION_ROW(function, gives)                                                              \
    {.name = #function, .help = #function "(x): " gives, ARGUMENTS(1), .rule = rule_function,      \
     .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE, .compute = compute_##function},
// clang-format on

static const Operator rows[] = {FUNCTIONS(FUNCTION_ROW)};

const Family trigonometry_family = {rows, COUNT_OF(rows)};
