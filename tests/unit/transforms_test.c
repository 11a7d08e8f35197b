// Each pass does its transformation, and holds back where that would change the program.
#include "lang/printer.h"
#include "passes/operators.h"
#include "passes/passes.h"
#include "passes/precision.h"
#include "passes/uses.h"
#include "tests/support/programs.h"
#include "tests/support/testing.h"
#include "tests/support/verify.h"

#include <math.h>

// `pass` is the last that runs.
static Module *optimised(const Definition *entry, const char *pass) {
    assert_non_null(pass_find(pass));
    Module *module = optimise(entry, pass_find(pass));
    verify_module(module);
    return module;
}

static Module *after(const char *pass, const char *text) {
    return optimised(checked_main(text), pass);
}

static Expr *main_body(const Module *module) {
    return module->definitions.items[0]->function->function.body;
}

typedef struct Census {
    ExprKind kind;
    const char *name; // of an operator, or NULL for any
    Exprs found;      // inner ones first
} Census;

static void take_census(Expr **slot, void *context) {
    Census *census = context;
    expr_each_child(*slot, take_census, census);
    if ((*slot)->kind == census->kind && (!census->name || is_operator(*slot, census->name)))
        PUSH(census->found, *slot);
}

static Exprs find(Expr *expr, ExprKind kind, const char *name) {
    Census census = {kind, .name = name};
    take_census(&expr, &census);
    return census.found;
}

static size_t count(Expr *expr, ExprKind kind) { return find(expr, kind, NULL).count; }

static size_t count_operator(Expr *expr, const char *name) {
    return find(expr, EXPR_OPERATOR, name).count;
}

static Expr *first(Expr *expr, ExprKind kind, const char *name) {
    Exprs found = find(expr, kind, name);
    if (!found.count)
        fail(NOWHERE, "the expression is not there");
    return found.items[0];
}

static Expr *inner_loop(const Module *module) { return first(main_body(module), EXPR_LOOP, NULL); }

static Value floats(int rank, const int64_t *shape) {
    Tensor *tensor = tensor_new(DTYPE_FLOAT32, rank, shape);
    for (int64_t i = 0; i < tensor->count; i++)
        ((float *)tensor->data)[i] = sinf((float)(i + rank)) / 2;
    return value_tensor(tensor);
}

#define FLOATS(...) floats(COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

// Returns what the program gives before and after the passes.
static Outcome assert_unchanged(const char *text, const Value *arguments) {
    const Definition *entry = checked_main(text);
    Outcome expected = interpreted(entry, arguments);
    Outcome found = executed(optimised(entry, "batch"), arguments);
    if (!same_outcome(expected, found))
        fail(NOWHERE, "expected %s, found %s", outcome_string(expected), outcome_string(found));
    return found;
}

static void assert_is_constant(const Module *module, int64_t expected) {
    int64_t found = 0;
    assert_true(is_integer_constant(main_body(module), &found));
    assert_int_equal(found, expected);
}

static void normalise_keeps_a_checked_call_in_tail_position(void) {
    Module *module = after("normalise", "def @f(%x: Tensor[(?), int32]) { %x }"
                                        "def @main(%x: Tensor[(?), int32]) -> Tensor[(2), int32] {"
                                        "  @f(%x + %x) }");
    assert_int_equal(first(main_body(module), EXPR_CHECK, NULL)->operands.items[0]->kind,
                     EXPR_CALL);
}

static void simplify_folds_constants_tuples_matches_and_ifs(void) {
    assert_is_constant(after("simplify", "let %p = (2 * 3, Cons(4, Nil));"
                                         "match (%p.1) { Nil => 0,"
                                         "  Cons(%h, _) => if (%h < %p.0) { %h + 1 } else { 9 } }"),
                       5);
}

static void simplify_folds_the_known_sizes_of_a_shape(void) {
    const char *text = "fn (%%x: Tensor[(?, 7), float32]) { take(shape_of(%%x), %d) }";
    assert_is_constant(after("simplify", string_format(text, 1)), 7);
    assert_int_equal(count_operator(main_body(after("simplify", string_format(text, 0))), "take"),
                     1);
}

static void simplify_shares_equal_steps_only(void) {
    Expr *body =
        main_body(after("simplify", "fn (%x: Tensor[(2, 2), float32]) {"
                                    "  (exp(%x), exp(%x), sum(%x, axis=0), sum(%x, axis=1)) }"));
    assert_int_equal(count_operator(body, "exp"), 1);
    assert_int_equal(count_operator(body, "sum"), 2);
}

