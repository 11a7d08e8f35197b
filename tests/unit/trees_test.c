// Recursions over trees run in batches, and still give the same results and the same faults.
#include "ops/operator.h"
#include "tests/support/optimised.h"
#include "tests/support/testing.h"

#define ROW "Tensor[(1, 4), float32]"

// @grow makes a tree of %n leaves, whose shape and payloads follow from %seed.
static const char LIBRARY[] =
    "type T { Empty, Word(int32), Leaf(" ROW "), One(T), Two(T, float32, T), Three(T, T, T) }\n"
    "def @grow(%n: int32, %seed: int32) -> T {\n"
    "  let %k = floor_mod(%seed * 7919, 1009); let %f = cast(%k, dtype=\"float32\") / 1009f;\n"
    "  let %cut = 1 + floor_mod(%k, maximum(%n - 1, 1));\n"
    "  if (floor_mod(%k, 7) == 0) { One(@grow(%n, %k + 1)) }\n"
    "  else if (%n == 1) { if (%k < 100) { Empty } else if (%k < 600) { Word(floor_mod(%k, 5)) }\n"
    "                      else { Leaf([[1f, -1f, 0.5f, 2f]] * %f) } }\n"
    "  else if (%n - %cut > 1 && %k < 300) {\n"
    "    Three(@grow(%cut, %k + 1), @grow(1, %k + 2), @grow(%n - %cut - 1, %k + 3)) }\n"
    "  else { Two(@grow(%cut, %k + 1), %f, @grow(%n - %cut, %k + 2)) } }\n"
    "def @stack_up(%n: int32, %t: T, %shares: bool) -> T {\n"
    "  if (%n == 0) { %t }\n"
    "  else { @stack_up(%n - 1, Two(%t, 0.5f, if (%shares) { %t } else { Word(1) }), %shares) } "
    "}\n";

// `word` and `two` are those arms of @f, and `tree` is what @main applies it to.
static const char *tree_program(const char *word, const char *two, const char *tree) {
    return string_format("%s"
                         "def @f(%%w: Tensor[(4, 4), float32], %%t: T) -> " ROW " {\n"
                         "  let %%h = match (%%t) {\n"
                         "    Word(%%id) => %s,\n"
                         "    Leaf(%%x) => %%x,\n"
                         "    Two(%%left, %%s, %%right) => {\n"
                         "      let %%a = @f(%%w, %%left); let %%b = @f(%%w, %%right);\n %s },\n"
                         "    One(%%only) => @f(%%w, %%only),\n"
                         "    Three(%%first, _, %%last) => @f(%%w, %%last) - @f(%%w, %%first),\n"
                         "    _ => [[0.5f, 0f, 0f, 1f]] };\n"
                         "  tanh(nn.dense(%%h, %%w)) }\n"
                         "def @main(%%w: Tensor[(4, 4), float32], %%n: int32) { @f(%%w, %s) }",
                         LIBRARY, word, two, tree);
}

static const char WORD[] = "expand_dims(take(%w, %id, axis=0), axis=0)";

static bool is_batched(const char *text) {
    const Module *module = module_after("trees", text);
    size_t walks = 0;
    EACH(i, module->definitions)
        walks += count_operator(module->definitions.items[i]->function, "tree.walk");
    return walks;
}

static Outcome assert_unchanged_at(const char *text, int32_t size) {
    return assert_unchanged(text, (Value[]){FLOATS(4, 4), value_int32(size)});
}

// The largest has several windows.
static void trees_of_any_size_give_the_same(void) {
    const char *text = tree_program(WORD, "%a * %s - %b", "@grow(%n, %n)");
    assert_true(is_batched(text));
    static const int32_t SIZES[] = {1, 2, 3, 7, 40, 3000};
    for (size_t i = 0; i < COUNT_OF(SIZES); i++)
        assert_null(assert_unchanged_at(text, SIZES[i]).fault);
}

