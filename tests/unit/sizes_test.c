// Symbolic sizes: their arithmetic, what the optimiser learns from them, and what it must not.
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "tests/support/optimised.h"
#include "tests/support/testing.h"

#define ROWS "Tensor[(?, 4), float32]"
#define VECTOR_TYPE "Tensor[(?), float32]"

static void arithmetic_is_exact_or_gives_up(void) {
    Size n = size_symbol(1), last = size_symbol((1 << 24) - 1);
    assert_int_equal(size_sum(size_sum(n, 1, 1), -1, 1), n);
    assert_int_equal(size_sum(size_sum(last, 1, 7), -1, last), 7);
    assert_int_equal(size_quotient(size_times(6, size_sum(n, -1, 2)), 3), size_sum(-4, 2, n));
    assert_int_equal(size_least(size_sum(5, 2, n)), 5);
    assert_int_equal(size_in_shape(size_sum(5, -1, n)), SIZE_UNKNOWN);
    assert_int_equal(size_symbol(1 << 24), SIZE_UNKNOWN);
    const Size opaque[] = {size_sum(n, 1, last),         size_times(n, n),
                           size_times(n, 1 << 17),       size_sum(n, 1, 1 << 19),
                           size_sum(INT64_MAX, 1, 1),    size_quotient(size_sum(1, 2, n), 2),
                           size_times(INT64_MIN / 2, 2), size_sum(SIZE_OPAQUE, -1, SIZE_OPAQUE)};
    for (size_t i = 0; i < COUNT_OF(opaque); i++)
        assert_int_equal(opaque[i], SIZE_OPAQUE);
}

static Expr *optimised_body(const char *text) { return main_body(module_after("batch", text)); }

static void assert_folds_to(const char *body, int64_t expected) {
    const char *text =
        string_format("def @main(%%x: " ROWS ") { let %%n = shape_of(%%x)[0]; %s }", body);
    int64_t found = 0;
    if (!is_integer_constant(body_result(optimised_body(text)), &found) || found != expected)
        fail(NOWHERE, "%s does not fold to %lld", body, (long long)expected);
    for (int64_t rows = 0; rows < 3; rows++)
        assert_null(assert_unchanged(text, (Value[]){FLOATS(rows, 4)}).fault);
}

static void related_sizes_fold(void) {
    assert_folds_to("shape_of(exp(%x) + %x)[0] - %n", 0);
    assert_folds_to("shape_of(concatenate((%x, ones(shape=[3, 4]), %x)))[0] - 2 * %n", 3);
    assert_folds_to("ndarray_size(%x) - %n * 4", 0);
    assert_folds_to("shape_of(nn.pad(%x, 0f, pad_width=[[2, 1], [0, 0]])[1:-1])[0] - %n", 1);
    assert_folds_to("shape_of(dyn.zeros(stack((%n + 1, 5))))[0] - %n", 1);
    assert_folds_to("shape_of(dyn.reshape(%x, stack((%n, 2, -1))))[2]", 2);
    assert_folds_to("shape_of(arange(0, %n, 1))[0] - %n", 0);
    assert_folds_to("shape_of(if (%n > 1) { exp(%x) } else { %x })[0] - %n", 0);
    assert_folds_to("let %go = fn (%i: int32, %h: " ROWS ") -> " ROWS " {"
                    "  if (%i < 3) { %go(%i + 1, tanh(%h) + %x) } else { %h } };"
                    "shape_of(%go(0, %x))[0] - %n",
                    0);
}

static void an_integer_that_is_at_hand_is_not_computed_again(void) {
    Expr *body = optimised_body("def @main(%x: " ROWS ") { let %n = shape_of(%x)[0];"
                                "  (%n + 1 - 1, shape_of(exp(%x))[0]) }");
    assert_int_equal(count_kind(body, EXPR_OPERATOR), 2);
}

static bool sum_may_fault(const char *generics, const char *a, const char *b) {
    return may_fault(first_of(
        optimised_body(string_format("def @main%s(%%a: Tensor[(%s), float32], %%b: Tensor[(%s), "
                                     "float32]) { exp(%%a) + %%b }",
                                     generics, a, b)),
        EXPR_OPERATOR, "add"));
}

