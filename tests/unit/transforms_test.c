// Each pass does its transformation, and holds back where that would change the program.
#include "lang/print/printer.h"
#include "ops/make.h"
#include "passes/passes.h"
#include "passes/tree/uses.h"
#include "tests/support/optimised.h"
#include "tests/support/testing.h"

static void assert_is_constant(const Module *module, int64_t expected) {
    int64_t found = 0;
    assert_true(is_integer_constant(main_body(module), &found));
    assert_int_equal(found, expected);
}

static void normalise_keeps_a_checked_call_in_tail_position(void) {
    Module *module =
        module_after("normalise", "def @f(%x: Tensor[(?), int32]) { %x }"
                                  "def @main(%x: Tensor[(?), int32]) -> Tensor[(2), int32] {"
                                  "  @f(%x + %x) }");
    assert_int_equal(first_of(main_body(module), EXPR_CHECK, NULL)->operands.items[0]->kind,
                     EXPR_CALL);
}

static void simplify_folds_constants_tuples_matches_and_ifs(void) {
    assert_is_constant(module_after("simplify",
                                    "let %p = (2 * 3, Cons(4, Nil));"
                                    "match (%p.1) { Nil => 0,"
                                    "  Cons(%h, _) => if (%h < %p.0) { %h + 1 } else { 9 } }"),
                       5);
}

static void simplify_folds_the_known_sizes_of_a_shape(void) {
    const char *text = "fn (%%x: Tensor[(?, 7), float32]) { take(shape_of(%%x), %d) }";
    assert_is_constant(module_after("simplify", string_format(text, 1)), 7);
    assert_int_equal(
        count_operator(main_body(module_after("simplify", string_format(text, 0))), "take"), 1);
}

static void simplify_shares_equal_steps_only(void) {
    Expr *body = main_body(
        module_after("simplify", "fn (%x: Tensor[(2, 2), float32]) {"
                                 "  (exp(%x), exp(%x), sum(%x, axis=0), sum(%x, axis=1)) }"));
    assert_int_equal(count_operator(body, "exp"), 1);
    assert_int_equal(count_operator(body, "sum"), 2);
}

static void simplify_cancels_transposes_that_undo_each_other(void) {
    const char *text = "fn (%%x: Tensor[(2, 2, 2), float32]) {"
                       "  transpose(transpose(%%x, axes=[1, 2, 0]), axes=%s) }";
    assert_int_equal(main_body(module_after("simplify", string_format(text, "[2, 0, 1]")))->kind,
                     EXPR_VARIABLE);
    Module *kept = module_after("simplify", string_format(text, "[1, 2, 0]"));
    assert_int_equal(count_operator(main_body(kept), "transpose"), 2);
}

static void simplify_removes_dead_code_but_no_effect(void) {
    Expr *body =
        main_body(module_after("simplify", "def @spin() -> int32 { @spin() }"
                                           "def @main(%r: Ref[float32], %x: float32, %ok: bool) {"
                                           "  let %a = exp(%x); let %b = ref_write(%r, %x);"
                                           "  let %c = @spin(); let %d = assert(%ok); 1 }"));
    assert_int_equal(count_operator(body, "exp"), 0);
    assert_int_equal(count_operator(body, "assert"), 1);
    assert_int_equal(count_kind(body, EXPR_REF_WRITE), 1);
    assert_int_equal(count_kind(body, EXPR_CALL), 1);
}

static void simplify_leaves_faults_and_huge_tensors_to_the_run(void) {
    assert_non_null(assert_unchanged("1 /\n(2 - 2)", NULL).fault);
    Module *huge = module_after("batch", "zeros(shape=[1000000000], dtype=\"int8\")");
    assert_int_equal(count_operator(main_body(huge), "zeros"), 1);
}

