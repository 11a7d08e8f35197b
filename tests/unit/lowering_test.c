// Lowerings against the interpreter, where random programs seldom reach: long axes with ties and
// NaNs, every vector width, and the number of stages that a group takes.
#include "tests/support/native.h"
#include "tests/support/operators.h"
#include "tests/support/testing.h"

// The body's parameters are %a, %b and so on, spelt as the operands of `operator_call`. Floats are
// between -1 and 1 and integers between -9 and 9, but for those at the edges. Returns the plan.
static const Plan *check(const char *parameters, const char *body, bool has_edges, double tolerance,
                         size_t target) {
    OperatorCall call = operator_call("add", parameters, "");
    Value *arguments = NEW_ARRAY(Value, call.operands.count);
    Text text = {0};
    EACH(i, call.operands) {
        const Tensor *header = call.operands.items[i];
        text_format(&text, "%s%%%c: Tensor[%s, %s]", i ? ", " : "", (int)('a' + i),
                    shape_string(header->rank, header->shape), dtype_name(header->dtype));
    }
    Native native = native_program(string_format("def @main(%s) { %s }", text_string(&text), body),
                                   JIT_ALWAYS, test_target(target));
    for (uint64_t seed = 0; seed < 20; seed++) {
        uint64_t state = seed;
        EACH(i, call.operands) {
            const Tensor *header = call.operands.items[i];
            arguments[i] = (has_edges && seed % 2 ? random_edgy_tensor : random_tensor)(
                &state, header->dtype, header->rank, header->shape);
        }
        if (native_check(&native, arguments, tolerance) != 1)
            fail(NOWHERE, "%s is not one kernel", body);
    }
    return &native.jit->plan;
}

static void extremes_are_located_along_any_axes(void) {
    static const char *const DATA[] = {"(37,150)",   "int32(5,131)", "float64(9,3)",
                                       "bool(3,70)", "uint8(40,33)", "(2,2)",
                                       "(3,5,19)",   "int64(4,3,40)"};
    static const char *const AXES[] = {"0", "-1", "0, -1"};
    for (size_t i = 0; i < COUNT_OF(DATA) * COUNT_OF(AXES); i++) {
        const char *axis = string_format("axis=[%s]", AXES[i % COUNT_OF(AXES)]);
        const char *body = string_format(
            "(argmax(%%a, %s), argmin(%%a, %s), max(%%a, %s), min(%%a, %s),"
            " argmax(%%a, %s, select_last_index=True), argmin(%%a, %s, select_last_index=True))",
            axis, axis, axis, axis, axis, axis);
        assert_int_equal(check(DATA[i / COUNT_OF(AXES)], body, true, 1e-30, i)->stages.count, 1);
    }
    check("(3,70)",
          "let %low = where(%a < 0.99f, log(0f), %a);"
          "(argmax(%low, axis=[0]), argmax(%low, axis=[1]), argmin(-%low, axis=[1], "
          "select_last_index=True))",
          false, 0, 2);
}

static size_t stored_steps(const Plan *plan) {
    size_t count = 0;
    EACH(i, plan->steps)
        count += plan->steps.items[i].is_stored;
    return count;
}

