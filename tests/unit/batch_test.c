// Products leave loops, which still give the same results and the same faults.
#include "lang/print/printer.h"
#include "ops/traits.h"
#include "tests/support/optimised.h"
#include "tests/support/testing.h"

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
    Module *module = module_after("batch", text);
    assert_int_equal(count_kind(main_body(module), EXPR_LOOP), loops);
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
    const Expr *weight = first_of(loop, EXPR_OPERATOR, "nn.dense")->operands.items[1];
    assert_int_equal(weight->kind, EXPR_CONSTANT);
    assert_string_equal(type_string(weight->type), "Tensor[(200, 200), float32]");
}

static void a_scanned_cell_is_one_product_and_a_bare_loop(void) {
    const char *text = "def @main(%x: Tensor[(?, 2, 3), float32], %w: Tensor[(4, 3), float32],"
                       "          %u: Tensor[(4, 4), float32], %b: Tensor[(4), float32]) {"
                       "  let %zero = zeros(shape=[2, 4], dtype=\"float32\");"
                       "  @scan(fn (%s: (Tensor[(?, ?), float32], Tensor[(2, 4), float32]), %row) {"
                       "    let %g = nn.layer_norm(nn.bias_add(nn.dense(%row, %w), %b), %b, %b);"
                       "    let %c = %s.1 + sigmoid(%g + nn.dense(%s.0, %u));"
                       "    ((tanh(%c), %c), %c) }, (%zero, %zero), %x).1 }";
    Expr *loop = inner_loop(module_after("batch", text));
    Expr *work = first_of(loop, EXPR_IF, NULL)->operands.items[1];
    assert_int_equal(count_operator(work, "nn.dense"), 1);
    assert_int_equal(count_operator(work, "nn.layer_norm"), 0);
    assert_true(type_is_static(first_of(work, EXPR_OPERATOR, "nn.dense")->type));
    static const ExprKind GONE[] = {EXPR_CALL, EXPR_FUNCTION, EXPR_TUPLE, EXPR_FIELD, EXPR_CHECK};
    for (size_t i = 0; i < COUNT_OF(GONE); i++)
        assert_int_equal(count_kind(work, GONE[i]), 0);
    assert_unchanged(text, (Value[]){FLOATS(5, 2, 3), FLOATS(4, 3), FLOATS(4, 4), FLOATS(4)});
}

static void the_preludes_loops_are_batched(void) {
    static const char *const LOOPS[] = {
        "@for(0, n, %h, fn (%t, %h) { tanh(nn.dense(%x[%t], %w) + %h) })",
        ("@while((0, %h), fn (%s) { %s.0 < n },"
         "       fn (%s) { (%s.0 + 1, tanh(nn.dense(%x[%s.0], %w) + %s.1)) })"),
        "@scan(fn (%h, %r) { (tanh(nn.dense(%r.0, %w) + %h), (%h, %r.1)) }, %h, (%x, -%x))",
        "@scan_reverse(fn (%h, %r) { (tanh(nn.dense(%r, %w) + %h), %h) }, %h, %x)"};
    for (size_t i = 0; i < COUNT_OF(LOOPS); i++) {
        const char *text =
            string_format("def @main[n](%%x: Tensor[(n, 3), float32], %%w: Tensor[(4, 3), float32])"
                          "{ let %%h = zeros(shape=[4]); %s }",
                          LOOPS[i]);
        assert_batched(text, 2);
        Expr *loop = inner_loop(module_after("batch", text));
        assert_int_equal(count_kind(loop, EXPR_CALL) + count_kind(loop, EXPR_FIELD), 0);
        assert_unchanged(text, (Value[]){FLOATS(5, 3), FLOATS(4, 3)});
    }
}

static size_t count_products(Expr *expr) {
    Exprs steps = find_all(expr, EXPR_OPERATOR, NULL);
    size_t count = 0;
    EACH(i, steps)
        count += has_trait(steps.items[i], TRAIT_PRODUCT);
    return count;
}

// `next` is the next state, from %h, the row %x and the flag %on. The loop that carries the state
// must be left with `products` of them.
static void assert_cell_is_batched(const char *next, size_t products) {
    const char *text = string_format(
        "def @main(%%xs: Tensor[(?, 1, 32), float32], %%w: Tensor[(32, 32), float32]) {"
        "  @scan(fn (%%h: Tensor[(1, 32), float32], %%x) { let %%on = %%x[0, 0] > 0f;"
        "    let %%next = tanh(%s); (%%next, %%next) }, zeros(shape=[1, 32]), %%xs).1 }",
        next);
    Exprs loops = find_all(main_body(module_after("batch", text)), EXPR_LOOP, NULL);
    bool is_batched = loops.count > 1 && count_products(loops.items[loops.count - 2]) == products;
    assert_string_equal(is_batched ? next : "not batched", next);
    for (int64_t rows = 0; rows < 30; rows = rows * 4 + 1)
        assert_null(assert_unchanged(text, (Value[]){FLOATS(rows, 1, 32), FLOATS(32, 32)}).fault);
}

