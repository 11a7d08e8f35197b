// Compiled loops with steps that the runtime takes for them: calls, references, and values of any
// shape. An abandoned iteration must leave no trace of them.
#include "native/loops/whole.h"
#include "runtime/show/print.h"
#include "tests/support/native.h"
#include "tests/support/optimised.h"
#include "tests/support/testing.h"
#include "tests/support/whole_loops.h"

// %count escapes into %bump, and only the run knows which closure that is.
#define COUNTER                                                                                    \
    "let %count = ref(0); let %other = if (%n > 9) { ref(5) } else { %count };\n"                  \
    "let %bump = if (%n > 9) { fn (%k: int32) { ref_write(%count, ref_read(%count) + %k); %k } } " \
    "else { fn (%k: int32) { 0 } };"

static void require_boxed(const char *parameters, const char *first, const char *body) {
    require_native_loop((LoopText){parameters, first, body, "(%a, ref_read(%count))", COUNTER,
                                   .boxes_at_any_cost = true});
}

static void functions_are_called_and_made(void) {
    require_boxed("%a", "0", "%go(%i + 1, %a + @depth(Cons(%i, Cons(%a, Nil))))");
    require_boxed("%a", "0", "%go(%i + 1, %a * 3 + %bump(%i))");
    require_boxed("%a, %f", "0, %bump",
                  "let %row = %rows[%i] + cast(%a, dtype=\"float32\");\n"
                  "%go(%i + 1, %f(%i), fn (%k: int32) { %k + argmax(%row) })");
}

static void values_may_have_any_shape(void) {
    require_boxed("%a", "0", "%go(%i + 1, %a + sum(argwhere(%rows[%i] > 0f)))");
    require_boxed("%a: Tensor[(?), int32]", "[1]", "%go(%i + 1, concatenate(([%i], %a * 3)))");
    require_boxed("%a", "0f", "%go(%i + 1, %a + sort(%rows[:%i + 1, 1:], axis=0)[%i / 2, 0])");
    require_boxed("%a", "Cons(1, Nil)",
                  "%go(%i + 1, @concat(Cons(%i, %a), Cons(@nth(%a, %i / 2), Nil)))");
    require_boxed("%a", "Rose(1, Nil)",
                  "match (%a) { Rose(%x, Cons(%child, _)) => %go(%i + 1, if (mod(%x, 3) == 0) { "
                  "%child } else { Rose(%i, Cons(%a, Nil)) }), _ => %go(%i + 1, Rose(%i, Cons(%a, "
                  "Nil))) }");
}

// Each leaves the loop after its effects, so the VM has them again.
static void effects_of_an_abandoned_iteration_are_undone(void) {
    static const char *const effects[] = {
        "%bump(%i); %bump(2);",
        "ref_write(%count, ref_read(%count) * 3 + %bump(%i));",
        "ref_write(%count, ref_read(%count) + ref_read(%other)); ref_write(%other, %i);",
    };
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        require_boxed("%a", "0",
                      string_format("%s if (%%i == %%n - 1) { (%%a, ref_read(%%count)) } else { "
                                    "%%go(%%i + 1, %%a + %%i) }",
                                    effects[i]));
}

static void references_from_outside_need_no_boxes(void) {
    LoopText loop = {"%a", "0",
                     "ref_write(%count, ref_read(%count) + %i); ref_write(%other, %a);\n"
                     "%go(%i + 1, ref_read(%count))",
                     "(%a, %bump(1), ref_read(%count), ref_read(%other))", .before = COUNTER};
    require_native_loop(loop);
    assert_false(run_loop(8, loop).faults); // where the two are one
}

static void count_line(void *count, const char *text) {
    (void)text;
    ++*(int *)count;
}

