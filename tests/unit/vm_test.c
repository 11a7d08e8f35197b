// The bytecode compiler and its machine, on trees that no pass has changed.
#include "tests/support/native.h"
#include "tests/support/random.h"
#include "tests/support/testing.h"

#include "driver/program.h"
#include "interp/interp.h"
#include "ops/operator.h"
#include "tests/support/values.h"
#include "vm/assembler.h"
#include "vm/stack.h"

static const Module *checked(const char *text) {
    return program_load(source_new("test.relay", text, strlen(text)))->checked;
}

static Instance *compiled(const Module *module) {
    return vm_instantiate(vm_compile(module), reference_jit());
}

static const char *listing(const Module *module) {
    Text text = {0};
    vm_disassemble(&text, vm_compile(module));
    return text_string(&text);
}

static size_t count_opcode(const Instance *instance, Opcode opcode) {
    const Executable *executable = instance->executable;
    size_t count = 0;
    EACH(i, executable->marks)
        count += executable->code.items[executable->marks.items[i].offset] == opcode;
    return count;
}

typedef struct Run {
    const Module *module;
    Instance *instance; // NULL for the interpreter
    const Value *arguments;
    Stop stop;
    Value result;
} Run;

static void run(void *context) {
    Run *self = context;
    self->result = self->instance ? vm_run(self->instance, self->arguments, &self->stop)
                                  : interpret(self->module->definitions.items[0], self->arguments,
                                              &self->stop);
}

// The result, or the fault with its place.
static const char *outcome(Run *attempt) {
    const Error *error = protect(run, attempt);
    return error ? string_format("%u: %s", error->location.offset, error->message)
                 : value_text(attempt->result);
}

static const char *agreed_outcome(const Module *module, Instance *instance,
                                  const Value *arguments) {
    const char *expected = outcome(&(Run){.module = module, .arguments = arguments});
    assert_string_equal(outcome(&(Run){.instance = instance, .arguments = arguments}), expected);
    return expected;
}

static void lists_a_small_program(void) {
    const Module *module = checked("def @length(%xs: List[int32], %n: int32) -> int32 {"
                                   "  match (%xs) { Nil => %n, Cons(_, %r) => @length(%r, %n + 1) }"
                                   "}");
    assert_string_equal(listing(module), "@length#0: 2 arguments, 3 registers\n"
                                         "     0  jump_if_empty r0, ->16\n"
                                         "     3  tail r0, r0\n"
                                         "     6  add_int32 r2, r1, 1\n"
                                         "    10  tail_call @length#0, site1, [r0, r2]\n"
                                         "    16  return r1\n");
}

static void lists_a_closure(void) {
    const Module *module = checked("def @main(%x: Tensor[(2), float32]) {"
                                   "  let %f = fn (%y: float32) { %x * %y };"
                                   "  Some(%f(2f))"
                                   "}");
    assert_string_equal(listing(module), "@main#0: 1 argument, 1 register\n"
                                         "     0  closure r0, %f#1, [r0]\n"
                                         "     5  call_closure r0, r0, site1, drop(r0), [2]\n"
                                         "    12  data r0, Some, [r0]\n"
                                         "    17  return r0\n"
                                         "\n"
                                         "%f#1: 1 argument, 2 registers\n"
                                         "    19  captured [r1], r1\n"
                                         "    23  apply r0, multiply, [r1, r0]\n"
                                         "    29  return r0\n");
}

static void branches_on_a_comparison_that_only_has_a_name(void) {
    Instance *once = compiled(checked("def @f(%n: int32) { let %c = %n > 0; "
                                      "if (%c) { 1 } else { 2 } }"));
    assert_int_equal(count_opcode(once, OP_JUMP_UNLESS_LESS_INTEGER), 1);
    assert_int_equal(count_opcode(once, OP_LESS_INTEGER), 0);
    Instance *twice = compiled(checked("def @f(%n: int32) { let %c = %n > 0; "
                                       "if (%c) { %c } else { False } }"));
    assert_int_equal(count_opcode(twice, OP_LESS_INTEGER), 1);
}

// Scalars.