static void products_of_every_spelling_are_batched(void) {
    assert_cell_is_batched("%h + nn.matmul(reverse(%x, axis=1), %w)", 0);
    assert_cell_is_batched("%h + transpose(nn.matmul(%w, %x, transpose_b=True))", 0);
    assert_cell_is_batched(
        "%h + nn.batch_matmul(expand_dims(%x, axis=0), expand_dims(%w, axis=0))[0]", 0);
    assert_cell_is_batched("%h + sum(%w * %x, axis=[1])", 0);
    assert_cell_is_batched("%h + nn.matmul(%w, %x[0])", 0);
    assert_cell_is_batched("%h + einsum((%w, %x), equation=\"ij,...j->...i\")", 0);
    assert_cell_is_batched("nn.matmul(concatenate((%x, %h), axis=1), concatenate((%w, -%w)))", 1);
}

static void convolutions_are_batched(void) {
    assert_cell_is_batched("%h + nn.max_pool1d(nn.conv1d(expand_dims(%x, axis=0), reshape(%w[:1, "
                           ":3], newshape=[1, 1, 3]), padding=[2]), pool_size=[3])[0]",
                           0);
    assert_cell_is_batched("nn.conv1d(stack((%x, %h), axis=0)[:1] + %h, reshape(%w[:1, :1], "
                           "newshape=[1, 1, 1]))[0] + nn.dense(%x, %w)",
                           1);
    assert_cell_is_batched("nn.conv1d(concatenate((reshape(%x, newshape=[1, 1, 32]), reshape(%h, "
                           "newshape=[1, 1, 32])), axis=1),"
                           " reshape(%w[:2, :3], newshape=[1, 2, 3]), padding=[1])[0]",
                           1);
}

static void an_operator_without_a_rule_does_not_stop_a_batch(void) {
    assert_cell_is_batched("%h + nn.dense(tile(%x[:, :16], reps=[1, 2]), %w)", 0);
}

static void branches_on_the_data_are_batched(void) {
    assert_cell_is_batched("if (%on) { nn.dense(%x, %w) + nn.dense(%h, %w) } else { %h }", 1);
    assert_cell_is_batched("%h + nn.dense(if (%on) { %x } else { -%x }, %w)", 0);
    assert_cell_is_batched("%h * (if (%on) { nn.dense(%x, %w) } else { nn.matmul(%x, %w) }) + %x",
                           0);
    assert_cell_is_batched("if (%on) { %h } else if (%x[0, 1] > 0f) { %h + nn.dense(%x, %w) } else "
                           "{ nn.matmul(%x, %w) }",
                           0);
    assert_cell_is_batched("if (%w[0, 0] > 0f) { %h + nn.dense(%x, %w) } else { %h }", 0);
}

// The message, too, is that of the iteration that faults.
static void assert_same_fault(const char *text, const Value *arguments) {
    const Error *expected = interpreted(checked_main(text), arguments).fault;
    const Error *found = assert_unchanged(text, arguments).fault;
    assert_string_equal(found ? found->message : "none", expected ? expected->message : "a fault");
}

static void a_missing_row_faults_on_its_own_iteration(void) {
    const char *text = cell_program("(?, 1, 3)", "%t < 90", "%n", "%x[%t]");
    assert_batched(text, 2);
    assert_null(
        assert_unchanged(text, (Value[]){FLOATS(90, 1, 3), FLOATS(4096, 3), value_int32(-3)})
            .fault);
    assert_same_fault(text, (Value[]){FLOATS(70, 1, 3), FLOATS(4096, 3), value_int32(0)});
    assert_same_fault(text, (Value[]){FLOATS(70, 1, 3), FLOATS(4096, 3), value_int32(-71)});
}