static void a_row_times_computed_matrices_joins_their_stage(void) {
    static const char *const CASES[][2] = {
        {"(1,9) (9,37)", "nn.matmul(%a, tanh(%b))"},
        {"(37) (9,37)", "nn.dense(%a, tanh(%b))"},
        {"(2,3,1,9) (2,3,9,70)", "nn.matmul(%a, tanh(%b))"},
        {"(3,1,9) (3,9,9)", "nn.matmul(%a, tanh(%b), transpose_b=True)"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        const Plan *plan = check(CASES[i][0], CASES[i][1], false, 1e-5, i);
        assert_int_equal(plan->stages.count, 1);
        assert_int_equal(stored_steps(plan), 1);
    }
    check("(1,9) (9,9)", "nn.matmul(%a, reverse(tanh(%b), axis=0))", false, 1e-5, 0);
    check("(1,6) (4,9)", "nn.matmul(%a, reshape(tanh(%b), newshape=[6, 6]))", false, 1e-5, 1);
    check("(4,1,4) (4,4,4)", "nn.matmul(%a, transpose(tanh(%b), axes=[1, 0, 2]))", false, 1e-5, 2);
}

static void cheap_work_before_a_reduction_is_not_stored(void) {
    const char *body = "let %scaled = %a * %b; %scaled - sum(%scaled, axis=[0], keepdims=True)";
    assert_int_equal(stored_steps(check("(9,37) (9,1)", body, false, 1e-5, 2)), 2);
    assert_int_equal(stored_steps(check("(9,37) (9,37)", body, false, 1e-5, 2)), 3);
}

static void random_numbers_have_the_same_bits(void) {
    for (size_t target = 0; target < TEST_TARGET_COUNT; target++)
        check(target % 2 ? "int32()" : "uint64(1)",
              target < 2 ? "(random.normal(%a, shape=[3, 333], mean=1, scale=0.3),"
                           " random.uniform(%a, shape=[999], low=16777210, high=16777216))"
                         : "(random.normal(%a, shape=[999], dtype=\"float64\"),"
                           " random.uniform(%a, shape=[999], low=-3, dtype=\"float64\"))",
              true, 0, target);
}

static void picks_and_repetitions_are_kernels(void) {
    static const char *const CASES[][2] = {
        {"(5,19) int32(4,37)", "gather(%a, mod(%b, 19), axis=1)"},
        {"(9,19) int8(4,17)", "gather(%a, %b, axis=0)"},
        {"(9,10,5) int32(2,21)", "gather_nd(%a, %b)"},
        {"(3,10,10) int64(2,3,7)", "gather_nd(%a, %b, batch_dims=1)"},
        {"(10,9,3) int32(4,1) int16(11)", "adv_index((%a, %b, %c))"},
        {"(3,2,5,4) int32(3,6)", "-take(%a, %b, axis=2, batch_dims=1)"},
        {"uint32(3,4) ()", "one_hot(%a, %b, -1f, depth=11, axis=1)"},
        {"(2,19)",
         "(tile(%a, reps=[2, 1, 3]), repeat(%a, repeats=3, axis=1), repeat(%a, repeats=2))"},
        {"(19) int32(3)", "let %grid = meshgrid((%a, %b), indexing=\"xy\"); (-%grid.0, -%grid.1)"},
        {"(5,19) (3,17)", "slice_like(%a, %b)"},
        {"(6,4,3) (4)", "sequence_mask(%a, %b * 8f, mask_value=-2)"},
        {"(4,19) uint64(4)", "reverse_sequence(%a, %b)"},
        {"(37)",
         "reinterpret(left_shift(reinterpret(%a, dtype=\"uint32\"), 1u32), dtype=\"int32\")"},
        {"()", "(arange(0.1f, 5000f, 0.1f) * %a, arange(90000, 1, -2, dtype=\"int32\") + cast(%a, "
               "dtype=\"int32\"))"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        check(CASES[i][0], CASES[i][1], true, 0, i);
    check("(2,3,6,20)",
          "(nn.adaptive_avg_pool2d(%a, output_size=[2, 5]), nn.adaptive_max_pool2d(%a, "
          "output_size=[1, 1]),"
          " nn.adaptive_avg_pool2d(%a, output_size=[1, 3], layout=\"NHWC\"))",
          false, 1e-6, 2);
}

RUN_TESTS(TEST(extremes_are_located_along_any_axes),
          TEST(a_row_times_computed_matrices_joins_their_stage),
          TEST(cheap_work_before_a_reduction_is_not_stored),
          TEST(random_numbers_have_the_same_bits), TEST(picks_and_repetitions_are_kernels))