static void simplify_cancels_transposes_that_undo_each_other(void) {
    const char *text = "fn (%%x: Tensor[(2, 2, 2), float32]) {"
                       "  transpose(transpose(%%x, axes=[1, 2, 0]), axes=%s) }";
    assert_int_equal(main_body(after("simplify", string_format(text, "[2, 0, 1]")))->kind,
                     EXPR_VARIABLE);
    Module *kept = after("simplify", string_format(text, "[1, 2, 0]"));
    assert_int_equal(count_operator(main_body(kept), "transpose"), 2);
}

static void simplify_removes_dead_code_but_no_effect(void) {
    Expr *body = main_body(after("simplify", "def @spin() -> int32 { @spin() }"
                                             "def @main(%r: Ref[float32], %x: float32, %ok: bool) {"
                                             "  let %a = exp(%x); let %b = ref_write(%r, %x);"
                                             "  let %c = @spin(); let %d = assert(%ok); 1 }"));
    assert_int_equal(count_operator(body, "exp"), 0);
    assert_int_equal(count_operator(body, "assert"), 1);
    assert_int_equal(count(body, EXPR_REF_WRITE), 1);
    assert_int_equal(count(body, EXPR_CALL), 1);
}

static void simplify_leaves_faults_and_huge_tensors_to_the_run(void) {
    assert_non_null(assert_unchanged("1 /\n(2 - 2)", NULL).fault);
    Module *huge = after("batch", "zeros(shape=[1000000000], dtype=\"int8\")");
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

// Optimises @main with a large constant in the place of its first parameter.
static Module *with_weight(const char *text, Value weight) {
    const Definition *entry = checked_main(text);
    Function *function = &entry->function->function;
    Bindings bindings = {0};
    PUSH(bindings,
         (Binding){function->parameters.items[0], expr_constant(weight, entry->location)});
    function->parameters.items++;
    function->parameters.count--;
    function->body = expr_block(bindings, function->body);
    return optimised(entry, "batch");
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
    Module *module = after("loops", "def @main(%i: int32, %n: int32) -> int32 {"
                                    "  if (%i < %n) { @main(%i * 2, %n) } else { %i } }");
    assert_int_equal(count(main_body(module), EXPR_CALL), 0);
    assert_int_equal(inner_loop(module)->loop.variables.count, 1);
}

static void a_loop_keeps_its_tail_call_of_another_function(void) {
    const char *text = "def @a(%i: int32, %n: int32) -> int32 {"
                       "  if (%i == 0) { @b(%n) } else { @a(%i - 1, %n) } }"
                       "def @b(%n: int32) -> int32 { if (%n == 0) { 7 } else { @a(1, %n - 1) } }"
                       "def @main(%n: int32) { @a(1, %n) + @b(1) }";
    Outcome outcome = executed(after("batch", text), (Value[]){value_int32(4500000)});
    assert_string_equal(outcome_string(outcome), "14");
}

static void inlining_turns_a_fold_into_a_typed_loop(void) {
    Module *module =
        after("inline", "fn (%xs: List[int32]) { @foldl(fn (%s, %x) { %s + %x }, 0, %xs) }");
    assert_int_equal(module->definitions.count, 1);
    assert_int_equal(count(main_body(module), EXPR_CALL), 0);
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
    assert_in_range(module_size(after("batch", text_string(&text))), 1, 60000);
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
    Module *module = after(
        "inline-again",
        "def @go(%n: int32, %f: fn (float32) -> float32, %w: Tensor[(2), float32]) -> float32 {"
        "  if (%n == 0) { 0f } else { %f(sum(%w * @go(%n - 1, %f, %w))) } }"
        "def @main(%n: int32, %k: float32) { @go(%n, fn (%x) { %x + %k }, [1f, 2f]) }");
    assert_int_equal(module->definitions.count, 1);
    assert_int_equal(count(main_body(module), EXPR_FUNCTION), 1);
    Expr *copy = first(main_body(module), EXPR_FUNCTION, NULL);
    assert_int_equal(copy->function.parameters.count, 1);
    assert_int_equal(count(copy, EXPR_CALL), 1);
    assert_int_equal(first(copy, EXPR_OPERATOR, "multiply")->operands.items[0]->kind,
                     EXPR_CONSTANT);
}

static void carried_tuples_are_split_and_fixed_fields_dropped(void) {
    Module *module =
        after("carried", "def @go(%s: (int32, (int32, int32))) -> int32 {"
                         "  if (%s.0 < %s.1.0) { @go((%s.0 + 1, (%s.1.0, %s.1.1 * 2))) }"
                         "  else { %s.1.1 } }"
                         "def @main(%n: int32) { @go((0, (%n, 1))) }");
    assert_int_equal(inner_loop(module)->loop.variables.count, 2);
    assert_int_equal(count(main_body(module), EXPR_TUPLE), 0);
}

static const char *loop_with_state(const char *next) {
    return string_format(
        "def @go(%%n: int32, %%s: Tensor[(?, ?), float32]) -> Tensor[(?, ?), float32] {"
        "  if (%%n == 0) { %%s } else { @go(%%n - 1, %s) } }"
        "def @main(%%n: int32, %%s: Tensor[(2, 3), float32]) { @go(%%n, %%s) }",
        next);
}

static void a_size_that_a_loop_keeps_becomes_known(void) {
    Module *kept = after("inline", loop_with_state("tanh(%s)"));
    assert_string_equal(type_string(inner_loop(kept)->type), "Tensor[(2, 3), float32]");
    Module *grown = after("inline", loop_with_state("concatenate((%s, %s), axis=0)"));
    assert_string_equal(type_string(inner_loop(grown)->type), "Tensor[(?, 3), float32]");
    Module *turned = after("inline", loop_with_state("transpose(%s)"));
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
    Module *module = after("hoist", text);
    assert_int_equal(count_operator(inner_loop(module), "sum"), 0);
    assert_int_equal(count_operator(LAST(find(main_body(module), EXPR_IF, NULL)), "sum"), 1);
    assert_null(assert_unchanged(text, (Value[]){value_int32(0), FLOATS(2), FLOATS(3)}).fault);
    assert_non_null(assert_unchanged(text, (Value[]){value_int32(1), FLOATS(2), FLOATS(3)}).fault);
}

static void a_fault_in_a_branch_stays_in_the_loop(void) {
    Module *module = after("hoist", loop_adding("(if (%i == 9) { sum(%a + %b) } else { 1f })"));
    assert_int_equal(count_operator(inner_loop(module), "sum"), 1);
}

// A recurrent cell over %x, whose counter %t runs from `start` to `next` while `test` holds.
static const char *walk_program(const char *x, const char *start, const char *test,
                                const char *next, const char *row) {
    return string_format(
        "def @main(%%x: Tensor[%s, float32], %%w: Tensor[(4096, 3), float32], %%n: int32) {\n"
        "  let %%rows = take(shape_of(%%x, dtype=\"int32\"), 0);\n"
        "  let %%go = fn (%%t: int32, %%h: Tensor[(?, 4096), float32], %%ys: List[float32])\n"
        "      -> List[float32] {\n"
        "    if (%s) {\n"
        "      let %%next = tanh(nn.dense(%s, %%w) + %%h);\n"
        "      %%go(%s, %%next, Cons(take(%%next, 5), %%ys))\n"
        "    } else { %%ys } };\n"
        "  %%go(%s, zeros(shape=[1, 4096], dtype=\"float32\"), Nil) }",
        x, test, row, next, start);
}

static const char *cell_program(const char *x, const char *test, const char *start,
                                const char *row) {
    return walk_program(x, start, test, "%t + 1", row);
}

static void assert_batched(const char *text, size_t loops) {
    Module *module = after("batch", text);
    assert_int_equal(count(main_body(module), EXPR_LOOP), loops);
    assert_int_equal(count_operator(main_body(module), "nn.dense"), 1);
    assert_int_equal(count_operator(inner_loop(module), "nn.dense"), 0);
}

// A block has 64 of these rows, or 32 pairs of them.
static void products_are_batched_in_blocks(void) {
    const char *text = cell_program("(?, ?, 3)", "%t < %rows", "0", "%x[%t]");
    assert_batched(text, 2);
    for (int64_t rows = 0; rows < 100; rows += 32) {
        assert_unchanged(text, (Value[]){FLOATS(rows, 2, 3), FLOATS(4096, 3), value_int32(0)});
        assert_unchanged(text, (Value[]){FLOATS(rows + 1, 1, 3), FLOATS(4096, 3), value_int32(0)});
    }
}

static void a_short_known_loop_needs_no_blocks(void) {
    const char *text =
        cell_program("(9, 1, 3)", "%t != 8", "2", "take(%x, %t, axis=0, mode=\"wrap\")");
    assert_batched(text, 1);
    assert_unchanged(text, (Value[]){FLOATS(9, 1, 3), FLOATS(4096, 3), value_int32(0)});
}

static void batched_rows_are_clipped_as_before(void) {
    const char *text = cell_program("(?, 1, 3)", "%t < %n + 140", "%n", "take(%x, %t, axis=0)");
    assert_batched(text, 2);
    static const int32_t STARTS[] = {INT32_MIN, -70, 0, 3, INT32_MAX - 140, INT32_MAX};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        assert_unchanged(text,
                         (Value[]){FLOATS(70, 1, 3), FLOATS(4096, 3), value_int32(STARTS[i])});
    Outcome empty =
        assert_unchanged(text, (Value[]){FLOATS(0, 1, 3), FLOATS(4096, 3), value_int32(0)});
    assert_non_null(empty.fault);
}

static void rows_are_batched_in_either_direction(void) {
    static const char *const WALKS[][4] = {
        {"%rows - 1", "%t >= 0", "%t - 1", "%x[%t]"},
        {"%rows", "%t != 0", "%t - 1", "%x[%t - 1]"},
        {"0", "%rows > %t", "1 + %t", "%x[%rows - 1 - %t]"},
        {"1", "%t <= %rows - 1", "%t + 1", "%x[%t - 1] * %x[%t - 1]"},
        {"%n", "-3 < %t", "%t + -1", "take(%x, %t, axis=0)"},
    };
    for (size_t i = 0; i < COUNT_OF(WALKS); i++) {
        const char *const *walk = WALKS[i];
        const char *text = walk_program("(?, 1, 3)", walk[0], walk[1], walk[2], walk[3]);
        assert_batched(text, 2);
        for (int64_t rows = 0; rows <= 65; rows += 65)
            assert_unchanged(text, (Value[]){FLOATS(rows, 1, 3), FLOATS(4096, 3), value_int32(70)});
    }
}

static void a_row_that_is_joined_to_the_state_is_batched_alone(void) {
    const char *text =
        "def @main(%w: Tensor[(200, 203), float32], %x: Tensor[(?, 1, 3), float32]) {"
        "  @scan(fn (%h, %row) { (tanh(nn.dense(concatenate((%row, %h), axis=1), %w)), %h) },"
        "        zeros(shape=[1, 200], dtype=\"float32\"), %x).1 }";
    assert_unchanged(text, (Value[]){FLOATS(200, 203), FLOATS(3, 1, 3)});
    Expr *loop = inner_loop(with_weight(text, FLOATS(200, 203)));
    assert_int_equal(count_operator(loop, "concatenate"), 0);
    assert_int_equal(count_operator(loop, "nn.dense"), 1);
    const Expr *weight = first(loop, EXPR_OPERATOR, "nn.dense")->operands.items[1];
    assert_int_equal(weight->kind, EXPR_CONSTANT);
    assert_string_equal(type_string(weight->type), "Tensor[(200, 200), float32]");
}

static void a_row_that_may_be_missing_is_not_batched(void) {
    Module *module = after("batch", cell_program("(?, 1, 3)", "%t < %n", "0", "%x[%t]"));
    assert_int_equal(count_operator(inner_loop(module), "nn.dense"), 1);
}

static void a_scanned_cell_is_one_product_and_a_bare_loop(void) {
    const char *text = "def @main(%x: Tensor[(?, 2, 3), float32], %w: Tensor[(4, 3), float32],"
                       "          %u: Tensor[(4, 4), float32], %b: Tensor[(4), float32]) {"
                       "  let %zero = zeros(shape=[2, 4], dtype=\"float32\");"
                       "  @scan(fn (%s: (Tensor[(?, ?), float32], Tensor[(2, 4), float32]), %row) {"
                       "    let %g = nn.layer_norm(nn.bias_add(nn.dense(%row, %w), %b), %b, %b);"
                       "    let %c = %s.1 + sigmoid(%g + nn.dense(%s.0, %u));"
                       "    ((tanh(%c), %c), %c) }, (%zero, %zero), %x).1 }";
    Expr *loop = inner_loop(after("batch", text));
    Expr *work = first(loop, EXPR_IF, NULL)->operands.items[1];
    assert_int_equal(count_operator(work, "nn.dense"), 1);
    assert_int_equal(count_operator(work, "nn.layer_norm"), 0);
    assert_true(type_is_static(first(work, EXPR_OPERATOR, "nn.dense")->type));
    static const ExprKind GONE[] = {EXPR_CALL, EXPR_FUNCTION, EXPR_TUPLE, EXPR_FIELD, EXPR_CHECK};
    for (size_t i = 0; i < COUNT_OF(GONE); i++)
        assert_int_equal(count(work, GONE[i]), 0);
    assert_unchanged(text, (Value[]){FLOATS(5, 2, 3), FLOATS(4, 3), FLOATS(4, 4), FLOATS(4)});
}

RUN_TESTS(TEST(normalise_keeps_a_checked_call_in_tail_position),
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
          TEST(a_fault_in_a_branch_stays_in_the_loop), TEST(products_are_batched_in_blocks),
          TEST(a_short_known_loop_needs_no_blocks), TEST(batched_rows_are_clipped_as_before),
          TEST(rows_are_batched_in_either_direction),
          TEST(a_row_that_is_joined_to_the_state_is_batched_alone),
          TEST(a_row_that_may_be_missing_is_not_batched),
          TEST(a_scanned_cell_is_one_product_and_a_bare_loop))