static void compare_on_scalars(const char *body, DType dtype) {
    static const double samples[] = {0, 1, -1, 2, -7, 2.5, 127, 2147483647, -1e30, 1e30, 0.0 / 0.0};
    const Module *module = checked(string_format("def @f(%%a: %s, %%b: %s) { %s }",
                                                 dtype_name(dtype), dtype_name(dtype), body));
    Instance *instance = compiled(module);
    assert_int_equal(count_opcode(instance, OP_APPLY), 0);
    for (size_t a = 0; a < COUNT_OF(samples); a++)
        for (size_t b = 0; b < COUNT_OF(samples); b++)
            agreed_outcome(
                module, instance,
                (Value[]){scalar_value(dtype, samples[a]), scalar_value(dtype, samples[b])});
}

static void scalar_instructions_agree_with_the_operators(void) {
    for (size_t i = 0; i < operator_count(); i++) {
        const Operator *row = operator_at(i);
        const ScalarTraits *traits = scalar_traits(row->scalar);
        unsigned classes = string_after(row->name, "logical_") ? ON_BOOL : traits->classes;
        const char *call = string_format("%s(%%a%s)", row->name, traits->arity == 2 ? ", %b" : "");
        for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
            if (!(classes >> dtype_class(dtype) & 1))
                continue;
            compare_on_scalars(call, dtype);
            if (traits->gives_bool)
                compare_on_scalars(string_format("if (%s) { 1 } else { 0 }", call), dtype);
        }
    }
}

static void scalar_casts_agree_with_the_operator(void) {
    for (int from = 0; from < DTYPE_COUNT; from++)
        for (int to = 0; to < DTYPE_COUNT; to++)
            compare_on_scalars(string_format("cast(%%a, dtype=\"%s\")", dtype_name(to)), from);
}

// Matches.

static void loads_only_the_fields_that_an_arm_uses(void) {
    Instance *instance = compiled(checked(
        "def @f(%xs: List[(int32, int32)]) { match (%xs) { Cons((%a, %b), %r) => %b, _ => 0 } }"));
    assert_int_equal(count_opcode(instance, OP_TAIL), 0);
    assert_int_equal(count_opcode(instance, OP_TUPLE_FIELD), 1);
}

static void tests_each_part_once_and_shares_the_arms(void) {
    Instance *instance = compiled(checked("type T { A, B, C }"
                                          "def @f(%p: (T, T), %x: float32) { match (%p) {"
                                          "  (A, A) => 1f, (B, B) => 2f, (A, B) => 3f,"
                                          "  (B, A) => 4f, _ => exp(%x) } }"));
    assert_int_equal(count_opcode(instance, OP_SWITCH), 3);
    assert_int_equal(count_opcode(instance, OP_SCALAR), 1);
    assert_int_equal(count_opcode(instance, OP_NO_MATCH), 0);
}

// Arm i wants flags 2i and 2i + 1 to be on. A full tree has the later arms once for each way in
// which an arm can fail, so it doubles with each arm.
static const Module *match_on_pairs(int arms) {
    Text text = {0};
    text_add(&text, "def @f(%bits: int64) { match? ((");
    for (int i = 0; i < 2 * arms; i++)
        text_format(&text, "%s@flag(%%bits, %lldi64)", i ? ", " : "", 1LL << i);
    text_add(&text, ")) {");
    for (int arm = 0; arm < arms; arm++) {
        for (int i = 0; i < 2 * arms; i++)
            text_format(&text, "%s%s", i ? ", " : "(", i / 2 == arm ? "On" : "_");
        text_format(&text, ") => %d,", arm);
    }
    text_add(&text, "} } type Flag { Off, On } def @flag(%bits: int64, %bit: int64) {"
                    "if (mod(%bits / %bit, 2i64) == 0i64) { Off } else { On } }");
    return checked(text_string(&text));
}

static void a_large_tree_gives_way_to_trying_arms_in_turn(void) {
    enum { ARMS = 12 };
    const Module *module = match_on_pairs(ARMS);
    Instance *instance = compiled(module);
    assert_in_range(count_opcode(instance, OP_SWITCH), 2 * ARMS, 20 * ARMS);
    for (int arm = 0; arm <= ARMS; arm++) {
        Value bits = value_scalar(DTYPE_INT64, (Element){0x555555 | 3LL << 2 * arm});
        const char *result = agreed_outcome(module, instance, &bits);
        if (arm < ARMS)
            assert_string_equal(result, string_format("%d", arm));
    }
}

typedef struct Generator {
    uint64_t state;
    Text text;
    int variable_count;
} Generator;

