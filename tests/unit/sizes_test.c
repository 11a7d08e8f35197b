// Symbolic sizes: their arithmetic, what the optimiser learns from them, and what it must not.
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "tests/support/optimised.h"
#include "tests/support/random.h"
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

// A pick that is known to be in range needs no search for the first index that is not.
static void a_loop_walks_the_rows_of_any_tensor_of_that_size(void) {
    static const struct {
        const char *rows, *bound;
        bool is_in_range;
    } WALKS[] = {
        {"tanh(%x)", "shape_of(%x)[0]", true},
        {"concatenate((%x, ones(shape=[2, 4])))", "shape_of(%x)[0] + 2", true},
        {"concatenate((%x, %x))", "shape_of(%rows)[0]", true},
        {"concatenate((%x, ones(shape=[2, 4])))", "shape_of(%x)[0] + 3", false},
        {"%x[1:]", "shape_of(%x)[0]", false},
    };
    for (size_t i = 0; i < COUNT_OF(WALKS); i++) {
        const char *text = string_format(
            "def @main(%%x: " ROWS ", %%w: Tensor[(512, 4), float32]) {"
            "  let %%rows = %s; let %%bound = %s;"
            "  let %%go = fn (%%t: int32, %%h: Tensor[(512), float32]) -> Tensor[(512), float32] {"
            "    if (%%t < %%bound) { %%go(%%t + 1, tanh(%%h + nn.dense(%%rows[%%t], %%w))) }"
            "    else { %%h } };"
            "  %%go(0, zeros(shape=[512])) }",
            WALKS[i].rows, WALKS[i].bound);
        assert_int_equal(count_operator(inner_loop(module_after("batch", text)), "nn.dense"), 0);
        assert_int_equal(count_operator(optimised_body(text), "where") == 0, WALKS[i].is_in_range);
        Outcome outcome = assert_unchanged(text, (Value[]){FLOATS(5, 4), FLOATS(512, 4)});
        assert_int_equal(outcome.fault == NULL, WALKS[i].is_in_range);
    }
}

static void the_size_of_an_input_leaves_a_loop_whose_state_has_it_too(void) {
    const char *text = "def @main(%x: " ROWS ") {"
                       "  let %go = fn (%t: int32, %h: " ROWS ") -> " ROWS " {"
                       "    if (%t < shape_of(%h)[0]) {"
                       "      %go(%t + 1, %h + cast(shape_of(%x)[0], dtype=\"float32\")) }"
                       "    else { %h } };"
                       "  %go(0, %x) }";
    assert_int_equal(count_operator(inner_loop(module_after("batch", text)), "cast"), 0);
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

// In these, `T` is an earlier matrix, `S` an earlier integer, `K` 0, 1 or 2, and `D` the integers'
// type.
static const char *const MATRICES[] = {
    "concatenate((T, T))",
    "concatenate((T, T), axis=1)",
    "T + T",
    "transpose(T)",
    "T[K:]",
    "T[:, :-K]",
    "nn.pad(T, 1f, pad_width=[[K, K], [K, -K]])",
    "tile(T, reps=[K, 2])",
    "reshape(T, newshape=[-1, 2])",
    "split(T, indices_or_sections=2).1",
    "dyn.ones(stack((S, S)))",
    "dyn.reshape(T, stack((S, -1D)))",
    "dyn.reshape(T, stack((S, S)), allowzero=True)",
    "dyn.reshape(T, shape_of(T))",
    "dyn.broadcast_to(T, stack((S, S)))",
    "expand_dims(arange(0D, S, 1D), axis=1)",
    "if (S > S) { T } else { T }",
    ("@foldl(fn (%a: Tensor[(?, ?), float32], %b) { nn.pad(%a, %b, pad_width=[[0, K], [0, 0]]) }, "
     "T, Cons(1f, Cons(2f, Nil)))"),
};
static const char *const INTEGERS[] = {
    "shape_of(T)[0]", "shape_of(T)[-1]", "ndarray_size(T)", "S + S",  "S - S",
    "S + KD",         "S - KD",          "S * KD",          "S / 2D",
};

static void add_step(Text *text, const char *pattern, int index, bool is_wide, uint64_t *state) {
    for (const char *at = pattern; *at; at++) {
        bool is_hole = at[1] < 'a' || at[1] > 'z';
        if (is_hole && (*at == 'T' || *at == 'S'))
            text_format(text, "%%%c%d", *at, (int)random_below(state, index));
        else if (*at == 'K')
            text_format(text, "%d", (int)random_below(state, 3));
        else if (*at == 'D')
            text_add(text, is_wide ? "i64" : "");
        else
            text_format(text, "%c", *at);
    }
}

static void random_shape_arithmetic_keeps_its_results(void) {
    enum { PROGRAMS = 300, STEPS = 5 };
    int finished = 0;
    for (uint64_t seed = 1; seed <= PROGRAMS; seed++) {
        uint64_t state = seed;
        const char *dtype = seed % 2 ? "int64" : "int32";
        Text text = {0}, results = {0};
        text_format(&text,
                    "def @main(%%T0: Tensor[(?, ?), float32]) {\n"
                    "let %%S0 = shape_of(%%T0, dtype=\"%s\")[0];\n",
                    dtype);
        for (int i = 1; i <= STEPS; i++) {
            text_format(&text, "let %%T%d: Tensor[(?, ?), float32] = ", i);
            add_step(&text, MATRICES[random_below(&state, COUNT_OF(MATRICES))], i, seed % 2,
                     &state);
            text_format(&text, ";\nlet %%S%d = cast(", i);
            add_step(&text, INTEGERS[random_below(&state, COUNT_OF(INTEGERS))], i, seed % 2,
                     &state);
            text_format(&text, ", dtype=\"%s\");\n", dtype);
            text_format(&results, "%%T%d, shape_of(%%T%d), %%S%d, ", i, i, i);
        }
        text_format(&text, "(%s) }", text_string(&results));
        for (int round = 0; round < 3; round++) {
            Value x =
                FLOATS((int64_t)random_below(&state, 5), 2 * (int64_t)random_below(&state, 3));
            finished += !assert_unchanged(text_string(&text), &x).fault;
        }
    }
    assert_true(finished > PROGRAMS / 4);
}

RUN_TESTS(TEST(random_shape_arithmetic_keeps_its_results), TEST(arithmetic_is_exact_or_gives_up),
          TEST(related_sizes_fold), TEST(an_integer_that_is_at_hand_is_not_computed_again),
          TEST(equal_sizes_cannot_fault), TEST(the_entry_still_checks_its_named_sizes),
          TEST(a_check_of_names_goes_only_if_they_agree),
          TEST(a_loop_walks_the_rows_of_any_tensor_of_that_size),
          TEST(the_size_of_an_input_leaves_a_loop_whose_state_has_it_too),
          TEST(one_symbol_is_never_two_numbers))
