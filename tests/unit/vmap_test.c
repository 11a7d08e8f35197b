// `vmap` against `@map` on random programs, and what the passes make of it.
#include "driver/callable.h"
#include "tests/support/derivatives.h"
#include "tests/support/native.h"
#include "tests/support/optimised.h"
#include "tests/support/testing.h"

static bool is_vectorised(const Module *module) {
    return count_operator(main_body(module), "list.unstack") > 0;
}

static bool compare_with_map(uint64_t seed) {
    uint64_t state = seed;
    RandomMap map = random_map(seed, &state);
    const char *text = map.with_vmap;
    const Definition *plain = checked_main(map.with_list);
    int64_t shape[] = {seed % 5 ? random_between(&state, 1, 5) : 21, 3};
    Value arguments[] = {
        random_tensor(&state, DTYPE_FLOAT64, 2, shape),
        random_tensor(&state, DTYPE_FLOAT64, 2, shape),
        random_integers(&state, &(Tensor){DTYPE_INT32, 1, shape[0], .shape = shape}, 0, 3)};
    Outcome expected = interpreted(interpretable(plain), arguments);
    const Definition *entry = checked_main(text);
    require_same_outcome(text, expected, interpreted(interpretable(entry), arguments));
    require_same_outcome(text, expected, executed(optimised(entry, "reuse"), arguments));
    if (seed % 8 == 1)
        require_same_outcome(
            text, expected,
            outcome_of_instance(native_program(text, JIT_ALWAYS, test_target(2)).instance,
                                arguments));
    return is_vectorised(optimised(entry, "vmap"));
}

static void random_programs_give_each_row_its_own_result(void) {
    size_t vectorised = 0, count = seed_count(TRANSFORM_SEEDS);
    for (uint64_t seed = 0; seed < count; seed++)
        vectorised += compare_with_map(seed);
    assert_true(vectorised > count / 4);
}

static Module *mapped(const char *row, const char *function) {
    return module_after(
        "vmap",
        string_format("def @main(%%xs: Tensor[(?, %s), float32], %%w: Tensor[(64, 64), float32])"
                      " { vmap(fn (%%x) { %s })(%%xs) }",
                      row, function));
}

static void rows_go_side_by_side_only_where_that_pays(void) {
    assert_true(is_vectorised(mapped("64", "tanh(nn.dense(%x, %w))")));
    assert_true(is_vectorised(
        mapped("?, 64", "@scan(fn (%h, %r) { (nn.dense(%h, %w) + %r, %h) }, %w[0], %x).1")));
    assert_true(is_vectorised(mapped("2", "sin(%x[0]) * %x")));
    assert_false(is_vectorised(mapped("4096", "sin(%x)")));
    assert_false(is_vectorised(mapped("64", "print(%x); nn.dense(%x, %w)")));
}

static void a_small_state_has_a_lane_for_each_row(void) {
    Expr *loop = inner_loop(
        mapped("2", "@while(%x, fn (%y) { max(%y) > 1f }, fn (%y) { [%y[1], %y[0] / 2f] })"));
    assert_int_equal(loop->loop.variables.count, 2);
    EACH(i, loop->loop.variables)
        assert_true(type_is_static(loop->loop.variables.items[i]->type) &&
                    loop->loop.variables.items[i]->type->tensor.rank == 1);
}

static void rows_that_share_a_product_may_end_at_different_times(void) {
    const char *text =
        "def @main(%xs: Tensor[(?, 64), float32], %w: Tensor[(64, 64), float32]) {"
        " vmap(fn (%x) { @while((0, %x), fn (%s) { cast(%s.0, dtype=\"float32\") < 9f * %x[0] },"
        " fn (%s) { (%s.0 + 1, tanh(nn.dense(%s.1, %w))) }) })(%xs) }";
    assert_true(is_vectorised(module_after("vmap", text)));
    assert_null(assert_unchanged(text, (Value[]){FLOATS(70, 64), FLOATS(64, 64)}).fault);
}

RUN_TESTS(TEST(random_programs_give_each_row_its_own_result),
          TEST(rows_go_side_by_side_only_where_that_pays),
          TEST(a_small_state_has_a_lane_for_each_row),
          TEST(rows_that_share_a_product_may_end_at_different_times))