static unsigned pick(Generator *generator, unsigned count) {
    return random_below(&generator->state, count);
}

// A pattern or a value of the type T below.
static void add_term(Generator *generator, int depth, bool is_pattern) {
    // `*` is a T, and `#` a List of them.
    static const char *const templates[] = {"A",      "B",           "Many(Nil)",
                                            "One(*)", "Two((*, *))", "Many(Cons(*, #))"};
    if (is_pattern && pick(generator, 2)) {
        text_format(&generator->text, "%%v%d", generator->variable_count++);
        return;
    }
    for (const char *template = templates[pick(generator, depth ? 6 : 3)]; *template; template ++) {
        if (*template == '*')
            add_term(generator, depth - 1, is_pattern);
        else if (*template == '#')
            text_add(&generator->text, is_pattern && pick(generator, 2) ? "_" : "Nil");
        else
            text_add_bytes(&generator->text, template, 1);
    }
}

static void add_row(Generator *generator, int width, bool is_pattern) {
    for (int i = 0; i < width; i++) {
        text_add(&generator->text, i ? ", " : "(");
        add_term(generator, 2, is_pattern);
    }
    text_add(&generator->text, ")");
}

// Each arm gives its number and most of its variables.
static void add_arm(Generator *generator, int width, unsigned number) {
    generator->variable_count = 0;
    add_row(generator, width, true);
    text_format(&generator->text, " => (%u, ", number);
    int used = 0;
    for (int i = 0; i < generator->variable_count; i++) {
        if (pick(generator, 4)) {
            text_format(&generator->text, "Cons(%%v%d, ", i);
            used++;
        }
    }
    text_add(&generator->text, "Nil");
    text_repeat(&generator->text, ')', used + 1);
    text_add(&generator->text, ",");
}

static void random_matches_agree_with_the_interpreter(void) {
    for (int seed = 0; seed < 100; seed++) {
        Generator generator = {.state = seed};
        int width = 2 + (int)pick(&generator, 4);
        text_add(&generator.text, "def @main() { let %f = fn (%row) -> (int32, List[T]) { "
                                  "match (%row) {");
        for (unsigned arm = 0, count = 1 + pick(&generator, 30); arm < count; arm++)
            add_arm(&generator, width, arm);
        text_add(&generator.text, "_ => (-1, Nil) } }; (");
        for (int i = 0; i < 25; i++) {
            text_add(&generator.text, i ? ", %f(" : "%f(");
            add_row(&generator, width, false);
            text_add(&generator.text, ")");
        }
        text_add(&generator.text, ") } type T { A, B, One(T), Two((T, T)), Many(List[T]) }");
        const Module *module = checked(text_string(&generator.text));
        assert_int_equal(*agreed_outcome(module, compiled(module), NULL), '(');
    }
}

// Loops and fused calls, which have no syntax of their own.

static void make_continues(Expr **place, void *context) {
    Expr *expr = *place;
    expr_each_child(expr, make_continues, context);
    const Expr *callee = expr->kind == EXPR_CALL ? expr->operands.items[0] : NULL;
    if (callee && callee->kind == EXPR_VARIABLE && callee->variable == context)
        *place = expr_with(EXPR_CONTINUE, expr->location, expr->type, expr->operands.count - 1,
                           expr->operands.items + 1);
}

// Turns each `let %loop = fn (...) {...}; %loop(...)` into a loop, and marks each function that is
// called where it stands as fused.
static void lower(Expr **place, void *context) {
    Expr *expr = *place;
    expr_each_child(expr, lower, context);
    if (expr->kind == EXPR_CALL && expr->operands.items[0]->kind == EXPR_FUNCTION)
        expr->operands.items[0]->function.is_fused = true;
    if (expr->kind != EXPR_BLOCK ||
        !string_equal(LAST(expr->block.bindings).variable->name, "loop"))
        return;
    Binding binding = POP(expr->block.bindings);
    const Expr *call = expr->block.result;
    Expr *loop = expr_with(EXPR_LOOP, call->location, call->type, call->operands.count - 1,
                           call->operands.items + 1);
    loop->loop.variables = binding.value->function.parameters;
    loop->loop.body = binding.value->function.body;
    make_continues(&loop->loop.body, binding.variable);
    *place = expr_block(expr->block.bindings, loop);
}