static void equal_sizes_cannot_fault(void) {
    assert_false(sum_may_fault("[n]", "n, 4", "n, 4"));
    assert_true(sum_may_fault("[n, m]", "n, 4", "m, 4"));
    assert_true(sum_may_fault("[n, m]", "n, m", "m, n"));
    assert_true(sum_may_fault("", "?, 4", "?, 4"));
}

static void the_entry_still_checks_its_named_sizes(void) {
    const char *text =
        "def @main[n](%a: Tensor[(n), float32], %b: Tensor[(n), float32]) { %a + %b }";
    assert_non_null(assert_unchanged(text, (Value[]){FLOATS(3), FLOATS(1)}).fault);
}

static void a_check_of_names_goes_only_if_they_agree(void) {
    const char *format =
        "def @f[n](%%a: Tensor[(n), float32], %%b: Tensor[(n), float32]) { %%a + %%b }"
        "def @main(%%x: " VECTOR_TYPE ", %%y: " VECTOR_TYPE ") { @f(%%x, exp(%s)) }";
    assert_int_equal(count_kind(optimised_body(string_format(format, "%x")), EXPR_CHECK), 0);
    assert_non_null(
        assert_unchanged(string_format(format, "%y"), (Value[]){FLOATS(3), FLOATS(1)}).fault);
}

// In each of these, one place in the text makes tensors of different sizes.
static void one_symbol_is_never_two_numbers(void) {
    static const char *const BODIES[] = {
        "@gap(@grow(%x), @grow(@grow(%x)))",
        "let %go = fn (%i: int32, %old: " VECTOR_TYPE ", %new: " VECTOR_TYPE ") -> int32 {"
        "  if (%i < 3) { %go(%i + 1, %new, @grow(%new)) } else { @gap(%old, %new) } };"
        "%go(0, %x, %x)",
        "let %go = fn (%i: int32, %a: " VECTOR_TYPE ", %b: " VECTOR_TYPE ") -> int32 {"
        "  if (%i < 3) { %go(%i + 1, %b, %a) } else { @gap(%a, %x) } };"
        "%go(0, %x, @grow(%x))",
        "let %l = @map(@grow, Cons(%x, Cons(@grow(%x), Nil))); @gap(@hd(%l), @hd(@tl(%l)))",
        "let %r = ref(%x); let %a = ref_read(%r); ref_write(%r, @grow(%a)); @gap(%a, ref_read(%r))",
        "let %deep = fn (%i: int32, %a: " VECTOR_TYPE ") -> (" VECTOR_TYPE ", int32) {"
        "  if (%i == 0) { (%a, 0) }"
        "  else { let %p = %deep(%i - 1, @grow(%a)); (%a, %p.1 + @gap(%a, %p.0)) } };"
        "%deep(3, %x).1",
        "@gap(%x, if (sum(%x) < 1000f) { @grow(%x) } else { %x })",
        "@gap(%x[:1], %x[:1] + %x)",
        "@gap(%x, dyn.zeros(shape_of(%x) * 65536 * 65536 + shape_of(%x) + 1))",
        "let %none = shape_of(%x[3:]); let %y = dyn.reshape(%x, %none); @gap(%x[3:], %y)",
    };
    for (size_t i = 0; i < COUNT_OF(BODIES); i++) {
        const char *text =
            string_format("def @grow(%%a: " VECTOR_TYPE ") -> " VECTOR_TYPE " {"
                          "  dyn.zeros(shape_of(%%a) + cast(sum(%%a) < 1000f, dtype=\"int32\")) }"
                          "def @gap(%%a: " VECTOR_TYPE ", %%b: " VECTOR_TYPE ") {"
                          "  shape_of(%%b)[0] - shape_of(%%a)[0] }"
                          "def @main(%%x: " VECTOR_TYPE ") { %s }",
                          BODIES[i]);
        Outcome outcome = assert_unchanged(text, (Value[]){FLOATS(3)});
        assert_null(outcome.fault);
        assert_string_not_equal(outcome_string(outcome), "0");
    }
}

RUN_TESTS(TEST(arithmetic_is_exact_or_gives_up), TEST(related_sizes_fold),
          TEST(an_integer_that_is_at_hand_is_not_computed_again), TEST(equal_sizes_cannot_fault),
          TEST(the_entry_still_checks_its_named_sizes),
          TEST(a_check_of_names_goes_only_if_they_agree), TEST(one_symbol_is_never_two_numbers))
