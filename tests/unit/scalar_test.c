// The edge cases of operations on single elements.
#include "kernel/scalar.h"
#include "tests/support/testing.h"

#include <math.h>

static int64_t on_integers(ScalarOp op, DType dtype, int64_t a, int64_t b) {
    return scalar_apply(op, dtype, element_from_integer(dtype, a), element_from_integer(dtype, b))
        .integer;
}

static double on_floats(ScalarOp op, DType dtype, double a, double b) {
    return element_to_double(dtype, scalar_apply(op, dtype, element_from_double(dtype, a),
                                                 element_from_double(dtype, b)));
}

static void integers_wrap(void) {
    assert_int_equal(on_integers(SCALAR_ADD, DTYPE_INT8, 127, 1), -128);
    assert_int_equal(on_integers(SCALAR_SUBTRACT, DTYPE_UINT8, 0, 1), 255);
    assert_int_equal(on_integers(SCALAR_MULTIPLY, DTYPE_INT64, INT64_MAX, 2), -2);
    assert_int_equal(on_integers(SCALAR_ABS, DTYPE_INT32, INT32_MIN, 0), INT32_MIN);
    assert_int_equal(on_integers(SCALAR_DIVIDE, DTYPE_INT64, INT64_MIN, -1), INT64_MIN);
    assert_int_equal(on_integers(SCALAR_FLOOR_MOD, DTYPE_INT64, INT64_MIN, -1), 0);
    assert_int_equal(on_integers(SCALAR_NOT, DTYPE_UINT16, 1, 0), 65534);
}

static void division_truncates_or_rounds_down(void) {
    assert_int_equal(on_integers(SCALAR_DIVIDE, DTYPE_INT32, -7, 2), -3);
    assert_int_equal(on_integers(SCALAR_MOD, DTYPE_INT32, -7, 2), -1);
    assert_int_equal(on_integers(SCALAR_FLOOR_DIVIDE, DTYPE_INT32, -7, 2), -4);
    assert_int_equal(on_integers(SCALAR_FLOOR_MOD, DTYPE_INT32, 7, -2), -1);
    assert_true(on_floats(SCALAR_MOD, DTYPE_FLOAT32, -7.5, 2) == -1.5);
    assert_true(on_floats(SCALAR_FLOOR_MOD, DTYPE_FLOAT32, -7.5, 2) == 0.5);
}

static void divide_by_zero(void *op) { on_integers(*(ScalarOp *)op, DTYPE_UINT8, 1, 0); }

static void a_zero_divisor_fails(void) {
    ScalarOp ops[] = {SCALAR_DIVIDE, SCALAR_MOD, SCALAR_FLOOR_DIVIDE, SCALAR_FLOOR_MOD};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        expect_failure(divide_by_zero, &ops[i], "integer division by zero");
    assert_true(on_floats(SCALAR_DIVIDE, DTYPE_FLOAT32, -1, 0) == -INFINITY);
}

static void uint64_has_no_sign(void) {
    assert_int_equal(on_integers(SCALAR_GREATER, DTYPE_UINT64, -1, 1), true);
    assert_int_equal(on_integers(SCALAR_DIVIDE, DTYPE_UINT64, -1, 2), INT64_MAX);
    assert_int_equal(on_integers(SCALAR_SIGN, DTYPE_UINT64, -1, 0), 1);
}

static void integer_powers_truncate(void) {
    assert_int_equal(on_integers(SCALAR_POWER, DTYPE_INT32, -3, 5), -243);
    assert_int_equal(on_integers(SCALAR_POWER, DTYPE_INT32, 0, 0), 1);
    assert_int_equal(on_integers(SCALAR_POWER, DTYPE_INT32, 2, -1), 0);
    assert_int_equal(on_integers(SCALAR_POWER, DTYPE_INT32, -1, -3), -1);
}

static void bools_stay_zero_or_one(void) {
    assert_int_equal(on_integers(SCALAR_ADD, DTYPE_BOOL, 1, 1), 1);
    assert_int_equal(on_integers(SCALAR_NOT, DTYPE_BOOL, 1, 0), 0);
}

static void nan_is_passed_on(void) {
    assert_true(isnan(on_floats(SCALAR_MAXIMUM, DTYPE_FLOAT32, NAN, 1)));
    assert_true(isnan(on_floats(SCALAR_MAXIMUM, DTYPE_FLOAT32, 1, NAN)));
    assert_true(isnan(on_floats(SCALAR_MINIMUM, DTYPE_FLOAT16, 1, NAN)));
    assert_true(isnan(on_floats(SCALAR_SIGN, DTYPE_FLOAT64, NAN, 0)));
    assert_true(on_floats(SCALAR_SIGMOID, DTYPE_FLOAT32, -INFINITY, 0) == 0);
}

static void floats_round_to_their_type(void) {
    assert_true(on_floats(SCALAR_ADD, DTYPE_FLOAT16, 2048, 1) == 2048);
    assert_true(on_floats(SCALAR_MULTIPLY, DTYPE_FLOAT16, 300, 300) == INFINITY);
    assert_true(on_floats(SCALAR_DIVIDE, DTYPE_FLOAT32, 1, 3) == 1.0F / 3.0F);
    assert_true(on_floats(SCALAR_ROUND, DTYPE_FLOAT32, -2.5, 0) == -3);
}

RUN_TESTS(TEST(integers_wrap), TEST(division_truncates_or_rounds_down), TEST(a_zero_divisor_fails),
          TEST(uint64_has_no_sign), TEST(integer_powers_truncate), TEST(bools_stay_zero_or_one),
          TEST(nan_is_passed_on), TEST(floats_round_to_their_type))