static const Module *lowered(const char *text) {
    const Module *module = checked(text);
    lower(&module->definitions.items[0]->function, NULL);
    return module;
}

static const char *result_for(const Module *module, int32_t argument) {
    return agreed_outcome(module, compiled(module), (Value[]){value_int32(argument)});
}

static void assigns_loop_variables_in_parallel(void) {
    const Module *module =
        lowered("def @f(%n: int32) {"
                "  let %loop = fn (%i: int32, %a: int32, %b: int32, %c: int32, %d: int32) {"
                "    let %old = %a;"
                "    if (%i == 0) { (%a, %b, %c, %d) } else { %loop(%i - 1, %b, %c, %old, %i) }"
                "  };"
                "  %loop(%n, 1, 2, 3, 0)"
                "}");
    assert_int_equal(count_opcode(compiled(module), OP_LOOP), 2);
    assert_string_equal(result_for(module, 1), "(2, 3, 1, 1)");
    assert_string_equal(result_for(module, 5), "(3, 1, 2, 1)");
}

static void keeps_what_nested_loops_read(void) {
    const Module *module = lowered(
        "def @f(%n: int32) {"
        "  let %step = %n * 2;"
        "  let %loop = fn (%i: int32, %total: int32) -> int32 {"
        "    let %row = (let %loop = fn (%j: int32, %sum: int32) -> int32 {"
        "      if (%j < %n) { let %t = %step + %i; %loop(%j + 1, %sum + %t * %t) } else { %sum }"
        "    }; %loop(0, 0));"
        "    if (%i < 2) { %loop(%i + 1, %total * 2 + %row * 3) } else { %total + %row }"
        "  };"
        "  %loop(0, 0)"
        "}");
    assert_string_equal(result_for(module, 3), "1281");
    const Executable *executable = vm_compile(module);
    const LoopSite *inner = &executable->loop_sites.items[1];
    assert_int_equal(inner->variables.count, 2);
    assert_int_equal(inner->free.count, 3);
    assert_string_equal(inner->free.items[0]->name, "n");
    assert_int_equal(inner->free_values.items[0], operand_register(0));
}

#define FUSED_CALL "let %t = fn (%a: int32) { let %b = %a * 2; (%b, 10 / %b) }(%n);"

static void a_fused_call_leaves_its_fields_in_registers(void) {
    const Module *module = lowered("def @f(%n: int32) {" FUSED_CALL "%t.0 * 10 + %t.1 }");
    assert_int_equal(count_opcode(compiled(module), OP_FUSED), 1);
    assert_int_equal(count_opcode(compiled(module), OP_TUPLE), 0);
    assert_string_equal(result_for(module, 1), "25");
    assert_non_null(strstr(result_for(module, 0), "division by zero"));
}

static void a_fused_call_builds_its_tuple_where_that_is_needed(void) {
    const Module *module = lowered("def @f(%n: int32) {" FUSED_CALL "let %get = fn () { %t.1 };"
                                   "  let %sum = if (%n > 1) { 0 } else {"
                                   "    let %loop = fn (%i: int32) -> int32 {"
                                   "      if (%i > 5) { %i } else { %loop(%i + %t.0) } };"
                                   "    %loop(1) };"
                                   "  (%t, %get(), %sum) }");
    assert_string_equal(result_for(module, 1), "((2, 5), 5, 7)");
    assert_string_equal(result_for(module, 2), "((4, 2), 2, 0)");
}

// Registers and the stack.

static void a_chain_reuses_its_registers(void) {
    Text text = {0};
    text_add(&text, "def @f(%x: int32) { let %y = %x;");
    for (int i = 0; i < 30000; i++)
        text_add(&text, "let %y = %y + %x;");
    text_add(&text, "%y }");
    const Module *module = checked(text_string(&text));
    assert_int_equal(vm_compile(module)->routines.items[0].register_count, 2);
    assert_string_equal(result_for(module, 2), "60002");
}

// Recurses %n deep with `width` values waiting in each frame, and with a tail call on the way from
// a narrow frame to a wide one.
static const Module *wide_recursion(int width) {
    Text text = {0};
    text_add(&text, "def @narrow(%n: int32) -> int32 { if (%n == 0) { 0 } else { @wide(%n) } }"
                    "def @wide(%n: int32) -> int32 {");
    for (int i = 0; i < width; i++)
        text_format(&text, "let %%v%d = %%n + %d;", i, i);
    text_add(&text, "let %sum = @narrow(%n - 1);");
    for (int i = 0; i < width; i++)
        text_format(&text, "let %%sum = %%sum + %%v%d - %%n;", i);
    text_add(&text, "%sum }");
    return checked(text_string(&text));
}