static void a_mismatch_that_inlining_reveals_stays_a_fault_at_its_line(void) {
    const char *text = "def @add(%a: Tensor[(?), float32], %b: Tensor[(?), float32]) {\n%a + %b }\n"
                       "def @main(%go: bool, %a: Tensor[(2), float32], %b: Tensor[(3), float32]) {"
                       "  if (%go) { @add(%a, %b) } else { @add(%a, %a) } }";
    assert_null(assert_unchanged(text, (Value[]){value_bool(false), FLOATS(2), FLOATS(3)}).fault);
    assert_non_null(
        assert_unchanged(text, (Value[]){value_bool(true), FLOATS(2), FLOATS(3)}).fault);
}

static void a_named_dimension_is_still_compared_after_inlining(void) {
    const char *text = "def @first[n](%a: Tensor[(n), float32], %b: Tensor[(n), float32]) { %a }\n"
                       "def @main(%a: Tensor[(2), float32], %b: Tensor[(?), float32]) {\n"
                       "  @first(%a, %b) }";
    assert_non_null(assert_unchanged(text, (Value[]){FLOATS(2), FLOATS(3)}).fault);
}

static void weights_are_folded_and_marked_but_not_copied(void) {
    Value weight = value_tensor(tensor_as_constant(FLOATS(300, 200).tensor));
    const char *text = "def @flip(%%w: Tensor[(?, ?), float32]) { transpose(%%w) }"
                       "def @main(%%w: Tensor[(300, 200), float32]) { %s }";
    Expr *twice = main_body(with_weight(string_format(text, "@flip(transpose(%w))"), weight));
    assert_int_equal(twice->kind, EXPR_CONSTANT);
    assert_ptr_equal(twice->constant.tensor, weight.tensor);
    Expr *once = main_body(with_weight(string_format(text, "@flip(%w)"), weight));
    assert_int_equal(once->kind, EXPR_CONSTANT);
    assert_int_equal(once->constant.tensor->shape[0], 200);
    assert_non_null(once->constant.tensor->derived);
}

static void tail_recursion_becomes_a_loop_of_what_changes(void) {
    Module *module = module_after("loops", "def @main(%i: int32, %n: int32) -> int32 {"
                                           "  if (%i < %n) { @main(%i * 2, %n) } else { %i } }");
    assert_int_equal(count_kind(main_body(module), EXPR_CALL), 0);
    assert_int_equal(inner_loop(module)->loop.variables.count, 1);
}

static void a_loop_keeps_its_tail_call_of_another_function(void) {
    const char *text = "def @a(%i: int32, %n: int32) -> int32 {"
                       "  if (%i == 0) { @b(%n) } else { @a(%i - 1, %n) } }"
                       "def @b(%n: int32) -> int32 { if (%n == 0) { 7 } else { @a(1, %n - 1) } }"
                       "def @main(%n: int32) { @a(1, %n) + @b(1) }";
    Outcome outcome = executed(module_after("batch", text), (Value[]){value_int32(4500000)});
    assert_string_equal(outcome_string(outcome), "14");
}

static void inlining_turns_a_fold_into_a_typed_loop(void) {
    Module *module =
        module_after("inline", "fn (%xs: List[int32]) { @foldl(fn (%s, %x) { %s + %x }, 0, %xs) }");
    assert_int_equal(module->definitions.count, 1);
    assert_int_equal(count_kind(main_body(module), EXPR_CALL), 0);
    assert_true(type_is_scalar(inner_loop(module)->type));
}

static void an_inlined_prelude_fault_blames_the_users_call(void) {
    const char *text = "fn (%n: int32) {\n let %xs = Cons(1, Nil);\n @nth(%xs, %n) }";
    assert_non_null(
        strstr(outcome_string(assert_unchanged(text, (Value[]){value_int32(3)})), "line 3"));
}

static void generic_literals_and_recursion_at_other_types_keep_their_generics(void) {
    const char *text =
        "def @nest[A](%n: int32, %x: A, %f: fn (A) -> int32) -> int32 {"
        "  if (%n == 0) { %f(%x) }"
        "  else { @nest(%n - 1, (%x, %x), fn (%p: (A, A)) { %f(%p.0) + %f(%p.1) }) } }"
        "def @main(%n: int32) {"
        "  (fn [A](%x: A) -> A { if (%n > 0) { %x } else { @id(%x) } })((@nest(%n, 1, @id), 2)).0 "
        "}";
    assert_string_equal(outcome_string(assert_unchanged(text, (Value[]){value_int32(3)})), "8");
}

