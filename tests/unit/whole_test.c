// Loops and recursions that are compiled whole, against the interpreter. They must really run
// natively, or give their reason.
#include "base/safepoint.h"
#include "kernel/backend.h"
#include "kernel/node.h"
#include "native/loops/whole.h"
#include "passes/passes.h"
#include "tests/support/native.h"
#include "tests/support/random.h"
#include "tests/support/random_call.h"
#include "tests/support/random_writer.h"
#include "tests/support/testing.h"
#include "tests/support/whole_loops.h"

#include <stdlib.h>

static LoopTally run(int32_t iterations, const char *parameters, const char *first,
                     const char *body, const char *result) {
    return run_loop(iterations, (LoopText){parameters, first, body, result, .before = NULL});
}

static void state_stays_in_native_code(void) {
    require_native("%sum", "0i64", "%go(%i + 1, %sum * 3i64 + cast(%i, dtype=\"int64\"))", "%sum");
    require_native("%h", "[0f, 0f, 0f]", "%go(%i + 1, tanh(%h + %rows[%i]))", "%h");
    require_native("%best", "Some(0f)",
                   "match? (%best) { Some(%b) => %go(%i + 1, Some(maximum(%b, %rows[%i][0]))) }",
                   "%best");
    require_native("%h: Tensor[(?), float32]", "%rows[0] * 2f",
                   "let %g: Tensor[(3), float32] = %h; %go(%i + 1, concatenate((%g[1:], %g[:1])))",
                   "%h");
}

static void variables_are_assigned_all_at_once(void) {
    require_native("%a, %b, %c", "[1, 2], [3, 4], [5, 6]", "%go(%i + 1, %b, %c, %a + %b)",
                   "(%a, %b, %c)");
    require_native("%m, %r", "[[1, 2], [3, 4]], [0, 0]", "%go(%i + 1, %m + %r, %m[1])", "(%m, %r)");
}

static void branches_and_inner_loops_are_compiled(void) {
    require_native("%h", "[1f, 2f, 3f]",
                   "%go(%i + 1, %rows[%i] + if (sum(%h) > 0f) { %h - 1f } else { %h * 0.5f })",
                   "%h");
    require_native("%h", "[1, 2]",
                   "let %inner = fn (%k, %x, %y) { if (%k == 0) { %x } else { %inner(%k - 1, %y, "
                   "%x + %y) } };\n"
                   "%go(%i + 1, %inner(mod(%i, 4), %h, [1, 0]))",
                   "%h");
}

static void rows_are_clipped_wrapped_and_counted_from_the_end(void) {
    require_native("%h", "[0f, 0f, 0f]",
                   "%go(%i + 1, %h + take(%rows, %i * 3 - 99, axis=0) + take(%rows, %i * 7 - 400, "
                   "axis=0, mode=\"wrap\") * %rows[-1 - %i])",
                   "%h");
}

static void lists_and_growing_tensors_are_tables(void) {
    require_native("%ys", "Nil", "%go(%i + 1, Cons((%i, Some(%rows[%i] * 2f), ()), %ys))", "%ys");
    require_native("%ys", "Nil", "%go(%i + 1, @concat(%ys, Cons(%i, Cons(-%i, Nil))))", "%ys");
    require_native("%ys", "Nil",
                   "%go(%i + 1, if (mod(%i, 3) == 0) { Cons(%rows[%i], %ys) } else { %ys })",
                   "%ys");
    require_native("%ys", "@unstack(%rows)",
                   "%go(%i + 1, @update(%ys, mod(%i * 7, 40), %rows[%i]))", "%ys");
    require_native("%ys", "list.repeat(0, 9000)", "%go(%i + 1, @update(%ys, %i * 50, %i))", "%ys");
    require_native("%ys: Tensor[(?, 3), float32]", "%rows[:1]",
                   "%go(%i + 1, concatenate((%ys, stack((%rows[%i], -%rows[%i])))))", "%ys");
    require_native("%xs, %h", "@map(Some, @unstack(%rows)), [0f, 0f, 0f]",
                   "match? (%xs) { Cons(Some(%x), %rest) => %go(%i + 1, %rest, %h * 0.5f + %x) }",
                   "(%xs, %h)");
}