static void frames_move_between_segments(void) {
    assert_string_equal(result_for(wide_recursion(5), 5000), "50000");
    assert_string_equal(result_for(wide_recursion(3000), 20), "89970000");
}

static void wide_frames_reach_the_stack_limit(void) {
    Run attempt = {.instance = compiled(wide_recursion(200)),
                   .arguments = (Value[]){value_int32(-1)}};
    const Error *error = expect_failure(run, &attempt, "more stack than the limit of 512 MiB");
    assert_true(location_is_users(error->location));
}

static void recursion_ends_at_the_depth_limit(void) {
    Run attempt = {.instance = compiled(wide_recursion(1)),
                   .arguments = (Value[]){value_int32(CALL_DEPTH_LIMIT + 1)}};
    expect_failure(run, &attempt, "deeper than the limit");
    attempt.arguments = (Value[]){value_int32(CALL_DEPTH_LIMIT - 1)};
    assert_string_equal(outcome(&attempt), "0");
}

static void a_run_leaves_no_value_on_the_stack(void) {
    Instance *instance = compiled(
        checked("def @f(%x: Tensor[(2), int32]) { @g(3, %x, %x + %x) - %x }"
                "def @g(%n: int32, %x: Tensor[(2), int32], %y: Tensor[(2), int32])"
                "    -> Tensor[(2), int32] { if (%n == 0) { @h(%x) } else { @g(%n - 1, %x, %x) } }"
                "def @h(%x: Tensor[(2), int32]) { %x * %x }"));
    Value argument = VECTOR_OF(DTYPE_INT32, 2, 3);
    Run attempt = {.instance = instance, .arguments = &argument};
    assert_string_equal(outcome(&attempt), "[2, 6]");
    const Segment *stack = instance->spare_stack;
    for (const Value *slot = stack->slots; (const char *)slot < stack->end; slot++)
        assert_ptr_not_equal(slot->tensor, argument.tensor);
    assert_string_equal(outcome(&attempt), "[2, 6]");
    assert_ptr_equal(instance->spare_stack, stack);
}

static void stops_at_calls_and_back_edges(void) {
    const Module *modules[] = {
        checked("def @f() -> int32 { @f() }"),
        checked("def @f() -> int32 { @f() + 1 }"),
        lowered("def @f() { let %loop = fn () -> int32 { %loop() }; %loop() }"),
    };
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        Run attempt = {.instance = compiled(modules[i]), .stop = {"interrupted"}};
        assert_true(location_is_users(expect_failure(run, &attempt, "interrupted")->location));
    }
}

static void emit_one_word(void *assembler) { emit_word(assembler, OP_JUMP); }

static void code_ends_at_its_limit(void) {
    Executable full = {.code.count = (size_t)1 << 27};
    Assembler assembler = assembler_start(&full, (Routine){0});
    expect_failure(emit_one_word, &assembler, "limit of 134217728 words");
}

RUN_TESTS(TEST(lists_a_small_program), TEST(lists_a_closure),
          TEST(branches_on_a_comparison_that_only_has_a_name),
          TEST(scalar_instructions_agree_with_the_operators),
          TEST(scalar_casts_agree_with_the_operator), TEST(loads_only_the_fields_that_an_arm_uses),
          TEST(tests_each_part_once_and_shares_the_arms),
          TEST(a_large_tree_gives_way_to_trying_arms_in_turn),
          TEST(random_matches_agree_with_the_interpreter), TEST(assigns_loop_variables_in_parallel),
          TEST(keeps_what_nested_loops_read), TEST(a_fused_call_leaves_its_fields_in_registers),
          TEST(a_fused_call_builds_its_tuple_where_that_is_needed),
          TEST(a_chain_reuses_its_registers), TEST(frames_move_between_segments),
          TEST(wide_frames_reach_the_stack_limit), TEST(recursion_ends_at_the_depth_limit),
          TEST(a_run_leaves_no_value_on_the_stack), TEST(stops_at_calls_and_back_edges),
          TEST(code_ends_at_its_limit))