static void any_index_that_follows_the_counter_is_batched(void) {
    static const char *const WALKS[][5] = {
        {"(?, 1, 3)", "0", "%t != %n", "%t + 1", "%x[%t]"},
        {"(?, 1, 3)", "0", "%t < %n", "%t + 2", "%x[%t]"},
        {"(?, 1, 3)", "0", "%t < %n", "%t + 1", "%x[%t / 2] - %x[floor_mod(%t * %t, 7)]"},
        {"(1, ?, 3)", "0", "%t < %n", "%t + 1", "%x[:, %t]"},
        {"(1, ?, 3)", "%n", "%t > 0", "%t - 1", "take(%x, %t, axis=1, mode=\"wrap\")"},
        {"(?, ?, ?)", "0", "%t < %n", "%t + 1", "%x[%t]"},
    };
    for (size_t i = 0; i < COUNT_OF(WALKS); i++) {
        const char *const *walk = WALKS[i];
        const char *text = walk_program(walk[0], walk[1], walk[2], walk[3], walk[4]);
        Value x = walk[0][1] == '1' ? FLOATS(1, 70, 3) : FLOATS(70, 1, 3);
        assert_int_equal(count_operator(inner_loop(module_after("batch", text)), "nn.dense"), 0);
        assert_null(assert_unchanged(text, (Value[]){x, FLOATS(4096, 3), value_int32(70)}).fault);
    }
}

static void a_fault_does_not_overtake_an_effect(void) {
    const char *text = "def @main(%x: Tensor[(?, 1, 3), float32], %w: Tensor[(3, 3), float32]) {\n"
                       "  let %go = fn (%t: int32, %h: Tensor[(1, 3), float32]) {\n"
                       "    if (%t < 9) {\n"
                       "      assert(%h[0, 0] > 9f);\n"
                       "      %go(%t + 1, nn.dense(%x[%t], %w)) } else { %h } };\n"
                       "  %go(0, [[1f, 2f, 3f]]) }";
    assert_same_fault(text, (Value[]){FLOATS(0, 1, 3), FLOATS(3, 3)});
}

// `body` is the body of the loop %go, and may call %step.
static const char *leaving_program(const char *body) {
    return string_format(
        "def @main(%%x: Tensor[(?, 1, 3), float32], %%w: Tensor[(3, 3), float32], %%n: int32) {\n"
        "  let %%go = fn (%%t: int32, %%k: int32, %%h: Tensor[(1, 3), float32]) {\n"
        "    let %%step = fn () { nn.dense(%%x[%%t], %%w) + %%h };\n"
        "    %s };\n"
        "  %%go(0, 1, [[1f, 2f, 3f]]) }",
        body);
}

static void loops_that_leave_early_are_batched(void) {
    static const char *const BODIES[] = {
        "if (%t < 60 && %k < %n) { %go(%t + 1, %k * 2, %step()) } else { %h }",
        "if (%k >= %n || %t == 60) { %h } else { %go(%t + 1, %k * 2, %step()) }",
        "if (%t < 60) { if (%k < %n) { %go(%t + 1, %k * 2, %step()) } else { -%h } } else { %h }",
        "let %y = %step(); if (%k < %n) { %go(%t + 1, %k * 2, %y) } else { %y * %y }",
    };
    static const int32_t LIMITS[] = {0, 5, 1 << 12, 1 << 13, 1 << 30};
    for (size_t i = 0; i < COUNT_OF(BODIES); i++) {
        const char *text = leaving_program(BODIES[i]);
        assert_batched(text, 2);
        for (size_t j = 0; j < COUNT_OF(LIMITS); j++)
            for (int64_t rows = 0; rows <= 40; rows += 20)
                assert_unchanged(
                    text, (Value[]){FLOATS(rows, 1, 3), FLOATS(3, 3), value_int32(LIMITS[j])});
    }
}

static void a_fault_before_the_test_comes_first(void) {
    const char *text = leaving_program("let %next = 7 / (%k - 1);\n"
                                       "if (%t < %n) { %go(%t + 1, %next, %step()) } else { %h }");
    assert_batched(text, 2);
    assert_same_fault(text, (Value[]){FLOATS(0, 1, 3), FLOATS(3, 3), value_int32(1)});
}

// `wrap` makes an item of %xs from each row of %x.
static const char *list_program(const char *wrap, const char *loop) {
    return string_format(
        "def @main(%%x: Tensor[(?, 1, 3), float32], %%w: Tensor[(4096, 3), float32]) {\n"
        "  let %%xs = @map(%s, @unstack(%%x));\n"
        "  let %%add = fn (%%h: Tensor[(?, 4096), float32], %%row: Tensor[(?, 3), float32]) {\n"
        "    tanh(%%h + nn.dense(%%row, %%w)) };\n"
        "  let %%zero = zeros(shape=[1, 4096], dtype=\"float32\");\n"
        "  %s }",
        wrap, loop);
}