static void operators_and_branches_are_batched(void) {
    static const char *const ARMS[] = {
        "where(%a < %b, clip(%a, a_min=0, a_max=0.1), nn.leaky_relu(%b)) + %s",
        "split(concatenate((%a, %w[1:2], %b), axis=1), indices_or_sections=[3, 7], axis=-1).1",
        "sum(stack((%a, %b * %s, %w[:1]), axis=1), axis=[1])",
        "mean(stack((%a, %b)), axis=[1, 2], exclude=True) - max(%a)",
        "%a + variance(%b, mean(%b, keepdims=True))",
        "min(concatenate((%a, %b)), axis=0, keepdims=True) * prod(%b, axis=[-1])",
        "nn.layer_norm(nn.bias_add(%a, %w[0]), %w[1], %w[2]) * nn.softmax(%b)",
        "nn.log_softmax(concatenate((%a, %b)), axis=0)[1:]",
        "strided_slice(concatenate((%a, %b), axis=1), begin=[0, 7], end=[1, 0], strides=[1, -2])",
        "strided_slice(concatenate((%a, %b), axis=1), begin=[1], end=[5], axes=[-1])",
        "reshape(transpose(reshape(%a, newshape=[2, 2])), newshape=[1, 4]) - squeeze(%b)",
        "transpose(nn.dense(%w, %a, units=1), axes=[1, 0]) + squeeze(%b, axis=[0])",
        "take(%a, [3, 3, 0, 1], axis=1) + take(%w, argmax(%b, axis=1), axis=0)",
        "transpose(take(%w, argmin(%b, axis=1), axis=1)) + %a[0, ::-1]",
        "transpose(nn.matmul(%w, %a, transpose_b=True)) + nn.matmul(%b, %w)",
        ("nn.conv1d(expand_dims(%a, axis=0), reshape(%w[:1, :3], newshape=[1, 1, 3]), "
         "padding=[1])[0]"),
        "tile(sort(%a)[:, :2], reps=[1, 2]) + cumsum(%b, axis=1)",
        "if (%s < 0.5f) { %a } else { %b }",
        "if (%s < 0.5f) { nn.matmul(%a, %w) } else if (sum(%b) > 0f) { %a } else { %w[:1] }",
        ("@iterate(fn (%h: " ROW ") { tanh(nn.dense(%h, %w) + %b) }, 3)(%a)"),
    };
    for (size_t i = 0; i < COUNT_OF(ARMS); i++) {
        const char *text = tree_program(WORD, ARMS[i], "@grow(%n, 3)");
        assert_string_equal(is_batched(text) ? ARMS[i] : "not batched", ARMS[i]);
        assert_null(assert_unchanged_at(text, 30).fault);
    }
}

static void results_may_be_nested_tuples_with_scalars(void) {
    const char *text = string_format(
        "%s%s", LIBRARY,
        "def @main(%w: Tensor[(4, 4), float32], %n: int32) {"
        "  let %f = fn (%t: T) -> (int32, (" ROW ", bool)) { match (%t) {"
        "    Two(%left, %s, %right) => { let (%i, (%a, _)) = %f(%left); let %r = %f(%right);"
        "      (%i + %r.0, (tanh(nn.dense(%a + %r.1.0, %w)), %s < 0.5f)) },"
        "    One(%only) => %f(%only),"
        "    _ => (%n, (%w[:1], False)) } };"
        "  %f(@grow(%n, 11)) }");
    assert_true(is_batched(text));
    assert_null(assert_unchanged_at(text, 50).fault);
}

static void a_cell_may_be_a_function_that_several_arms_call(void) {
    const char *text = string_format(
        "%s%s", LIBRARY,
        "def @cell(%x: " ROW ", %h: " ROW ", %w: Tensor[(4, 4), float32]) {"
        "  let %z = sigmoid(nn.dense(%x, %w) + nn.dense(%h, %w));"
        "  let %r = sigmoid(nn.dense(%x - %h, %w) * %z + %x * %x);"
        "  %z * %h + (1f - %z) * tanh(nn.dense(%r * %h, %w) + %x) }"
        "def @f(%t: T, %w: Tensor[(4, 4), float32]) -> " ROW " { match (%t) {"
        "  Two(%left, _, %right) => @cell(@f(%left, %w), @f(%right, %w), %w),"
        "  Leaf(%x) => @cell(%x, -%x, %w), One(%only) => @f(%only, %w), _ => %w[1:2] } }"
        "def @main(%w: Tensor[(4, 4), float32], %n: int32) { @f(@grow(%n, 11), %w) }");
    assert_true(is_batched(text));
    assert_null(assert_unchanged_at(text, 50).fault);
}

static void a_deep_tree_takes_no_stack(void) {
    const char *text = tree_program(WORD, "%a - %b", "@stack_up(%n, Empty, False)");
    assert_null(assert_unchanged_at(text, 20000).fault);
}

// The recursion itself would make 2^200 calls. That over a chain works out the same.
static void a_shared_subtree_is_done_once(void) {
    const char *shared = tree_program(WORD, "%a + %b * %b", "@stack_up(%n, Empty, True)");
    const char *chain = tree_program(WORD, "%a + %a * %a", "@stack_up(%n, Empty, False)");
    const Value arguments[] = {FLOATS(4, 4), value_int32(200)};
    require_same_outcome(shared, interpreted(checked_main(chain), arguments),
                         executed(module_after("batch", shared), arguments));
}

static void one_step_may_fault(void) {
    const char *text = tree_program("expand_dims(%w[%id], axis=0)", "%a - %b",
                                    "Two(Word(-4), 1f, Two(Word(%n), 1f, Empty))");
    assert_true(is_batched(text));
    assert_null(assert_unchanged_at(text, 3).fault);
    assert_non_null(assert_unchanged_at(text, 4).fault);
}

