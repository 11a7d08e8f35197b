// Every route against the interpreter on the first random programs; and that the comparison can
// fail, shown by breaking passes on purpose. `make differential` runs many more.
#include "ops/make.h"
#include "tests/support/differential.h"
#include "tests/support/optimised.h"
#include "tests/support/random.h"
#include "tests/support/testing.h"

#include <stdio.h>

enum { QUICK_SEEDS = 300, SEEDS_TO_CATCH = 2000 };

static void all_routes_agree(void) {
    Tally tally = {0};
    for (uint64_t seed = 0; seed < seed_count(QUICK_SEEDS); seed++) {
        RandomProgram program = random_program(seed);
        const char *report = compare_routes(&program, NULL, &tally);
        if (report)
            fprintf(stderr, "%s%s", program_listing(&program), report);
        assert_null(report);
    }
    assert_in_range(tally.faults, tally.calls / 25, tally.calls / 3);
    assert_true(tally.kernel_calls > tally.calls && tally.native_iterations > tally.calls);
    for (int route = 0; route < ROUTE_COUNT; route++) {
        assert_true(tally.verdicts[route][VERDICT_SAME] > 0);
        assert_true(tally.verdicts[route][VERDICT_UNDECIDED] <= tally.calls / 100);
    }
}

// ---- Broken passes: each does the real one's work, and then harms every step of some kind.

static bool harm(Module *module, const char *pass, ExprKind kind, const char *name,
                 void (*change)(Expr *step)) {
    pass_run(pass_find(pass), module);
    EACH(i, module->definitions) {
        Exprs steps = find_all(module->definitions.items[i]->function, kind, name);
        EACH(k, steps)
            change(steps.items[k]);
    }
    return true;
}

// The report must name the pass.
static void require_caught(const char *name, bool (*run)(Module *module), const char *words) {
    for (uint64_t seed = 0; seed < SEEDS_TO_CATCH; seed++) {
        RandomProgram program = random_program(seed);
        const char *report = compare_routes(&program, &(Pass){name, .transform = run}, &(Tally){0});
        if (!report)
            continue;
        if (!strstr(report, string_format("the pass %s: ", name)) || !strstr(report, words))
            fail(NOWHERE, "expected the pass %s and \"%s\" in %s", name, words, report);
        return;
    }
    fail(NOWHERE, "nothing caught the broken pass %s", name);
}

static void swap_operands(Expr *step) {
    step->operands = (Exprs){
        duplicate((Expr *[]){LAST(step->operands), step->operands.items[0]}, 2 * sizeof(Expr *)), 2,
        2};
}

static bool simplify_as_if_subtraction_commuted(Module *module) {
    return harm(module, "simplify", EXPR_OPERATOR, "subtract", swap_operands);
}

static void a_wrong_value_is_caught(void) {
    require_caught("simplify", simplify_as_if_subtraction_commuted, "");
}

static void round_through_float32(Expr *step) {
    if (!value_is_tensor(step->constant) || step->type->tensor.dtype != DTYPE_FLOAT64)
        return;
    const Tensor *exact = value_to_tensor(step->constant);
    Tensor *rounded = tensor_new(DTYPE_FLOAT64, exact->rank, exact->shape);
    for (int64_t i = 0; i < exact->count; i++)
        ((double *)rounded->data)[i] = (float)((const double *)exact->data)[i];
    step->constant = value_tensor(rounded);
}

static bool fold_weights_in_float32(Module *module) {
    return harm(module, "weights", EXPR_CONSTANT, NULL, round_through_float32);
}

// It is off by less than one part in ten million.
static void a_slight_loss_of_precision_is_caught(void) {
    require_caught("weights", fold_weights_in_float32, "rounding moves it by");
}

static void wrap_in_place_of_a_fault(Expr *step) {
    Pick pick;
    Bindings take = {0};
    if (picks_along_axis(step, &pick) &&
        make_wrapping_pick((Maker){&take, step->location}, step->operands.items[0],
                           step->operands.items[1], pick.axis))
        *step = *LAST(take).value;
}

static bool batch_without_bounds(Module *module) {
    return harm(module, "batch", EXPR_OPERATOR, "index", wrap_in_place_of_a_fault);
}

