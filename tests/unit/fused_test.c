// What is fused, when a site compiles, and what it does with faults and targets.
#include "interp/meter.h"
#include "ops/operator.h"
#include "passes/passes.h"
#include "tests/support/native.h"
#include "tests/support/programs.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"
#include "tests/support/verify.h"

#include <stdlib.h>

static void outline(Expr **slot, void *text) {
    Expr *expr = *slot;
    bool is_group = expr->kind == EXPR_FUNCTION && expr->function.is_fused;
    text_add(text, is_group ? "[ " : "");
    if (expr->kind == EXPR_OPERATOR)
        text_format(text, "%s ", expr->op.row->name);
    expr_each_child(expr, outline, text);
    text_add(text, is_group ? "] " : "");
}

// The operators of @main in order, with each group in brackets.
static const char *groups_of(const char *body) {
    const char *text = string_format("def @main(%%x: Tensor[(2, 4), float32], %%t: int32,"
                                     " %%rows: Tensor[(?, 4), float32]) { %s }",
                                     body);
    Module *module = optimise(checked_main(text), pass_find("normalise"));
    pass_run(pass_find("fuse"), module);
    verify_module(module);
    Text outlined = {0};
    outline(&module->definitions.items[0]->function, &outlined);
    return string_copy(text_string(&outlined), outlined.length - 1);
}

static void a_recurrent_step_is_one_group(void) {
    assert_string_equal(
        groups_of("let %g = split(nn.dense(take(%rows, %t, axis=0), %x), indices_or_sections=2);"
                  "let %next = %t + 1; let %h = sigmoid(%g.0); let %all = Cons(%h, Nil);"
                  "(%next, %all, concatenate((%h, tanh(%g.1))))"),
        "take add [ nn.dense split sigmoid tanh concatenate ]");
}

static void views_scalars_and_appends_stay_with_the_vm(void) {
    assert_string_equal(groups_of("(%t * 2, reshape(%x, newshape=[8]))"), "multiply reshape");
    assert_string_equal(groups_of("let %rest = %rows[1:]; (%rest, exp(%rest))"), "index [ exp ]");
    assert_string_equal(groups_of("exp(%rows[%t][1:])"), "index [ index exp ]");
    assert_string_equal(groups_of("exp(concatenate((%rows, -%x)))"),
                        "[ negative ] concatenate [ exp ]");
}

static void joins_and_only_rows_go_inside(void) {
    assert_string_equal(groups_of("concatenate((%x, %x), axis=1)"), "[ concatenate ]");
    assert_string_equal(groups_of("exp(expand_dims(%x, axis=0)[0])"), "[ expand_dims index exp ]");
}

static void what_has_no_lowering_stays_out(void) {
    assert_string_equal(groups_of("let %a = exp(%x); %a + cumsum(%x, axis=0)"),
                        "cumsum [ exp add ]");
    assert_string_equal(groups_of("-cast(exp(%x), dtype=\"float16\")"), "[ exp cast negative ]");
}

static void a_long_chain_is_cut(void) {
    Text body = {0};
    for (int i = 0; i < 100; i++)
        text_add(&body, "let %x = -%x;");
    text_add(&body, "%x");
    const char *cut = strstr(groups_of(text_string(&body)), "] [");
    assert_true(cut && !strstr(cut + 1, "] ["));
}

static const char SCALED[] =
    "def @main(%x: Tensor[(?, ?), float32], %y: Tensor[(?), float32]) { nn.softmax(%x * %y) }";

static size_t check_scaled(const Native *native, int64_t rows, int64_t columns, int64_t length) {
    uint64_t state = 1;
    Value arguments[] = {random_tensor(&state, DTYPE_FLOAT32, SHAPE(rows, columns)),
                         random_tensor(&state, DTYPE_FLOAT32, SHAPE(length))};
    return native_check(native, arguments, 1e-6);
}