static void effects_and_competing_faults_keep_their_order(void) {
    const char *tree = "Two(Two(Empty, 9f, Empty), 1f, Word(%n))";
    static const char *const ARMS[] = {"assert(%s < 2f); %a - %b",
                                       "%a - %w[cast(%s, dtype=\"int32\")]"};
    for (size_t i = 0; i < COUNT_OF(ARMS); i++) {
        const char *text = tree_program("expand_dims(%w[%id], axis=0)", ARMS[i], tree);
        assert_false(is_batched(text));
        assert_non_null(assert_unchanged_at(text, 4).fault);
    }
}

static void other_recursions_are_left_alone(void) {
    static const char *const ARMS[] = {
        "%a - @f(-%w, %right)", "%a - @f(%w, Empty)",
        "if (%s < 0.5f) { %a } else { @f(%w, Two(%left, %s, %left)) }",
        "match (%left) { Empty => %a, _ => %b }"};
    for (size_t i = 0; i < COUNT_OF(ARMS); i++)
        assert_false(is_batched(tree_program(WORD, ARMS[i], "@grow(%n, 3)")));
}

// `body` gives a node's result from its %label and %children.
static const char *rose_program(const char *body) {
    return string_format(
        "def @grow(%%n: int32, %%seed: int32) -> Tree[(int32, " ROW ")] {\n"
        "  let %%k = floor_mod(%%seed * 7919, 1009);\n"
        "  let %%label = (floor_mod(%%k, 4), [[1f, -1f, 0.5f, 2f]] * cast(%%k, dtype=\"float32\") "
        "/ 1009f);\n"
        "  let %%count = minimum(%%n, floor_mod(%%k, 5) + %%n / 5);\n"
        "  Rose(%%label, @map(fn (%%i) { @grow(%%n - 1 - %%i / 2, %%k + %%i + 1) }, "
        "@unstack(arange(0, %%count, 1, dtype=\"int32\")))) }\n"
        "def @f(%%w: Tensor[(4, 4), float32], %%t: Tree[(int32, " ROW ")]) -> " ROW " {\n"
        "  let %%zero = zeros(shape=[1, 4]); let %%go = fn (%%child) { @f(%%w, %%child) };\n"
        "  match (%%t) { Rose(%%label, %%children) => { let %%x = nn.dense(%%label.1, %%w); %s } } "
        "}\n"
        "def @main(%%w: Tensor[(4, 4), float32], %%n: int32) { @f(%%w, @grow(%%n, 3)) }",
        body);
}

static void children_in_a_list_are_batched(void) {
    static const char *const BODIES[] = {
        "@foldl(fn (%h, %child) { tanh(nn.dense(%h, %w) + %go(%child)) }, %x, %children)",
        "@foldr(fn (%child, %h) { tanh(%h * 0.5f + %go(%child)) }, %x + %w[%label.0], %children)",
        "let %hs = @map(%go, %children); let %sum = @foldl(fn (%a, %b) { %a + %b }, %zero, %hs);"
        "tanh(%sum + @foldl(fn (%c, %h) { %c + %h * sigmoid(%x + nn.dense(%h, %w)) }, %zero, %hs))",
        "tanh(%x + sum(@stack(@map(%go, %children)), axis=[0]))",
        "let %hs = @map(%go, %children);"
        "if (@length(%hs) < 2) { %x } else { tanh(@nth(%hs, 1) / cast(@length(%hs), "
        "dtype=\"float32\")) }",
    };
    for (size_t i = 0; i < COUNT_OF(BODIES); i++) {
        const char *text = rose_program(BODIES[i]);
        assert_string_equal(is_batched(text) ? BODIES[i] : "not batched", BODIES[i]);
        for (int32_t depth = 0; depth <= 6; depth += 3)
            assert_null(assert_unchanged_at(text, depth).fault);
    }
}

// A search goes down one path, where a batch would do the whole tree.
static void children_that_may_be_skipped_are_not_batched(void) {
    static const char *const BODIES[] = {
        "match (%children) { Cons(%first, _) => %go(%first), Nil => %x }",
        "@foldl(fn (%h, %child) { if (sum(%h) > 0f) { %h } else { %go(%child) } }, %x, %children)",
    };
    for (size_t i = 0; i < COUNT_OF(BODIES); i++)
        assert_false(is_batched(rose_program(BODIES[i])));
}

static void check_text(void *text) { checked_main(text); }

static void no_program_can_name_an_internal_operator(void) {
    assert_non_null(operator_find_any("tree.next"));
    const Error *error = protect(check_text, "tree.next(ref(()))");
    assert_non_null(strstr(error ? error->message : "", "unknown operator"));
}

RUN_TESTS(TEST(trees_of_any_size_give_the_same), TEST(operators_and_branches_are_batched),
          TEST(results_may_be_nested_tuples_with_scalars),
          TEST(a_cell_may_be_a_function_that_several_arms_call), TEST(a_deep_tree_takes_no_stack),
          TEST(a_shared_subtree_is_done_once), TEST(one_step_may_fault),
          TEST(effects_and_competing_faults_keep_their_order),
          TEST(other_recursions_are_left_alone), TEST(children_in_a_list_are_batched),
          TEST(children_that_may_be_skipped_are_not_batched),
          TEST(no_program_can_name_an_internal_operator))