static void inlining_bounds_growth(void) {
    Text text = {0};
    text_add(&text, "def @f0(%x: int32) -> int32 { %x * %x }");
    for (int i = 1; i <= 60; i++)
        text_format(&text, "def @f%d(%%x: int32) -> int32 { @f%d(@f%d(%%x)) }", i, i - 1, i - 1);
    text_add(&text, "def @main(%x: int32) { @f60(%x) }");
    assert_in_range(module_size(module_after("batch", text_string(&text))), 1, 60000);
}

static void a_long_chain_of_definitions_is_optimised(void) {
    Text text = {0};
    text_add(&text, "def @f0(%x: int32) -> int32 { %x }");
    for (int i = 1; i <= 3000; i++)
        text_format(&text, "def @f%d(%%x: int32) -> int32 { @f%d(%%x) + 1 }", i, i - 1);
    text_add(&text, "def @main(%x: int32) { @f3000(%x) }");
    Outcome outcome = assert_unchanged(text_string(&text), (Value[]){value_int32(1)});
    assert_string_equal(outcome_string(outcome), "3001");
}

static void recursion_is_specialised_on_its_function_and_its_weights(void) {
    Module *module = module_after(
        "inline-again",
        "def @go(%n: int32, %f: fn (float32) -> float32, %w: Tensor[(2), float32]) -> float32 {"
        "  if (%n == 0) { 0f } else { %f(sum(%w * @go(%n - 1, %f, %w))) } }"
        "def @main(%n: int32, %k: float32) { @go(%n, fn (%x) { %x + %k }, [1f, 2f]) }");
    assert_int_equal(module->definitions.count, 1);
    assert_int_equal(count_kind(main_body(module), EXPR_FUNCTION), 1);
    Expr *copy = first_of(main_body(module), EXPR_FUNCTION, NULL);
    assert_int_equal(copy->function.parameters.count, 1);
    assert_int_equal(count_kind(copy, EXPR_CALL), 1);
    assert_int_equal(first_of(copy, EXPR_OPERATOR, "multiply")->operands.items[0]->kind,
                     EXPR_CONSTANT);
}

static void carried_tuples_are_split_and_fixed_fields_dropped(void) {
    Module *module =
        module_after("carried", "def @go(%s: (int32, (int32, int32))) -> int32 {"
                                "  if (%s.0 < %s.1.0) { @go((%s.0 + 1, (%s.1.0, %s.1.1 * 2))) }"
                                "  else { %s.1.1 } }"
                                "def @main(%n: int32) { @go((0, (%n, 1))) }");
    assert_int_equal(inner_loop(module)->loop.variables.count, 2);
    assert_int_equal(count_kind(main_body(module), EXPR_TUPLE), 0);
}

static const char *loop_with_state(const char *next) {
    return string_format(
        "def @go(%%n: int32, %%s: Tensor[(?, ?), float32]) -> Tensor[(?, ?), float32] {"
        "  if (%%n == 0) { %%s } else { @go(%%n - 1, %s) } }"
        "def @main(%%n: int32, %%s: Tensor[(2, 3), float32]) { @go(%%n, %%s) }",
        next);
}

static void a_size_that_a_loop_keeps_becomes_known(void) {
    Module *kept = module_after("inline", loop_with_state("tanh(%s)"));
    assert_string_equal(type_string(inner_loop(kept)->type), "Tensor[(2, 3), float32]");
    Module *grown = module_after("inline", loop_with_state("concatenate((%s, %s), axis=0)"));
    assert_string_equal(type_string(inner_loop(grown)->type), "Tensor[(?, 3), float32]");
    Module *turned = module_after("inline", loop_with_state("transpose(%s)"));
    assert_string_equal(type_string(inner_loop(turned)->type), "Tensor[(?, ?), float32]");
}