static void a_call_prints_once(void) {
    int count = 0;
    set_print_handler(count_line, &count);
    LoopTally tally = run_loop(
        ITERATIONS,
        (LoopText){"%a", "0", "%f(%i); if (%i == 140) { %a } else { %go(%i + 1, %a + %i) }", "%a",
                   "let %f = if (%n > 9) { fn (%k: int32) { if (mod(%k, 10) == 0) { print(%k) } "
                   "else { () } } } else { fn (%k: int32) { () } };",
                   .boxes_at_any_cost = true});
    set_print_handler(NULL, NULL);
    assert_int_equal(count, 2 * 15); // the interpreter prints too
    assert_int_equal(tally.native_iterations, 141 - 15);
}

static void a_fault_in_a_call_keeps_its_line(void) {
    LoopTally tally = run_loop(
        ITERATIONS, (LoopText){"%a", "0", "%go(%i + 1, %f(%i))", "%a",
                               "let %f = if (%n > 9) { fn (%k: int32) {\n1 / (100 - %k) } } else { "
                               "fn (%k: int32) { 0 } };",
                               .boxes_at_any_cost = true});
    assert_true(tally.faults);
    assert_int_equal(tally.native_iterations, 100);
}

static void boxes_are_used_only_where_they_pay(void) {
    LoopText loop = {"%a", "0", "%go(%i + 1, %bump(%a))", "%a", .before = COUNTER};
    assert_int_equal(run_loop(ITERATIONS, loop).native_iterations, 0);
    loop.body = "%go(%i + 1, %bump(argmax(%rows[%i] * %rows[%a])))";
    require_native_loop(loop);
}

// The loop that `trees` makes moves a walk from batch to batch, which no undo log could take back.
static void a_walk_over_a_tree_takes_each_step_once(void) {
    Native native = native_program(
        "type Fan { Tip, Pair(Fan, Tensor[(64), float32], Fan) }\n"
        "def @main(%w: Tensor[(64, 64), float32], %xs: Tensor[(9, 64), float32]) {\n"
        "  let %grow = fn (%d: int32) -> Fan {\n"
        "    if (%d == 0) { Tip } else { Pair(%grow(%d - 1), %xs[%d], %grow(%d / 2)) } };\n"
        "  let %walk = fn (%tree: Fan) -> Tensor[(64), float32] { match (%tree) {\n"
        "    Pair(%a, %x, %b) => tanh(collapse_sum_like(nn.dense(%x, %w), %x[:1]) + %walk(%a) - "
        "%walk(%b)),\n"
        "    Tip => %xs[0] } };\n"
        "  %walk(%grow(8))\n"
        "}",
        JIT_ALWAYS, test_target(0));
    native.jit->call_nanoseconds = 0;
    native_check(&native, (Value[]){FLOATS(64, 64), FLOATS(9, 64)}, 1e-3);
    jit_close(native.jit);
}

static void threads_share_work_inside_a_loop(void) {
    Native native = threaded_program(
        "def @main(%w: Tensor[(64, 64), float32], %h: Tensor[(64), float32]) {\n"
        "  @for(0, 40, %h, fn (%i, %h) { sign(nn.dense(%h, sign(%w)) + sign(%w[%i])) })\n"
        "}",
        test_target(0), 2);
    Value arguments[] = {FLOATS(64, 64), FLOATS(64)};
    require_same_outcome(native.text, interpreted(native.entry, arguments),
                         outcome_of_instance(native.instance, arguments));
    assert_int_equal(whole_report(vm_whole_site(native.instance, 0)).native_iterations, 40);
    jit_close(native.jit);
}

RUN_TESTS(TEST(functions_are_called_and_made), TEST(values_may_have_any_shape),
          TEST(effects_of_an_abandoned_iteration_are_undone),
          TEST(references_from_outside_need_no_boxes), TEST(a_call_prints_once),
          TEST(a_fault_in_a_call_keeps_its_line), TEST(boxes_are_used_only_where_they_pay),
          TEST(a_walk_over_a_tree_takes_each_step_once), TEST(threads_share_work_inside_a_loop))