static void an_iteration_may_add_several_large_rows(void) {
    require_native("%ys", "Nil",
                   "let %y = full(%i, shape=[9000]); %go(%i + 1, Cons(%y, Cons(-%y, %ys)))",
                   "sum(@stack(%ys), axis=1)");
}

static void items_of_another_layout_go_to_the_vm(void) {
    LoopTally tally = run(ITERATIONS, "%xs: List[Tensor[(?), int32]], %sum",
                          "@update(@update(list.repeat([1, 2], %n), 70, [3]), 71, [4]), 0",
                          "%go(%i + 1, @tl(%xs), %sum + sum(@hd(%xs)))", "%sum");
    assert_in_range(tally.native_iterations, ITERATIONS - 4, ITERATIONS - 2);
}

static void tables_are_written_in_place(void) {
    static const char *const writes[] = {
        "%t with [%i, 1] = %t[%i - 1, 1] + 1f",
        "%t with [%i] += %t[%i - 1] * 0.5f",
        "%t with [:, mod(%i, 3)] += 1f",
        "(let %at = %i / 2; %t with [%at:%at + 4] = %rows[%at + 1:%at + 5])",
        "%t with [[%i, 0, %i], 2] += %rows[%i]",
        "scatter_nd(%t, [[%i]], stack((%rows[0],)), mode=\"max\")",
        "if (mod(%i, 3) == 0) { %t with [%i] = 0f } else { %t }",
        "@foldl(fn (%u, %k) { %u with [%i, %k] = %u[%i, %k - 1] * 2f }, %t, Cons(0, Cons(2, Nil)))",
    };
    for (size_t i = 0; i < COUNT_OF(writes); i++)
        require_native("%t", "%rows", string_format("%%go(%%i + 1, %s)", writes[i]), "(%t, %rows)");
}

// The VM takes the last iteration again, and must find the table as it was before that began.
static void an_abandoned_iteration_is_undone(void) {
    require_native("%t", "%rows",
                   "let %u = %t with [%i] += 1f with [%i, 0] += 2f with [:, 1] += 1f;\n"
                   "if (%i == %n - 1) { %u } else { %go(%i + 1, %u) }",
                   "%t");
    require_native("%s", "Cons(1, Cons(2, Nil))",
                   "let %u = Cons(@hd(%s) * 3 + %i, @tl(%s));\n"
                   "if (%i == %n - 1) { %u } else { %go(%i + 1, %u) }",
                   "%s");
}

static void windows_and_inner_scans_are_compiled(void) {
    require_native("%h", "[0f, 0f, 0f]",
                   "let %at = %i / 2; %go(%i + 1, %h + sum(%rows[%at:%at + 16], axis=0))", "%h");
    for (int length = 3; length <= 30; length *= 10)
        require_native(
            "%h", string_format("zeros(shape=[%d], dtype=\"float32\")", length),
            "%go(%i + 1, @scan(fn (%a, %x) { (minimum(%a, %x) + 1f, %a) }, %rows[%i, 0], %h).1)",
            "%h");
}

static void the_runtime_applies_operators_without_a_lowering(void) {
    require_native("%h", "[0f, 0f, 0f]",
                   "%go(%i + 1, sort(%rows[%i] - %h) * 0.5f + topk(%h, k=1).0)", "%h");
}

static void a_list_may_be_a_stack(void) {
    require_native("%s, %sum", "Nil, 0f",
                   "match (%s) { Cons(%top, %rest) => if (%top < %rows[%i, 0]) { %go(%i + 1, "
                   "%rest, %sum + %top) }\n"
                   "  else { %go(%i + 1, Cons(%rows[%i, 1], %s), %sum) }, Nil => %go(%i + 1, "
                   "Cons(1f, Cons(0f, %s)), %sum) }",
                   "(%s, %sum)");
    require_native(
        "%s, %lengths", "@unstack(%rows), Nil",
        "let %pop = fn (%t) { match (%t) { Cons(%top, %rest) => if (%top[0] < %rows[%i, 1]) { "
        "%pop(%rest) } else { %t }, Nil => %t } };\n"
        "let %t = Cons(%rows[%i], if (%i > 140) { %s } else if (mod(%i, 5) == 0) { @tl(@tl(%s)) } "
        "else { %s });\n"
        "%go(%i + 1, if (%i > 30) { %t } else { Cons(%rows[0], %pop(%t)) }, Cons(%i, %lengths))",
        "(%s, %lengths)");
    require_native("%s", "Cons([1, 2], Cons([3, 4], Nil))",
                   "match? (%s) { Cons(%a, Cons(%b, %rest)) => %go(%i + 1, Cons(%b + @length(%s), "
                   "Cons(%a, Cons(%b, %rest)))) }",
                   "%s");
}