static const char *loop_adding(const char *term) {
    return string_format(
        "def @main(%%n: int32, %%a: Tensor[(?), float32], %%b: Tensor[(?), float32]) {"
        "  let %%go = fn (%%i: int32, %%s: float32) -> float32 {"
        "    if (%%i == 0) { %%s } else { %%go(%%i - 1, %%s + %s) } };"
        "  %%go(%%n, 0f) }",
        term);
}

static void invariants_move_behind_the_loops_test(void) {
    const char *text = loop_adding("sum(%a + %b)");
    Module *module = module_after("hoist", text);
    assert_int_equal(count_operator(inner_loop(module), "sum"), 0);
    assert_int_equal(count_operator(LAST(find_all(main_body(module), EXPR_IF, NULL)), "sum"), 1);
    assert_null(assert_unchanged(text, (Value[]){value_int32(0), FLOATS(2), FLOATS(3)}).fault);
    assert_non_null(assert_unchanged(text, (Value[]){value_int32(1), FLOATS(2), FLOATS(3)}).fault);
}

static void a_fault_in_a_branch_stays_in_the_loop(void) {
    Module *module =
        module_after("hoist", loop_adding("(if (%i == 9) { sum(%a + %b) } else { 1f })"));
    assert_int_equal(count_operator(inner_loop(module), "sum"), 1);
}

static void a_loop_walks_a_range_or_a_reversal_without_making_it(void) {
    const char *text = "fn (%x: Tensor[(?, 2), float32]) {"
                       "  let %range = arange(0, shape_of(%x)[0], 1, dtype=\"int32\");"
                       "  (@scan(fn (%s, %t) { (%s + %x[%t], %s) }, [0f, 0f], %range),"
                       "   @scan(fn (%s, %row) { (%s * %row, %s) }, [1f, 1f], %x[::-1])) }";
    Expr *body = main_body(module_after("ranges", text));
    assert_int_equal(count_operator(body, "arange"), 0);
    assert_int_equal(count_operator(body, "index"), 2); // of the shape, and %x[%t]
    assert_null(assert_unchanged(text, (Value[]){FLOATS(5, 2)}).fault);
}

