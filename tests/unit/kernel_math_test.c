// The kernels' scalar operations and casts against their definitions, and the bounds in ULP.
// BATON_ULP_STEP=1 tries every float32.
#include "kernel/math.h"
#include "ops/operator.h"
#include "tests/support/native.h"
#include "tests/support/testing.h"

#include <math.h>
#include <stdlib.h>

static const double EDGES[] = {0,    -0.0,  1,      -1,      2,     -3,        7,         0.5,
                               -0.5, 2.5,   -1.5,   127,     -128,  255,       65535,     1e-40,
                               3e9,  -3e9,  0x1p63, -0x1p63, 1e30,  INFINITY,  -INFINITY, NAN,
                               88.7, -87.5, -103.9, 1e-20,   -7.25, 0.49999997};

static Value edge_values(DType dtype, int rank, bool has_zeros) {
    Tensor *tensor = tensor_new(dtype, rank, (int64_t[]){COUNT_OF(EDGES), 1});
    for (int64_t i = 0; i < tensor->count; i++) {
        Element element = element_from_double(dtype, EDGES[i]);
        if (!has_zeros && element.integer == 0)
            element = element_from_integer(dtype, 5);
        element_store(dtype, tensor->data, i, element);
    }
    return value_tensor(tensor);
}

static bool is_rounded_differently(ScalarOp op) {
    return op == SCALAR_POWER || (op >= SCALAR_EXP && op != SCALAR_IS_NAN);
}

// Every pair of edge values goes through every operator that takes the type.
static void check_operations(DType dtype, bool wants_inexact) {
    const char *name = dtype_name(dtype);
    Text text = {0};
    text_format(&text, "def @main(%%a: Tensor[(?, 1), %s], %%b: Tensor[(?), %s]) { (", name, name);
    for (size_t i = 0; i < operator_count(); i++) {
        const Operator *row = operator_at(i);
        if (!(scalar_traits(row->scalar)->classes >> dtype_class(dtype) & 1) ||
            string_after(row->name, "logical_") ||
            is_rounded_differently(row->scalar) != wants_inexact)
            continue;
        text_format(&text, "%s(%s%%b), ", row->name, row->most_arguments == 2 ? "%a, " : "");
    }
    for (int to = 0; !wants_inexact && to < DTYPE_COUNT; to++)
        text_format(&text, "cast(%%b, dtype=\"%s\"), ", dtype_name((DType)to));
    text_add(&text, "%a) }");
    Native native = native_program(text_string(&text), JIT_ALWAYS, test_target(dtype));
    Value arguments[] = {edge_values(dtype, 2, true),
                         edge_values(dtype, 1, dtype == DTYPE_BOOL || dtype_is_float(dtype))};
    assert_true(native_check(&native, arguments, wants_inexact ? 1e-6 : 0) > 0);
}

static void operations_give_the_defined_bits(void) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (node_has_type((DType)dtype))
            check_operations((DType)dtype, false);
}

static void transcendental_functions_keep_special_values(void) {
    check_operations(DTYPE_FLOAT32, true);
    check_operations(DTYPE_FLOAT64, true);
}

static double ulp_error(double exact, float found) {
    if (isnan(exact))
        return isnan(found) ? 0 : INFINITY;
    if (isinf((float)exact) || isinf(found) || isnan(found) || !signbit(exact) != !signbit(found))
        return found == (float)exact && !signbit(exact) == !signbit(found) ? 0 : INFINITY;
    int exponent = fabs(exact) < 0x1p-126 ? -126 : ilogb(exact);
    return fabs(found - exact) / ldexp(1, exponent - 23);
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static double softplus(double x) { return x > 40 ? x : log1p(exp(x)); }

static void check_bound(const char *name, double (*exact)(double), double bound, Target target) {
    enum { BATCH = 1 << 16 };
    const char *setting = getenv("BATON_ULP_STEP");
    uint64_t step = setting ? strtoull(setting, NULL, 10) : 2039;
    Native native =
        native_program(string_format("def @main(%%x: Tensor[(?), float32]) { %s(%%x) }", name),
                       JIT_ALWAYS, target);
    double worst = 0;
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        Tensor *x = tensor_new(DTYPE_FLOAT32, 1, (int64_t[]){BATCH});
        for (int i = 0; i < BATCH; i++, bits += step)
            ((uint32_t *)x->data)[i] = (uint32_t)bits;
        Value argument = value_tensor(x);
        const float *found = native_run(&native, &argument).tensor->data;
        for (int i = 0; i < BATCH; i++)
            if (exact != sigmoid || found[i] != 0 ||
                sigmoid(tensor_element(x, i).float32) >= 0x1p-126) // it may flush a denormal
                worst = fmax(worst, ulp_error(exact(tensor_element(x, i).float32), found[i]));
    }
    assert_true(native.jit->calls > 0);
    if (setting)
        print_message("%s: %.3f ULP\n", name, worst);
    if (worst > bound)
        fail(NOWHERE, "%s is off by %g ULP", name, worst);
}

// The generic CPU of x86-64 has no FMA.
static void vector_functions_keep_their_bounds(void) {
    Target targets[] = {target_parse(NULL), target_parse("llvm -mcpu=generic")};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        check_bound("exp", exp, EXP_ULP_BOUND, targets[i]);
        check_bound("tanh", tanh, TANH_ULP_BOUND, targets[i]);
        check_bound("sigmoid", sigmoid, SIGMOID_ULP_BOUND, targets[i]);
        check_bound("log", log, LOG_ULP_BOUND, targets[i]);
        check_bound("erf", erf, ERF_ULP_BOUND, targets[i]);
        check_bound("log1p", log1p, LOG1P_ULP_BOUND, targets[i]);
        check_bound("expm1", expm1, EXPM1_ULP_BOUND, targets[i]);
        check_bound("log2", log2, SCALED_LOG_ULP_BOUND, targets[i]);
        check_bound("log10", log10, SCALED_LOG_ULP_BOUND, targets[i]);
        check_bound("erfc", erfc, ERFC_ULP_BOUND, targets[i]);
        check_bound("softplus", softplus, SOFTPLUS_ULP_BOUND, targets[i]);
    }
}

RUN_TESTS(TEST(operations_give_the_defined_bits),
          TEST(transcendental_functions_keep_special_values),
          TEST(vector_functions_keep_their_bounds))