static void assert_list_is_batched(const char *text) {
    Expr *body = main_body(module_after("batch", text));
    Exprs loops = find_all(body, EXPR_LOOP, NULL);
    Expr *inner = loops.items[loops.count - 2];
    assert_int_equal(count_operator(body, "block.rows"), 1);
    assert_int_equal(count_operator(inner, "tanh"), 1);
    assert_int_equal(count_operator(inner, "nn.dense") + count_operator(inner, "list.nth"), 0);
    assert_int_equal(count_kind(inner, EXPR_MATCH) + count_kind(inner, EXPR_CHECK), 0);
}

#define BY_INDEX(count, row)                                                                       \
    "let %go = fn (%t: int32, %h: Tensor[(?, 4096), float32]) -> Tensor[(?, 4096), float32] {\n"   \
    "  if (%t < " count ") { %go(%t + 1, %add(%h, " row ")) } else { %h } }; %go(0, %zero)"

static void loops_over_lists_are_batched(void) {
    static const char *const LOOPS[][2] = {
        {"@id", "@foldl(%add, %zero, %xs)"},
        {"@id", "@foldr(@flip(%add), %zero, %xs)"},
        {"fn (%r) { (1, %r) }", "@foldl(fn (%h, %pair) { %add(%h, %pair.1) }, %zero, %xs)"},
        {"Some", "@foldl(fn (%h, %o) { match? (%o) { Some(%r) => %add(%h, %r) } }, %zero, %xs)"},
        {"@id", BY_INDEX("@length(%xs)", "@nth(%xs, @length(%xs) - 1 - %t)")},
        {"tensor2_float32", BY_INDEX("@length(%xs)", "@tensor_get_data_float32(@nth(%xs, %t))")},
    };
    for (size_t i = 0; i < COUNT_OF(LOOPS); i++) {
        const char *text = list_program(LOOPS[i][0], LOOPS[i][1]);
        assert_list_is_batched(text);
        for (int64_t rows = 0; rows <= 65; rows += 65)
            assert_null(
                assert_unchanged(text, (Value[]){FLOATS(rows, 1, 3), FLOATS(4096, 3)}).fault);
    }
}

static void a_block_ends_where_the_items_change(void) {
    const char *text =
        list_program("fn (%r) -> Tensor[(?, 3), float32] {"
                     "  if (%r[0, 0] < 0.4f) { %r } else { let %two: Tensor[(?, 3), float32] ="
                     "    concatenate((%r, -%r)); %two } }",
                     "@foldl(%add, %zero, %xs)");
    assert_list_is_batched(text);
    assert_null(assert_unchanged(text, (Value[]){FLOATS(20, 1, 3), FLOATS(4096, 3)}).fault);
}

static void a_missing_item_faults_on_its_own_iteration(void) {
    const Value arguments[] = {FLOATS(20, 1, 3), FLOATS(4096, 3)};
    assert_same_fault(list_program("@id", BY_INDEX("21", "@nth(%xs, %t)")), arguments);
    static const char *const SLOTS[] = {"tensor_nil_float32", "tensor1_float32(%r[0])",
                                        "tensor2_float32(transpose(%r))"};
    for (size_t i = 0; i < COUNT_OF(SLOTS); i++) {
        const char *wrap = string_format(
            "fn (%%r) { if (%%r[0, 0] < 0.4f) { tensor2_float32(%%r) } else { %s } }", SLOTS[i]);
        assert_same_fault(
            list_program(wrap, BY_INDEX("20", "@tensor_get_data_float32(@nth(%xs, %t))")),
            arguments);
    }
}

RUN_TESTS(TEST(products_are_batched_in_blocks), TEST(a_short_known_loop_needs_no_blocks),
          TEST(batched_rows_are_clipped_as_before), TEST(rows_are_batched_in_either_direction),
          TEST(a_row_that_is_joined_to_the_state_is_batched_alone),
          TEST(a_scanned_cell_is_one_product_and_a_bare_loop), TEST(the_preludes_loops_are_batched),
          TEST(products_of_every_spelling_are_batched), TEST(convolutions_are_batched),
          TEST(an_operator_without_a_rule_does_not_stop_a_batch),
          TEST(branches_on_the_data_are_batched), TEST(a_missing_row_faults_on_its_own_iteration),
          TEST(any_index_that_follows_the_counter_is_batched),
          TEST(a_fault_does_not_overtake_an_effect), TEST(loops_that_leave_early_are_batched),
          TEST(a_fault_before_the_test_comes_first), TEST(loops_over_lists_are_batched),
          TEST(a_block_ends_where_the_items_change),
          TEST(a_missing_item_faults_on_its_own_iteration))
