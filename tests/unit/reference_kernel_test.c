// The reference kernels that have several algorithms or typed paths, against their definitions.
#include "ops/elements.h"
#include "tests/support/operators.h"
#include "tests/support/random.h"
#include "tests/support/testing.h"

#include <complex.h>
#include <math.h>

static const DType TYPES[] = {DTYPE_FLOAT32, DTYPE_INT32, DTYPE_FLOAT64, DTYPE_INT64,
                              DTYPE_FLOAT32, DTYPE_UINT8, DTYPE_FLOAT16};

static Value apply(const char *name, const char *attributes, const Tensor *a, const Tensor *b) {
    OperatorCall call = operator_call(name, "", attributes);
    PUSH(call.operands, a);
    if (b)
        PUSH(call.operands, b);
    return call_apply(&call);
}

static const Tensor *random_matrix(uint64_t *state, DType dtype, int64_t rows, int64_t columns) {
    int64_t shape[] = {rows, columns};
    return (random_one_in(state, 2) ? random_edgy_tensor : random_tensor)(state, dtype, 2, shape)
        .tensor;
}

static const char *truth(bool holds) { return holds ? "True" : "False"; }

// An element's rank is the number of those that go before it.
static void topk_ranks_by_value_and_then_by_position(void) {
    for (uint64_t seed = 0; seed < 140; seed++) {
        uint64_t state = seed;
        int64_t size = random_between(&state, 1, seed % 3 ? 700 : 60);
        int64_t k = random_between(&state, 1, random_one_in(&state, 3) ? size : size / 16 + 1);
        int64_t columns = random_between(&state, 1, 2);
        bool ascends = random_one_in(&state, 2);
        const Tensor *data = random_matrix(&state, TYPES[seed % COUNT_OF(TYPES)], size, columns);
        const char *attributes =
            string_format("k=%d, axis=0, is_ascend=%s", (int)k, truth(ascends));
        const Value *found = apply("topk", attributes, data, NULL).tuple->fields;
        for (int64_t at = 0; at < k * columns; at++) {
            int64_t source = integer_at(found[1].tensor, at) * columns + at % columns, rank = 0;
            uint64_t key = order_key(data, source);
            for (int64_t i = at % columns; i < data->count; i += columns)
                rank +=
                    order_key(data, i) == key ? i < source : (order_key(data, i) < key) == ascends;
            assert_int_equal(rank, at / columns);
            assert_int_equal(tensor_element(found[0].tensor, at).integer,
                             tensor_element(data, source).integer);
        }
    }
}

static void searchsorted_counts_what_goes_before(void) {
    for (uint64_t seed = 0; seed < 140; seed++) {
        uint64_t state = seed;
        DType dtype = TYPES[seed % COUNT_OF(TYPES)];
        int64_t size = random_below(&state, 70), count = random_between(&state, 1, 50);
        bool right = random_one_in(&state, 2);
        const Tensor *sorted =
            apply("sort", "", random_matrix(&state, dtype, 2, size), NULL).tensor;
        const Tensor *values = seed % 4 ? random_matrix(&state, dtype, 2, count) : sorted;
        const Tensor *found =
            apply("searchsorted", string_format("right=%s", truth(right)), sorted, values).tensor;
        for (int64_t at = 0; at < values->count; at++) {
            int64_t start = at / values->shape[1] * size, before = 0;
            for (int64_t i = start; i < start + size; i++)
                before += order_key(sorted, i) == order_key(values, at)
                              ? right
                              : order_key(sorted, i) < order_key(values, at);
            assert_int_equal(integer_at(found, at), before);
        }
    }
}

static void running_totals_are_wide_and_rounded_once(void) {
    for (uint64_t seed = 0; seed < 84; seed++) {
        uint64_t state = seed;
        DType dtype = TYPES[seed % COUNT_OF(TYPES)], wide = accumulator_dtype(dtype);
        int64_t columns = seed % 3 ? random_between(&state, 2, 150) : 1;
        bool multiplies = seed % 2, exclusive = seed / 2 % 2;
        const Tensor *data = random_matrix(&state, seed % 5 ? dtype : DTYPE_INT16, 9, columns);
        const char *attributes = string_format("axis=0, exclusive=%s, dtype=\"%s\"",
                                               truth(exclusive), dtype_name(dtype));
        const Tensor *found =
            apply(multiplies ? "cumprod" : "cumsum", attributes, data, NULL).tensor;
        for (int64_t at = 0; at < data->count; at++) {
            Element total = element_from_integer(wide, multiplies);
            for (int64_t i = at % columns; i <= at - exclusive; i += columns)
                total = scalar_apply(multiplies ? SCALAR_MULTIPLY : SCALAR_ADD, wide, total,
                                     element_convert(converted_at(data, i, dtype), dtype, wide));
            total = element_convert(total, wide, dtype);
            assert_true(total.integer == tensor_element(found, at).integer ||
                        (isnan(element_to_double(dtype, total)) && isnan(real_at(found, at))));
        }
    }
}

// One use meets more lengths than it keeps tables for, and each of them twice.
static void dft_is_the_sum_of_turned_points(void) {
    static const int64_t LENGTHS[] = {8, 3, 1, 2, 4, 64, 100, 7, 600};
    for (int inverse = 0; inverse < 2; inverse++) {
        OperatorCall call =
            operator_call("dft", "(1) (1)", string_format("inverse=%s", truth(inverse)));
        for (uint64_t seed = 0; seed < 2 * COUNT_OF(LENGTHS); seed++) {
            uint64_t state = seed;
            int64_t length = LENGTHS[seed % COUNT_OF(LENGTHS)], shape[] = {2, length};
            const Tensor **parts = call.operands.items;
            for (int i = 0; i < 2; i++)
                parts[i] = random_tensor(&state, DTYPE_FLOAT64, 2, shape).tensor;
            const Value *found = call_apply(&call).tuple->fields;
            for (int64_t at = 0; at < 2 * length; at += 1 + length / 50) {
                double complex sum = 0, turn = (inverse ? 2 : -2) * M_PI * I / (double)length;
                for (int64_t i = 0, from = at / length * length; i < length; i++, from++)
                    sum += (real_at(parts[0], from) + I * real_at(parts[1], from)) *
                           cexp(turn * (double)(i * at % length));
                sum /= inverse ? (double)length : 1;
                assert_true(cabs(sum - real_at(found[0].tensor, at) -
                                 I * real_at(found[1].tensor, at)) < 1e-12);
            }
        }
    }
}

RUN_TESTS(TEST(topk_ranks_by_value_and_then_by_position),
          TEST(searchsorted_counts_what_goes_before),
          TEST(running_totals_are_wide_and_rounded_once), TEST(dft_is_the_sum_of_turned_points))
