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
    return op == SCALAR_POWER || (op >= SCALAR_EXP && op <= SCALAR_ATANH && op != SCALAR_IS_NAN);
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
            (dtype_is_float(dtype) && is_rounded_differently(row->scalar)) != wants_inexact)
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

static void require_bound(const char *name, double worst, double bound) {
    if (getenv("BATON_ULP_STEP"))
        print_message("%s: %.3f ULP\n", name, worst);
    if (worst > bound)
        fail(NOWHERE, "%s is off by %g ULP", name, worst);
}

static void check_bound(const char *name, double (*exact)(double), double bound, Target target) {
    enum { BATCH = 1 << 16 };
    const char *setting = getenv("BATON_ULP_STEP");
    uint64_t step = setting ? strtoull(setting, NULL, 10) : bound == WIDE_ULP_BOUND ? 8191 : 2039;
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
    require_bound(name, worst, bound);
}

// Any bits, or as often a number of ordinary size, a whole one, or one next to 1.
static float random_float(uint64_t *state) {
    Element any = {.integer = random_below(state, (int64_t)1 << 32)};
    float part = (float)any.integer * 0x1p-31F - 1;
    float choices[] = {any.float32, 30 * part, roundf(40 * part), 1 + part * 0x1p-16F, part * 1e7F};
    return RANDOM_ITEM(state, choices);
}

// `second` is the second operand in Relay text: %b, or a constant. Every pair of edges comes first.
static void check_pairs(const char *name, const char *second, double (*exact)(double, double),
                        Target target) {
    enum { COUNT = 1 << 17, EDGE_COUNT = COUNT_OF(EDGES) };
    const char *call = string_format("%s(%%a, %s)", name, second);
    Native native = native_program(
        string_format("def @main(%%a: Tensor[(?), float32], %%b: Tensor[(?), float32]) { %s }",
                      call),
        JIT_ALWAYS, target);
    Tensor *a = tensor_new(DTYPE_FLOAT32, 1, (int64_t[]){COUNT});
    Tensor *b = tensor_new(DTYPE_FLOAT32, 1, (int64_t[]){COUNT});
    float *x = a->data, *y = b->data;
    uint64_t state = 1;
    for (int i = 0; i < COUNT; i++) {
        bool is_edge = i < EDGE_COUNT * EDGE_COUNT;
        x[i] = is_edge ? (float)EDGES[i % EDGE_COUNT] : random_float(&state);
        y[i] = *second != '%' ? strtof(second, NULL)
               : is_edge      ? (float)EDGES[i / EDGE_COUNT]
                              : random_float(&state);
    }
    const float *found =
        native_run(&native, (Value[]){value_tensor(a), value_tensor(b)}).tensor->data;
    double worst = 0;
    for (int i = 0; i < COUNT; i++)
        worst = fmax(worst, ulp_error(exact(x[i], y[i]), found[i]));
    assert_true(native.jit->calls > 0);
    require_bound(call, worst, WIDE_ULP_BOUND);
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
        check_bound("sin", sin, WIDE_ULP_BOUND, targets[i]);
        check_bound("cos", cos, WIDE_ULP_BOUND, targets[i]);
        check_bound("tan", tan, WIDE_ULP_BOUND, targets[i]);
        check_bound("asin", asin, WIDE_ULP_BOUND, targets[i]);
        check_bound("acos", acos, WIDE_ULP_BOUND, targets[i]);
        check_bound("atan", atan, WIDE_ULP_BOUND, targets[i]);
        check_bound("sinh", sinh, WIDE_ULP_BOUND, targets[i]);
        check_bound("cosh", cosh, WIDE_ULP_BOUND, targets[i]);
        check_bound("asinh", asinh, WIDE_ULP_BOUND, targets[i]);
        check_bound("acosh", acosh, WIDE_ULP_BOUND, targets[i]);
        check_bound("atanh", atanh, WIDE_ULP_BOUND, targets[i]);
        check_pairs("atan2", "%b", atan2, targets[i]);
        check_pairs("power", "%b", pow, targets[i]);
    }
}