static void a_lost_fault_is_caught(void) {
    require_caught("batch", batch_without_bounds, "expected a fault");
}

static void blame_an_operand(Expr *step) { step->location = step->operands.items[0]->location; }

static bool hoist_and_lose_places(Module *module) {
    return harm(module, "hoist", EXPR_OPERATOR, "index", blame_an_operand);
}

static void a_misplaced_fault_is_caught(void) {
    require_caught("hoist", hoist_and_lose_places, "but found a fault at");
}

static void do_nothing(Expr *step) { *step = *expr_constant(value_unit(), step->location); }

static bool inline_and_lose_writes(Module *module) {
    return harm(module, "inline", EXPR_REF_WRITE, NULL, do_nothing);
}

static void a_lost_effect_is_caught(void) { require_caught("inline", inline_and_lose_writes, ""); }

// ---- The leeway itself

static Verdict verdict_on(const char *text, const char *found, unsigned leeway) {
    const Definition *entry = checked_main(text);
    return judge(&(Reference){entry, NULL, interpreted(entry, NULL)},
                 interpreted(checked_main(found), NULL), leeway)
        .verdict;
}

static void only_what_rounds_may_be_off(void) {
    assert_int_equal(verdict_on("sum([0.25f, 0.75f])", "1.0000001f", LEEWAY_ROUNDING),
                     VERDICT_ALLOWED);
    assert_int_equal(verdict_on("sum([0.25f, 0.75f])", "1.0001f", LEEWAY_ROUNDING), VERDICT_WRONG);
    assert_int_equal(verdict_on("sum([0.25f, 0.75f])", "1.0000001f", 0), VERDICT_WRONG);
    assert_int_equal(verdict_on("0.25f + 0.75f", "1.0000001f", LEEWAY_ROUNDING), VERDICT_WRONG);
    assert_int_equal(verdict_on("-0f", "0f", LEEWAY_ROUNDING), VERDICT_WRONG);
}

static void a_product_that_may_overflow_is_undecided(void) {
    assert_int_equal(verdict_on("prod([1e15f, 1e15f, 1e15f, 0f])", "nanf", LEEWAY_ROUNDING),
                     VERDICT_UNDECIDED);
    assert_int_equal(verdict_on("prod([1e15f, 1e15f, 0f])", "nanf", LEEWAY_ROUNDING),
                     VERDICT_WRONG);
}

static void only_a_close_branch_may_go_either_way(void) {
    const char *format = "if (sum([0.25f, 0.75f]) < %s) { 1 } else { 2 }";
    assert_int_equal(verdict_on(string_format(format, "1f"), "1", LEEWAY_ROUNDING),
                     VERDICT_ALLOWED);
    assert_int_equal(verdict_on(string_format(format, "0.99f"), "1", LEEWAY_ROUNDING),
                     VERDICT_WRONG);
}

static void only_an_unused_fault_may_vanish(void) {
    assert_int_equal(verdict_on("(1 / 0, 2).1", "2", LEEWAY_UNUSED_FAULTS), VERDICT_ALLOWED);
    assert_int_equal(verdict_on("(1 / 0, 2).1", "3", LEEWAY_UNUSED_FAULTS), VERDICT_WRONG);
    assert_int_equal(verdict_on("1 / 0 + 2", "2", LEEWAY_UNUSED_FAULTS), VERDICT_WRONG);
    assert_int_equal(verdict_on("assert(False); 2", "2", LEEWAY_UNUSED_FAULTS), VERDICT_WRONG);
    assert_int_equal(verdict_on("2", "(1 / 0, 2).1", LEEWAY_UNUSED_FAULTS), VERDICT_WRONG);
}

RUN_TESTS(TEST(all_routes_agree), TEST(a_wrong_value_is_caught),
          TEST(a_slight_loss_of_precision_is_caught), TEST(a_lost_fault_is_caught),
          TEST(a_misplaced_fault_is_caught), TEST(a_lost_effect_is_caught),
          TEST(only_what_rounds_may_be_off), TEST(a_product_that_may_overflow_is_undecided),
          TEST(only_a_close_branch_may_go_either_way), TEST(only_an_unused_fault_may_vanish))
