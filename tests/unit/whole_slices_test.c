// Compiled loops on slices and caches whose lengths vary, and their loops without bounds checks.
#include "tests/support/testing.h"
#include "tests/support/whole_loops.h"

// Whole numbers, whose sums are exact in any order.
#define TABLE "let %w = floor(%rows * 9f);"

static void require_state(const char *first, const char *next) {
    require_native_loop(
        (LoopText){"%h", first, string_format("%%go(%%i + 1, %s)", next), "%h", .before = TABLE});
}

static void reductions_take_slices_of_any_length(void) {
    static const char *const terms[] = {
        "sum(%w[:%i, 0] * %w[%n - %i:, 1])",
        "max(where(%w[:%i + 1, 0] < %h, %w[:%i + 1, 2], -9f))",
        "floor(mean(%w[%i:, 1]) * 4f)",
        "cast(argmax(%w[%i / 2:%i + 1, 1]), dtype=\"float32\")",
        "nn.matmul(%w[:%i, 0], %w[%i:0:-1, 1])",
        "sum(%w[%i::-3, 2])",
        "sum(%w[%i:mod(%i * 7, %n), mod(%i, 3):])",
        "sum(take(%w[0], cast(%w[:%i, 0], dtype=\"int32\")))",
        "sum((%w[:%i, 0] + %h)[::-1][1:] * %w[1:%i, 1])",
        "cast(shape_of(%w[%i:])[0] + ndarray_size(%w[:%i]), dtype=\"float32\")",
    };
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        require_state("0f", string_format("floor_mod(%%h + %s, 7f)", terms[i]));
}

static void products_take_any_length_on_any_axis(void) {
    static const char *const products[] = {
        "nn.matmul(%w[:%i, 0], %w[:%i])",
        "sum(nn.dense(%w[:%i], %w[:3] + %h), axis=0)",
        "nn.matmul(nn.dense(%h, %w[%i:]), %w[%i:])",
        "sum(nn.matmul(%w[:3], transpose(%w[:%i])), axis=1)",
    };
    for (size_t i = 0; i < COUNT_OF(products); i++)
        require_state("[1f, 2f, 3f]", string_format("floor_mod(%%h + %s, 7f)", products[i]));
}

static void slices_of_any_length_are_written_in_place(void) {
    static const char *const writes[] = {
        "%h with [%i:, 0] = maximum(%h[%i:, 0], %h[:%n - %i, 0] + 1f)",
        "%h with [%i + 1:] = %h[%i:-1]",
        "%h with [%i::-2] += %w[%i]",
        "%h with [%i:, mod(%i, 3):] += expand_dims(%w[%i:, 0], axis=1) * %w[%i, mod(%i, 3):]",
    };
    for (size_t i = 0; i < COUNT_OF(writes); i++)
        require_state("%w", writes[i]);
    require_native_loop((LoopText){"%t", "%w",
                                   "let %u = %t with [%i / 2:%i] += 1f with [%i::-1, 1] += 2f;\n"
                                   "if (%i == %n - 1) { %u } else { %go(%i + 1, %u) }",
                                   "%t", .before = TABLE});
}

static void a_cache_is_read_while_it_grows(void) {
    static const struct {
        const char *type, *first, *longer, *read;
    } caches[] = {
        {"(?, 3)", "%w[:0]", "concatenate((%k, %w[%i:%i + 1]))",
         "nn.matmul(nn.dense(%h, %more), %more)"},
        {"(3, ?)", "transpose(%w[:2])", "concatenate((%k, expand_dims(%h, axis=1)), axis=1)",
         "max(%more, axis=1) + sum(%k, axis=1)"},
        {"(?, 3)", "%w[:1]", "concatenate((%k, %w[:mod(%i, 4)] + %h))", "%more[-1] + %k[%i / 2]"},
    };
    for (size_t i = 0; i < COUNT_OF(caches); i++)
        require_native_loop(
            (LoopText){string_format("%%k: Tensor[%s, float32], %%h", caches[i].type),
                       string_format("%s, [1f, 2f, 3f]", caches[i].first),
                       string_format("let %%more = %s; %%go(%%i + 1, %%more, floor_mod(%s, 7f))",
                                     caches[i].longer, caches[i].read),
                       "(%k, %h)", .before = TABLE});
}

static void lengths_that_differ_are_the_vms(void) {
    LoopText loop = {"%h", "0f", "%go(%i + 1, %h + sum(%w[:%i, 0] * %w[:minimum(%i, 100), 1]))",
                     "%h", .before = TABLE};
    LoopTally tally = run_loop(ITERATIONS, loop);
    assert_true(tally.faults);
    assert_int_equal(tally.native_iterations, 101);
    loop.body = "%go(%i + 1, %h + max(%w[%i:100, 0]))";
    assert_true(run_loop(ITERATIONS, loop).faults);
}

// The rows are longer than a strip, and the last iteration is abandoned after it has written.
static void strips_keep_results_and_are_undone(void) {
    static const char *const cells[] = {
        "%u with [%r, %j] = %u[%r, %j - 1] + %u[%r - 1, %j]",
        "%u with [%r, 1299 - %j] += %u[%r, -%j] with [0, 0] += 1",
        "if (%j < 1000) { %u with [%r, %j + 300] = %u[%r, %j] + %j } else { %u }",
        "scatter_nd(%u, [%r, %j], minimum(%u[%r, %j - 1] + 2, take(%u[0], %j - 600)))",
    };
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        require_native("%t", "reshape(arange(0, 3900, 1, dtype=\"int32\"), newshape=[3, 1300])",
                       string_format("let %%r = mod(%%i, 3);\n"
                                     "let %%v = @for(0, 1300 - %%i, %%t, fn (%%j, %%u) { %s });\n"
                                     "if (%%i == %%n - 1) { %%v } else { %%go(%%i + 1, %%v) }",
                                     cells[i]),
                       "%t");
}

static void large_variables_swap_their_halves(void) {
    const char *first = "arange(0, 600, 1, dtype=\"int32\")";
    require_native("%a, %b", string_format("%s, %s", first, first),
                   "let %c = %a[::-1] + %b * %i;\n"
                   "if (mod(%i, 3) == 0) { %go(%i + 1, %a, %c) } else { %go(%i + 1, %c, %a) }",
                   "(%a, %b)");
    require_native("%a", first,
                   "%go(%i + 1, @for(0, mod(%i, 5), %a, fn (%j, %b) { %b[::-1] * 3 + %a + %j }))",
                   "%a");
}

static void an_inner_loop_may_add_many_rows(void) {
    require_native_loop((LoopText){
        "%a", "Nil", "%go(%i + 1, @for(0, 20 * %i, %a, fn (%j, %a) { Cons(%rows[%i] * 2f, %a) }))",
        .result = "@stack(%a)"});
}

RUN_TESTS(TEST(an_inner_loop_may_add_many_rows), TEST(reductions_take_slices_of_any_length),
          TEST(products_take_any_length_on_any_axis),
          TEST(slices_of_any_length_are_written_in_place), TEST(a_cache_is_read_while_it_grows),
          TEST(lengths_that_differ_are_the_vms), TEST(strips_keep_results_and_are_undone),
          TEST(large_variables_swap_their_halves))