static void a_stack_may_start_afresh(void) {
    require_native("%s, %sum", "Cons(7, Nil), 0",
                   "let %t = match (%s) { Nil => Nil, Cons(%top, %rest) => if (mod(%top, 3) == 0) "
                   "{ %rest } else { %s } };\n"
                   "%go(%i + 1, if (mod(%i, 11) == 10) { Cons(%sum, Nil) } else { Cons(%i, %t) }, "
                   "%sum + @length(%s))",
                   "(%s, %sum)");
}

static void constructors_may_vary(void) {
    require_native("%best", "None",
                   "%go(%i + 1, match (%best) { None => Some(%rows[%i]), Some(%b) => if (sum(%b) > "
                   "1f) { None } else { Some(%b + %rows[%i]) } })",
                   "%best");
    require_native(
        "%orders, %h, %done",
        "@map(fn (%r) { if (%r[0] > 0.5f) { Push(%r[1]) } else if (%r[0] > 0f) { Add } else { "
        "Scale(%r) } }, @unstack(%rows)), 1f, Nil",
        "let %order = @hd(%orders);\n"
        "let %g = match (%order) { Push(%x) => %x, Scale(%r) => sum(%r) * %h, Add => %h + 1f };\n"
        "%go(%i + 1, @tl(%orders), %g, Cons(if (%g > 0f) { %order } else { Push(%g) }, %done))",
        "(%h, %done)");
}

static void references_become_variables(void) {
    require_native(
        "%r, %count", "ref(%rows), ref(0)",
        "ref_write(%r, ref_read(%r) with [%i] += 1f);\n"
        "if (%rows[%i, 0] > 0f) { ref_write(%count, ref_read(%count) + 1) } else { () };\n"
        "%go(%i + 1, %r, %count)",
        "(ref_read(%r), ref_read(%count))");
}

static void a_branch_without_a_translation_costs_only_its_own_iterations(void) {
    LoopTally tally =
        run(ITERATIONS, "%t", "%rows",
            "let %u = %t with [%i] += 1f;\n"
            "%go(%i + 1, if (mod(%i, 50) == 7) { print(%i); %u with [0] = 0f } else { %u })",
            "%t");
    assert_int_equal(tally.native_iterations, ITERATIONS - 3);
    assert_non_null(strstr(tally.obstacle, "print"));
}

static void faults_keep_their_line(void) {
    static const char *const bodies[] = {
        "let %j = %i + 1;\n%go(%j, %sum + 1 / (100 - %i), %ys)",
        "let %j = %i + 1;\n%go(%j, %sum + cast(%rows[%i + 50][0], dtype=\"int32\"), %ys)",
        "let %j = %i + 1;\n%go(%j, %sum, @update(%ys, %i, %i))",
        "assert(%i < 100, message=\"too far\");\n%go(%i + 1, %sum, %ys)",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        LoopTally tally =
            run(ITERATIONS, "%sum, %ys", "0, list.repeat(0, 100)", bodies[i], "(%sum, %ys)");
        assert_true(tally.faults);
        assert_int_equal(tally.native_iterations, 100);
    }
}