static void constant_exponents_keep_bounds_and_special_values(void) {
    static const char *const EXPONENTS[] = {"0",   "2",   "3",    "16",  "-1", "-2",
                                            "-15", "0.5", "-0.5", "1.5", "17"};
    Text text = {0};
    for (size_t i = 0; i < COUNT_OF(EXPONENTS); i++) {
        check_pairs("power", string_format("%sf", EXPONENTS[i]), pow, target_parse(NULL));
        text_format(&text, "power(%%x, %sf64), ", EXPONENTS[i]);
    }
    Native native = native_program(
        string_format("def @main(%%x: Tensor[(?), float64], %%n: Tensor[(?), int32]) {"
                      " (%s power(%%n, 0), power(%%n, 13), power(%%n, -3), power(3, %%n)) }",
                      text_string(&text)),
        JIT_ALWAYS, target_parse(NULL));
    Value arguments[] = {edge_values(DTYPE_FLOAT64, 1, true), edge_values(DTYPE_INT32, 1, true)};
    assert_true(native_check(&native, arguments, 1e-15) > 0);
}

// Every float16, every tie between two, and the float32 and float64 on both sides of each tie.
static void float16_is_rounded_once(void) {
    enum { COUNT = 1 << 16, CASES = 5 };
    Tensor *halves = tensor_new(DTYPE_FLOAT16, 1, (int64_t[]){COUNT});
    Tensor *reals = tensor_new(DTYPE_FLOAT64, 2, (int64_t[]){COUNT, CASES});
    for (int bits = 0; bits < COUNT; bits++) {
        ((uint16_t *)halves->data)[bits] = (uint16_t)bits;
        double own = float16_to_float((uint16_t)bits),
               next = float16_to_float((uint16_t)(bits + 1));
        double tie = (own + (isinf(next) ? copysign(65536, own) : next)) / 2;
        double cases[CASES] = {tie, nextafter(tie, 0), nextafter(tie, 2 * tie),
                               nextafterf((float)tie, 0), nextafterf((float)tie, (float)(2 * tie))};
        memcpy((double *)reals->data + bits * CASES, cases, sizeof cases);
    }
    Native native =
        native_program("def @main(%h: Tensor[(?), float16], %x: Tensor[(?, 5), float64]) {\n"
                       "  (cast(%h, dtype=\"float32\"), cast(%x, dtype=\"float16\"),\n"
                       "   cast(cast(%x, dtype=\"float32\"), dtype=\"float16\"))\n"
                       "}",
                       JIT_ALWAYS, target_parse(NULL));
    assert_true(native_check(&native, (Value[]){value_tensor(halves), value_tensor(reals)}, 0) > 0);
}

// The bases reach past both ends of the tables.
static void tabled_powers_keep_their_bound(void) {
    enum { COUNT = 50001 };
    static const double EXPONENTS[] = {-1.0 / 3, 0.3, 2.4, -4, 4, 3.999};
    Tensor *bases = tensor_new(DTYPE_FLOAT64, 1, (int64_t[]){COUNT});
    double *x = bases->data;
    uint64_t state = 1;
    for (int i = 0; i < COUNT; i++)
        x[i] = exp2((double)random_between(&state, -(1 << 30), 1 << 30) * 0x1p-30 * 140);
    for (size_t k = 0; k < 2 * COUNT_OF(EXPONENTS); k++) {
        double c = EXPONENTS[k / 2], worst = 0;
        Native native = native_program(
            string_format("def @main(%%x: Tensor[(?), float64]) { power(%%x, %.17gf64) }", c),
            JIT_ALWAYS, target_parse(k % 2 ? "llvm -mcpu=generic" : NULL));
        const double *found = native_run(&native, (Value[]){value_tensor(bases)}).tensor->data;
        for (int i = 0; i < COUNT; i++) {
            long double exact = powl(x[i], c);
            worst = fmax(worst, (double)fabsl(found[i] - exact) / ldexp(1, ilogbl(exact) - 52));
        }
        assert_true(native.jit->calls > 0);
        require_bound(string_format("power(x, %g)", c), worst, 4);
    }
}

RUN_TESTS(TEST(float16_is_rounded_once), TEST(tabled_powers_keep_their_bound),
          TEST(operations_give_the_defined_bits),
          TEST(transcendental_functions_keep_special_values),
          TEST(vector_functions_keep_their_bounds),
          TEST(constant_exponents_keep_bounds_and_special_values))