static void many_shapes_take_few_kernels(void) {
    Native native = native_program(SCALED, JIT_ALWAYS, target_parse(NULL));
    for (int64_t iteration = 0; iteration < 2400; iteration++)
        assert_int_equal(
            check_scaled(&native, 2 + iteration / 60, 2 + iteration % 60, 2 + iteration % 60), 1);
    assert_in_range(jit_compilations(native.jit), 2, 4);
    assert_int_equal(check_scaled(&native, 3, 5, 1), 1);
}

static void empty_and_mismatched_shapes_are_left_to_the_vm(void) {
    Native native = native_program(SCALED, JIT_ALWAYS, target_parse(NULL));
    assert_int_equal(check_scaled(&native, 0, 5, 5), 0);
    assert_int_equal(check_scaled(&native, 3, 5, 4), 0);
    assert_int_equal(jit_compilations(native.jit), 0);
}

// Who ran the program's one group last.
static const char *runner_of(const Native *native) {
    return fused_site_runner(vm_fused_site(native->instance, 0));
}

static void call_until_compiled(const Native *native, int64_t rows, int64_t columns) {
    double deadline = clock_seconds() + 100;
    do
        assert_int_equal(check_scaled(native, rows, columns, columns), 1);
    while (string_equal(runner_of(native), RUNNER_STOCK) && clock_seconds() < deadline);
    assert_string_equal(runner_of(native), RUNNER_LLVM);
}

static void work_makes_a_site_hot(void) {
    Native native = native_program(SCALED, JIT_AUTO, target_parse(NULL));
    for (int iteration = 0; iteration < 10; iteration++)
        assert_int_equal(check_scaled(&native, 3, 5, 5), 1);
    assert_string_equal(runner_of(&native), RUNNER_STOCK);
    assert_int_equal(native.jit->codegen->order_count, 0);
    call_until_compiled(&native, 1000, 500);
    call_until_compiled(&native, 3, 5);
    // That kernel takes its sizes as arguments, so large ones that keep coming get their own.
    size_t kernels = jit_compilations(native.jit);
    for (double deadline = clock_seconds() + 100;
         jit_compilations(native.jit) == kernels && clock_seconds() < deadline;)
        assert_int_equal(check_scaled(&native, 300, 200, 200), 1);
    assert_string_equal(runner_of(&native), RUNNER_LLVM);
    assert_int_equal(jit_compilations(native.jit), kernels + 1);
    jit_close(native.jit);
}

static void a_frozen_site_plans_new_shapes_and_keeps_nothing(void) {
    Native native = native_program(SCALED, JIT_ALWAYS, target_parse(NULL));
    check_scaled(&native, 3, 5, 5);
    jit_freeze(native.jit);
    for (int64_t rows = 1; rows < 40; rows++)
        assert_int_equal(check_scaled(&native, rows, 9, 9), 1);
    assert_int_equal(jit_compilations(native.jit), 1);
    assert_int_equal(native.jit->stock_bytes, 0);
}

static int calls_until_compiled(int sites) {
    Text text = {0};
    text_add(&text, "def @main(%x: Tensor[(?), float32]) {");
    for (int i = 0; i < sites; i++)
        text_add(&text, "let %x = sort(-%x);");
    text_add(&text, "%x }");
    Native native = native_program(text_string(&text), JIT_AUTO, target_parse(NULL));
    Value x = random_tensor(&(uint64_t){0}, DTYPE_FLOAT32, SHAPE(1000));
    int calls = 0;
    for (; calls < 100000 && !native.jit->codegen->order_count; calls++)
        native_run(&native, &x);
    jit_close(native.jit);
    return calls;
}

static void small_sites_turn_hot_together(void) {
    assert_in_range(calls_until_compiled(10), 10, calls_until_compiled(1) / 5);
}