static void obstacles_are_named(void) {
    static const struct {
        const char *parameters, *first, *body, *reason;
    } cases[] = {
        {"%r", "ref(0)", "ref_write(%r, %i); %go(%i + 1, ref(1))", "reference"},
        {"%r", "Cons(1, Nil)", "%go(@depth(%r) - @depth(%r) + %i + 1, %r)", "calls itself"},
        {"%r", "Nil", "%go(%i + 1, @concat(Cons(%i, %r), Cons(%i, Nil)))", "two different ways"},
        {"%r", "Nil",
         "let %a = Cons(1, %r); let %b = Cons(2, %r); %go(%i + 1, if (%i < 9) { %a } else { %b })",
         "older version"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        LoopTally tally = run(20, cases[i].parameters, cases[i].first, cases[i].body, "%r");
        if (!strstr(tally.obstacle, cases[i].reason))
            fail(NOWHERE, "%s: %s", cases[i].body, tally.obstacle);
    }
}

static bool suits_kernels(const Tensor *header) {
    bool suits = header->rank != RANK_UNKNOWN;
    for (int axis = 0; axis < header->rank; axis++)
        suits &= header->shape[axis] > 0;
    return suits;
}

static bool has_fixed_shapes(const RandomCall *call) {
    bool is_fixed = true;
    EACH(i, call->operands)
        is_fixed &=
            call->operands.items[i].header.data || suits_kernels(&call->operands.items[i].header);
    for (size_t i = 0; i < call->inference.result_count; i++)
        is_fixed &= suits_kernels(&call->inference.results[i]);
    return is_fixed;
}

// Each iteration applies the operator to other operands, so that no pass takes it out of the loop.
static LoopTally loop_around(const RandomCall *call, uint64_t *state) {
    Text parameters = {0}, operands = {0};
    Values arguments = {0};
    EACH(i, call->operands) {
        Operand operand = call->operands.items[i];
        const Tensor *header = &operand.header;
        text_add(&operands, i ? ", " : "");
        if (header->data) {
            text_add(&operands, literal_of(header));
            continue;
        }
        size_t name = operand.repeats_first ? 0 : i;
        text_format(&operands, "(if (%%flip) { %%a%zu } else { %%b%zu })", name, name);
        for (int copy = 0; copy < 2; copy++) {
            text_format(&parameters, "%%%c%zu: Tensor[%s, %s], ", 'a' + copy, i,
                        shape_string(header->rank, header->shape), dtype_name(header->dtype));
            PUSH(arguments, operand.bound
                                ? random_integers(state, header, 0, operand.bound - 1)
                                : random_tensor(state, header->dtype, header->rank, header->shape));
        }
    }
    PUSH(arguments, value_int32(6));
    const char *use = string_format(
        call->row->style == OPERANDS_TUPLE ? "%s((%s,)%s%s)" : "%s(%s%s%s)", call->row->name,
        text_string(&operands), operands.length && *call->attributes ? ", " : "", call->attributes);
    const char *text = string_format("def @main(%s%%n: int32) {\n"
                                     "  let %%go = fn (%%i, %%flip, %%ys) { if (%%i < %%n) { "
                                     "%%go(%%i + 1, !%%flip, Cons(%s, %%ys)) } else { %%ys } };\n"
                                     "  @length(%%go(0, True, Nil))\n}\n",
                                     text_string(&parameters), use);
    return compare_loops(text, arguments.items);
}

// Only a result whose shape depends on the data may keep a loop in the VM.
static void no_operator_breaks_a_loop(void) {
    enum { ATTEMPTS = 8 };
    size_t compiled = 0, broken = 0;
    for (size_t i = 0; i < operator_count(); i++) {
        const Operator *row = operator_at(i);
        if (row->style != OPERANDS_TENSORS && row->style != OPERANDS_TUPLE)
            continue;
        for (uint64_t seed = 0, state = i; seed < ATTEMPTS; seed++) {
            Tensor wanted = {DTYPE_FLOAT32, 2, 12, .shape = (int64_t[]){3, 4}};
            RandomCall call = random_call(&state, row, &wanted, false);
            LoopTally tally =
                has_fixed_shapes(&call) ? loop_around(&call, &state) : (LoopTally){.faults = true};
            if (tally.faults)
                continue;
            if (tally.native_iterations < 5)
                print_error("%s(%s): %s\n", row->name, call.attributes, tally.obstacle);
            ++*(tally.native_iterations < 5 ? &broken : &compiled);
            break;
        }
    }
    assert_int_equal(broken, 0);
    assert_true(compiled > operator_count() * 3 / 4);
}

static void one_kernel_serves_every_length(void) {
    const char *text =
        "def @total(%x: Tensor[(?), int32], %i: int32, %n: int32, %sum: int32) -> int32 {\n"
        "  if (%i < %n) { @total(%x, %i + 1, %n, %sum + %x[%i]) } else { %sum }\n"
        "}\n"
        "def @main(%n: int32) {\n"
        "  @iterate(fn (%k) { 10 + mod(@total(arange(0, %k, 1, dtype=\"int32\"), 0, %k, 0), 89) }, "
        "%n)(10)\n"
        "}\n";
    LoopTally tally = compare_loops(text, (Value[]){value_int32(30)});
    assert_int_equal(tally.kernels, 1);
    assert_in_range(tally.native_iterations, 30 * 9, 30 * 99);
}

static void recursions_on_scalars_are_compiled(void) {
    static const char *const texts[] = {
        "def @fib(%n: int32) -> int32 { if (%n < 2) { %n } else { @fib(%n - 1) + @fib(%n - 2) } }\n"
        "def @main(%n: int32) { @fib(%n) }",
        "def @ackermann(%m: int32, %n: int32) -> int32 {\n"
        "  if (%m == 0) { %n + 1 } else if (%n == 0) { @ackermann(%m - 1, 1) } else { "
        "@ackermann(%m - 1, @ackermann(%m, %n - 1)) }\n"
        "}\n"
        "def @main(%n: int32) { @ackermann(2, %n) }",
        "def @main(%n: int32) {\n"
        "  let %x = arange(0, %n * 8, 1, dtype=\"int32\");\n"
        "  let %span = fn (%a: int32, %b: int32) -> (int32, float32) {\n"
        "    if (%b - %a == 1) { (%x[%a], 1f) } else {\n"
        "      let (%l, %r) = (%span(%a, (%a + %b) / 2), %span((%a + %b) / 2, %b));\n"
        "      (%l.0 * 3 - %r.0, %l.1 + %r.1)\n"
        "    }\n"
        "  };\n"
        "  %span(0, %n * 8)\n"
        "}",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_true(compare_loops(texts[i], (Value[]){value_int32(15)}).native_iterations > 100);
}

static void deep_recursion_goes_back_to_the_vm(void) {
    const char *text =
        "def @sum(%n: int32) -> int32 { if (%n == 0) { 0 } else { %n + @sum(%n - 1) } }\n"
        "def @main(%n: int32) { @sum(%n) }";
    LoopTally tally = compare_loops(text, (Value[]){value_int32(300000)});
    assert_false(tally.faults);
    assert_non_null(strstr(tally.obstacle, "deeper"));
}

static void run_without_arguments(void *instance) { outcome_of_instance(instance, NULL); }

static void a_loop_does_not_wait_for_a_missing_code_generator(void) {
    const char *text = "def @main() { @iterate(fn (%x) { %x * 0.5f + 1f }, 200000)(0f) }";
    const char *path = getenv("BATON_CODEGEN");
    Jit *jit = jit_new(JIT_AUTO, NULL, 1);
    jit_expect_work(jit);
    Instance *instance = vm_instantiate(vm_compile(optimise(checked_main(text), NULL)), jit);
    setenv("BATON_CODEGEN", "no-such-folder/" BACKEND_FILE, true);
    with_lock(LOCK_COMPILER, run_without_arguments, instance); // so the order outlasts the call
    bool was_waiting = vm_whole_site(instance, 0)->report.obstacle;
    while (jit_is_compiling(jit))
        safepoint_pause();
    setenv("BATON_CODEGEN", path ? path : "", true);
    assert_true(was_waiting);
    assert_non_null(jit_obstacle(jit));
    assert_null(whole_report(vm_whole_site(instance, 0)).obstacle);
}

RUN_TESTS(TEST(state_stays_in_native_code), TEST(variables_are_assigned_all_at_once),
          TEST(branches_and_inner_loops_are_compiled),
          TEST(rows_are_clipped_wrapped_and_counted_from_the_end),
          TEST(lists_and_growing_tensors_are_tables), TEST(an_iteration_may_add_several_large_rows),
          TEST(items_of_another_layout_go_to_the_vm), TEST(faults_keep_their_line),
          TEST(tables_are_written_in_place), TEST(an_abandoned_iteration_is_undone),
          TEST(windows_and_inner_scans_are_compiled),
          TEST(the_runtime_applies_operators_without_a_lowering), TEST(a_list_may_be_a_stack),
          TEST(a_stack_may_start_afresh), TEST(constructors_may_vary),
          TEST(references_become_variables),
          TEST(a_branch_without_a_translation_costs_only_its_own_iterations),
          TEST(obstacles_are_named), TEST(no_operator_breaks_a_loop),
          TEST(one_kernel_serves_every_length), TEST(recursions_on_scalars_are_compiled),
          TEST(deep_recursion_goes_back_to_the_vm),
          TEST(a_loop_does_not_wait_for_a_missing_code_generator))