static void forward_keeps_only_the_element_that_was_just_written(void) {
    static const struct {
        const char *next;
        size_t variables;
    } cases[] = {
        {"%a with [%j] = %a[%j - 1] * 2f", 4},
        {"scatter_nd(%a, [%j + 1], minimum(%a[0], minimum(1f, %a[%j])))", 4},
        {"%a with [%j] = %a[%j - 2] * 2f", 2},
        {"%a with [%j] += %a[%j - 1]", 2},
        {"%a with [%j] = take(%a, %j - 1) * 2f", 2}, // which clips
        {"%a with [%j / 2] = %a[%j / 2] + 1f", 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = string_format(
            "fn (%%x: Tensor[(?), float32]) { @for(-2, 5, %%x, fn (%%j, %%a) { %s }) }",
            cases[i].next);
        assert_int_equal(inner_loop(module_after("forward", text))->operands.count,
                         cases[i].variables);
        assert_null(assert_unchanged(text, (Value[]){FLOATS(7)}).fault);
    }
}

static void collect_reused(Expr **expr, void *text) {
    if ((*expr)->kind == EXPR_FUNCTION && (*expr)->function.is_fused)
        text_format(text, "%d", (int)(*expr)->function.reused_results);
    expr_each_child(*expr, collect_reused, text);
}

static void reuse_marks_only_results_that_die_in_time(void) {
    static const struct {
        const char *rest, *marks;
    } cases[] = {
        {"%y[%n][%n]", "1"},
        {"cumsum(%y, axis=0)", "1"},
        {"%y", "0"},
        {"%y[%n]", "0"}, // a view
        {"Some(%y)", "0"},
        {"adv_index((%y, [0u64, 1u64]))", "1"},
        {"let %t = (%y, [0u64, 1u64]); (adv_index(%t), %t)", "0"},
        {"let %t = (%y, [0u64, 1u64]); %call(); adv_index(%t)", "0"},
        {"fn () { %y[%n][%n] }", "0"},
        {"%call(); %y[%n][%n]", "0"},
        {"let %go = fn (%i, %s) { if (%i < %n) { %go(%i + 1, %s + %y[%i][0]) } else { %s } }; "
         "%go(0, 0f)",
         "1"},
        {"let %go = fn (%i, %s) { if (%i < %n) { let %a = %y[%i][0]; %call(); %go(%i + 1, %s + %a) "
         "} else { %s } }; %go(0, 0f)",
         "0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Text marks = {0};
        Expr *body = main_body(module_after(
            "reuse",
            string_format("fn (%%x: Tensor[(4, 4), float32], %%n: int32, %%r: Ref[()], %%call: fn "
                          "() -> ()) { let %%y = exp(%%x); ref_write(%%r, ()); %s }",
                          cases[i].rest)));
        collect_reused(&body, &marks);
        if (!string_equal(text_string(&marks), cases[i].marks))
            fail(NOWHERE, "%s is marked %s", cases[i].rest, text_string(&marks));
    }
}

typedef VECTOR(const void *) ResultBuffers;

static void collect_buffers(Expr **expr, void *buffers) {
    if ((*expr)->kind == EXPR_FUNCTION && (*expr)->function.is_fused)
        PUSH(*(ResultBuffers *)buffers, (*expr)->function.result_buffers[0]);
    expr_each_child(*expr, collect_buffers, buffers);
}

static void results_share_a_buffer_only_if_never_alive_together(void) {
    static const struct {
        const char *last;
        bool is_shared;
    } cases[] = {{"0f", true},
                 {"%a[%n][%n]", false},
                 {"%row[%n]", false},
                 {"(if (%n > 0) { %a[%n][0] } else { 0f })", false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ResultBuffers buffers = {0};
        Expr *body = main_body(module_after(
            "reuse",
            string_format("fn (%%x: Tensor[(4, 4), float32], %%n: int32, %%r: Ref[()]) {"
                          "let %%a = exp(%%x); ref_write(%%r, ()); let %%row = %%a[%%n];"
                          "let %%b = cumsum(%%a, axis=0); ref_write(%%r, ());"
                          "let %%c = tanh(%%b); ref_write(%%r, ()); (cumsum(%%c, axis=0), %s) }",
                          cases[i].last)));
        collect_buffers(&body, &buffers);
        assert_true(buffers.count >= 2 &&
                    (buffers.items[0] == buffers.items[1]) == cases[i].is_shared);
    }
}

RUN_TESTS(TEST(a_loop_walks_a_range_or_a_reversal_without_making_it),
          TEST(forward_keeps_only_the_element_that_was_just_written),
          TEST(reuse_marks_only_results_that_die_in_time),
          TEST(results_share_a_buffer_only_if_never_alive_together),
          TEST(normalise_keeps_a_checked_call_in_tail_position),
          TEST(simplify_folds_constants_tuples_matches_and_ifs),
          TEST(simplify_folds_the_known_sizes_of_a_shape), TEST(simplify_shares_equal_steps_only),
          TEST(simplify_cancels_transposes_that_undo_each_other),
          TEST(simplify_removes_dead_code_but_no_effect),
          TEST(simplify_leaves_faults_and_huge_tensors_to_the_run),
          TEST(a_mismatch_that_inlining_reveals_stays_a_fault_at_its_line),
          TEST(a_named_dimension_is_still_compared_after_inlining),
          TEST(weights_are_folded_and_marked_but_not_copied),
          TEST(tail_recursion_becomes_a_loop_of_what_changes),
          TEST(a_loop_keeps_its_tail_call_of_another_function),
          TEST(inlining_turns_a_fold_into_a_typed_loop),
          TEST(an_inlined_prelude_fault_blames_the_users_call),
          TEST(generic_literals_and_recursion_at_other_types_keep_their_generics),
          TEST(inlining_bounds_growth), TEST(a_long_chain_of_definitions_is_optimised),
          TEST(recursion_is_specialised_on_its_function_and_its_weights),
          TEST(carried_tuples_are_split_and_fixed_fields_dropped),
          TEST(a_size_that_a_loop_keeps_becomes_known), TEST(invariants_move_behind_the_loops_test),
          TEST(a_fault_in_a_branch_stays_in_the_loop))
