#include "runtime/tensor.h"
#include "tests/support/testing.h"

#include <math.h>

static const char *printed(DType dtype, double real) {
    Text text = {0};
    element_print(&text, dtype, element_from_double(dtype, real));
    return text_string(&text);
}

static void floats_print_in_their_shortest_form(void) {
    static const struct {
        DType dtype;
        double real;
        const char *text;
    } cases[] = {
        {DTYPE_FLOAT32, 0, "0"},
        {DTYPE_FLOAT32, -0.0, "-0"},
        {DTYPE_FLOAT32, 0.1, "0.1"},
        {DTYPE_FLOAT32, 1200, "1200"},
        {DTYPE_FLOAT32, -0.00125, "-0.00125"},
        {DTYPE_FLOAT32, 1e-5, "1e-05"},
        {DTYPE_FLOAT32, 1.0 / 3, "0.33333334"},
        {DTYPE_FLOAT32, 1e-45, "1e-45"},
        {DTYPE_FLOAT32, 2.5e20, "2.5e+20"},
        {DTYPE_FLOAT64, 0.1 + 0.2, "0.30000000000000004"},
        {DTYPE_FLOAT64, 5e-324, "5e-324"},
        {DTYPE_FLOAT16, 0.1, "0.1"},
        {DTYPE_FLOAT16, 1e6, "inf"},
        {DTYPE_FLOAT64, NAN, "nan"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(printed(cases[i].dtype, cases[i].real), cases[i].text);
}

static void every_float16_survives_a_round_trip(void) {
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        float real = float16_to_float((uint16_t)bits);
        if (!isnan(real))
            assert_int_equal(float16_from_double(real), bits);
    }
}

static void float16_rounds_ties_to_even(void) {
    assert_true(float16_to_float(float16_from_double(2049)) == 2048);
    assert_true(float16_to_float(float16_from_double(2051)) == 2052);
    assert_true(float16_to_float(float16_from_double(0x1p-25)) == 0);
    assert_true(float16_to_float(float16_from_double(65519)) == 65504);
}

static void conversions_wrap_integers_and_saturate_floats(void) {
    assert_int_equal(element_from_integer(DTYPE_INT8, 200).integer, -56);
    assert_int_equal(element_from_integer(DTYPE_UINT16, -1).integer, 65535);
    assert_int_equal(element_from_double(DTYPE_INT8, 200).integer, 127);
    assert_int_equal(element_from_double(DTYPE_UINT8, -3).integer, 0);
    assert_int_equal(element_from_double(DTYPE_INT64, -INFINITY).integer, INT64_MIN);
    assert_int_equal(element_from_double(DTYPE_INT32, NAN).integer, 0);
    assert_int_equal(element_from_double(DTYPE_INT32, -2.9).integer, -2);
}

static Tensor *appended(const Tensor *head, int32_t item) {
    Tensor *longer = tensor_append(head, 1, (int64_t[]){head->count + 1});
    ((int32_t *)longer->data)[head->count] = item;
    return longer;
}

static void appending_reuses_room_and_leaves_older_tensors_alone(void) {
    const Tensor *tensor = tensor_new(DTYPE_INT32, 1, (int64_t[]){0});
    int moves = 0;
    for (int32_t i = 0; i < 1000; i++) {
        const Tensor *longer = appended(tensor, i),
                     *rival = i == 700 ? appended(tensor, -1) : longer;
        assert_int_equal(tensor_element(rival, i).integer, i == 700 ? -1 : i);
        moves += longer->data != tensor->data;
        tensor = longer;
    }
    assert_in_range(moves, 1, 15);
    for (int32_t i = 0; i < 1000; i++)
        assert_int_equal(tensor_element(tensor, i).integer, i);
}

static void make_huge_empty_tensor(void *unused) {
    (void)unused;
    tensor_new(DTYPE_INT8, 3, (int64_t[]){0, INT64_MAX, 2});
}

static void sizes_are_limited_even_when_empty(void) {
    expect_failure(make_huge_empty_tensor, NULL, "limit");
}

RUN_TESTS(TEST(floats_print_in_their_shortest_form), TEST(every_float16_survives_a_round_trip),
          TEST(float16_rounds_ties_to_even), TEST(conversions_wrap_integers_and_saturate_floats),
          TEST(appending_reuses_room_and_leaves_older_tensors_alone),
          TEST(sizes_are_limited_even_when_empty))