static void only_an_active_lane_faults(void) {
    Native native = native_program("def @main(%x: Tensor[(?), int32], %i: int32) {\n"
                                   "  let %y = 100 / %x;\n"
                                   "  %y[%i] + %y }",
                                   JIT_ALWAYS, target_parse(NULL));
    Value fine = VECTOR_OF(DTYPE_INT32, 1, 2, 3), zero = VECTOR_OF(DTYPE_INT32, 1, 2, 0);
    for (int index = -4; index < 4; index++)
        assert_int_equal(native_check(&native, (Value[]){fine, value_int32(index)}, 0), 1);
    assert_int_equal(native_check(&native, (Value[]){zero, value_int32(5)}, 0), 1);
}

static void parse_target(void *text) { target_parse(text); }

static void unknown_targets_are_refused(void) {
    expect_failure(parse_target, "cuda", "the target 'cuda' is unknown");
    expect_failure(parse_target, "llvm -fast", "the target option '-fast' is unknown");
    expect_failure(parse_target, "llvm -mcpu=z80", "the CPU 'z80' is unknown");
    expect_failure(parse_target, "llvm -mcpu=", "the CPU '' is unknown");
    expect_failure(parse_target, "llvm -mtriple=riscv64-linux-gnu", "the triple 'riscv64");
    expect_failure(parse_target, "llvm -mtriple=aarch64-apple-darwin", "the triple 'aarch64");
    assert_int_equal(target_parse(" llvm  -mcpu=generic ").vector_bytes, 16);
}

static void kernels_are_listed(void) {
    Native native = native_program(SCALED, JIT_ALWAYS, test_target(0));
    native.jit->keeps_kernels = true;
    check_scaled(&native, 3, 8, 8);
    Text ir = {0}, assembly = {0};
    jit_list_kernel(&ir, native.jit, 0, false);
    jit_list_kernel(&assembly, native.jit, 0, true);
    assert_non_null(strstr(text_string(&ir), "fmul <4 x float>"));
    assert_non_null(strstr(text_string(&assembly), "kernel_0:"));
}

static void plan_in_no_memory(void *context) {
    const Native *native = context;
    Lowering *lowering = lowering_new(fused_site_function(vm_fused_site(native->instance, 0)));
    Value x = VECTOR_OF(DTYPE_FLOAT32, 1, 2);
    collect_garbage(); // which takes back the thread's free blocks
    memory_limit(1);
    jit_plan(native->jit, lowering, &x, 1, false);
}

// A site would remember that it has no plan for these shapes.
static void running_out_of_memory_is_no_lack_of_a_plan(void) {
    Native native = native_program("def @main(%x: Tensor[(?), float32]) { exp(%x) * %x }",
                                   JIT_ALWAYS, target_parse(NULL));
    const Error *error = protect(plan_in_no_memory, &native);
    memory_limit(0);
    assert_true(error && is_out_of_memory(error));
}

static void compile_nothing(void *jit) { jit_compile(jit, (Kernel){0}); }

static void a_missing_code_generator_is_an_error(void) {
    const char *path = getenv("BATON_CODEGEN");
    setenv("BATON_CODEGEN", "no-such-folder/" BACKEND_FILE, true);
    expect_failure(compile_nothing, jit_new(JIT_ALWAYS, NULL, 1), "cannot load the code generator");
    setenv("BATON_CODEGEN", path ? path : "", true);
}

RUN_TESTS(TEST(a_recurrent_step_is_one_group), TEST(views_scalars_and_appends_stay_with_the_vm),
          TEST(joins_and_only_rows_go_inside), TEST(what_has_no_lowering_stays_out),
          TEST(a_long_chain_is_cut), TEST(many_shapes_take_few_kernels),
          TEST(empty_and_mismatched_shapes_are_left_to_the_vm), TEST(work_makes_a_site_hot),
          TEST(a_frozen_site_plans_new_shapes_and_keeps_nothing),
          TEST(small_sites_turn_hot_together), TEST(only_an_active_lane_faults),
          TEST(unknown_targets_are_refused), TEST(kernels_are_listed),
          TEST(running_out_of_memory_is_no_lack_of_a_plan),
          TEST(a_missing_code_generator_is_an_error))
