// The vectoriser and the operators' batching rules: a vectorised function gives, for each item,
// what the interpreter gives for that item alone.
#include "lang/print/printer.h"
#include "ops/batching.h"
#include "passes/batch/vectorise.h"
#include "passes/transforms.h"
#include "runtime/list.h"
#include "tests/support/leeway.h"
#include "tests/support/optimised.h"
#include "tests/support/random_program.h"
#include "tests/support/testing.h"
#include "tests/support/verify.h"

enum { ITEMS = 3, LEAST_SEEDS = 400, MOST_SEEDS = 6000 };

static const Expr *admit_every_fault(Vectoriser *self, const Expr *step, bool is_uniform) {
    return is_uniform && self->batch->parent ? NULL : step;
}

// The entry with the parameters in `stacked` (one bit each) stacked, and its result; or NULL.
static Module *vectorised(const Definition *entry, uint64_t stacked) {
    Module *module = optimise(entry, pass_find("carried"));
    Expr *main = module->definitions.items[0]->function;
    Function *function = &main->function;
    Bindings work = {0};
    Vectoriser self = {{&work, main->location},
                       &(Batch){integer_constant(DTYPE_INT32, ITEMS, main->location), NULL, NULL},
                       .fuel = SIZE_MAX,
                       .admit_fault = admit_every_fault};
    EACH(i, function->parameters) {
        const Variable *item = function->parameters.items[i];
        if (!(stacked >> i & 1))
            continue;
        if (!stacked_type(&self, item->type))
            return NULL;
        function->parameters.items[i] =
            variable_new(item->name, item->location, stacked_type(&self, item->type));
        map_set_address(
            &self.values, item,
            batched_stacked(&self, item->type,
                            expr_variable(function->parameters.items[i], item->location)));
    }
    const Batched *value = vectorise_body(&self, function->body);
    Expr *result = value ? stacked_atom(&self, value) : NULL;
    if (!result)
        return NULL;
    function->body = expr_block(work, duplicate(result, sizeof *result));
    function->result = result->type;
    normalise_module(module);
    verify_module(module);
    return module;
}

static Value item_of(Value stacked, int64_t item) {
    if (stacked.kind == VALUE_TENSOR) {
        const Tensor *rows = stacked.tensor;
        assert_int_equal(rows->shape[0], ITEMS);
        return value_tensor(
            tensor_view(rows, rows->count / ITEMS * item, rows->rank - 1, rows->shape + 1));
    }
    size_t count = value_part_count(stacked);
    Value *parts = NEW_ARRAY(Value, count);
    for (size_t i = 0; i < count; i++)
        parts[i] = item_of(value_parts(stacked)[i], item);
    return stacked.kind == VALUE_LIST ? value_list(list_from_array(parts, (int64_t)count))
                                      : value_tuple(tuple_new(count, parts));
}

// `items` has each item's arguments. Returns the vectorised module, if there is one to compare.
static Module *compare_items(const char *text, const Definition *entry, uint64_t stacked,
                             const Value *const *items) {
    size_t count = entry->function->function.parameters.count;
    Value *all = duplicate(items[0], count * sizeof *all);
    for (size_t i = 0; i < count; i++) {
        if (!(stacked >> i & 1))
            continue;
        Tensor *rows = tensor_for_rows(value_to_tensor(all[i]), ITEMS);
        for (int item = 0; item < ITEMS; item++) {
            if (!tensor_alike(value_to_tensor(all[i]), value_to_tensor(items[item][i])))
                return NULL;
            tensor_set_row(rows, item, value_to_tensor(items[item][i]));
        }
        all[i] = value_tensor(rows);
    }
    Reference expected[ITEMS];
    for (int item = 0; item < ITEMS; item++) {
        Value *one = NEW_ARRAY(Value, count);
        for (size_t i = 0; i < count; i++)
            one[i] = items[stacked >> i & 1 ? item : 0][i];
        expected[item] = (Reference){entry, one, interpreted(entry, one)};
        if (expected[item].outcome.fault)
            return NULL;
    }
    Module *module = vectorised(entry, stacked);
    Outcome found = module ? executed(module, all) : (Outcome){0};
    for (int item = 0; module && item < ITEMS; item++) {
        Judgement judgement = judge(
            &expected[item], found.fault ? found : (Outcome){item_of(found.value, item), NULL},
            LEEWAY_ROUNDING);
        if (judgement.verdict == VERDICT_WRONG)
            fail(NOWHERE, "item %d: %s\n%s", item, judgement.difference, text);
    }
    return module;
}

// An operator with a batching rule for tensors that is not among those `met`, or NULL. Only `vmap`
// batches effects.
static const char *untried_rule(const Map *met) {
    for (size_t i = 0; i < operator_count(); i++) {
        const Operator *row = operator_at(i);
        if (row->batch && row->style != OPERANDS_VALUES && row->style != OPERANDS_LIST &&
            !(row->traits & TRAIT_EFFECT) && !map_get(met, row->name))
            return row->name;
    }
    return NULL;
}

static void random_programs_give_each_item_its_own_result(void) {
    Map met = {0};
    for (uint64_t seed = 0; seed < LEAST_SEEDS || untried_rule(&met); seed++) {
        if (seed == MOST_SEEDS)
            fail(NOWHERE, "no random program has vectorised %s", untried_rule(&met));
        RandomProgram program = random_program(seed);
        const Value *items[ITEMS];
        for (int item = 0; item < ITEMS; item++)
            items[item] = random_arguments(&program, item);
        uint64_t stacked = seed % 3 ? seed * 0x9e3779b97f4a7c15 >> 20 : UINT64_MAX;
        const Definition *entry = random_plain_entry(&program);
        Module *module =
            compare_items(string_format("// seed %llu\n%s", (unsigned long long)seed, program.text),
                          entry, stacked, items);
        Exprs steps = module ? find_all(main_body(module), EXPR_OPERATOR, NULL) : (Exprs){0};
        EACH(i, steps)
            map_set(&met, steps.items[i]->op.name, steps.items[i]);
    }
}

// Each choice of stacked parameters must be vectorised, with that many loops.
static void assert_vectorised(Value a, Value b, const char *body, size_t loops) {
    const char *text =
        string_format("def @main(%%a: %s, %%b: %s) { %s }", type_string(type_of_value(a)),
                      type_string(type_of_value(b)), body);
    const Value *items[ITEMS];
    for (int item = 0; item < ITEMS; item++) {
        Value factor =
                  value_scalar(DTYPE_FLOAT32, (Element){.float32 = (float)(item * item) - 0.5f}),
              scaled[2];
        for (int i = 0; i < 2; i++)
            scaled[i] =
                operator_apply(operator_find("multiply"), NULL, (Value[]){i ? b : a, factor}, 2);
        items[item] = duplicate(scaled, sizeof scaled);
    }
    for (uint64_t stacked = 1; stacked <= 3; stacked++) {
        Module *module = compare_items(text, checked_main(text), stacked, items);
        assert_string_equal(
            module && count_kind(main_body(module), EXPR_LOOP) == loops ? body : "not as expected",
            body);
    }
}

static void products_of_every_spelling_have_a_rule(void) {
    assert_vectorised(FLOATS(4), FLOATS(5, 4), "nn.dense(%a, %b)", 0);
    assert_vectorised(FLOATS(2, 3, 4), FLOATS(5, 4), "nn.dense(%a, %b)", 0);
    assert_vectorised(FLOATS(3, 4), FLOATS(4, 1), "nn.matmul(%a, %b)", 0);
    assert_vectorised(FLOATS(4, 3), FLOATS(5, 4),
                      "nn.matmul(%a, %b, transpose_a=True, transpose_b=True)", 0);
    assert_vectorised(FLOATS(2, 1, 3, 4), FLOATS(6, 4, 5), "nn.matmul(%a, %b)", 0);
    assert_vectorised(FLOATS(3, 4), FLOATS(2, 4, 5), "nn.matmul(%a, %b)", 0);
    assert_vectorised(FLOATS(2, 4, 3), FLOATS(1, 4, 5), "nn.batch_matmul(%a, %b, transpose_a=True)",
                      0);
    assert_vectorised(FLOATS(40, 32), FLOATS(32), "sum(%a * %b, axis=[1])", 0);
    assert_vectorised(FLOATS(2, 40, 1), FLOATS(40, 32), "sum(%a * %b, axis=[-2], keepdims=True)",
                      0);
}

static void items_part_ways_at_a_branch(void) {
    static const char *const BODIES[] = {
        "if (sum(%a * %b) > 0f) { (tanh(%a), 1) } else { (%b, 2) }",
        "if (sum(%a * %b) > 0f) { nn.dense(%a, %b) } else { -%a }",
        "if (sum(%a * %b) > 99f) { nn.dense(%a, %b) } else { %b }",
        "if (%a[0, 1] > 0f) { if (%b[0, 1] > 1f) { nn.dense(%a, %b) } else { %a } } else { %b }",
    };
    for (size_t i = 0; i < COUNT_OF(BODIES); i++)
        assert_vectorised(FLOATS(3, 3), FLOATS(3, 3), BODIES[i], 0);
}

static void an_item_never_faults_in_an_arm_that_it_does_not_take(void) {
    assert_vectorised(
        FLOATS(3), FLOATS(3),
        "let %i = if (sum(%a * %b) > 0f) { 0 } else { 7 }; if (%i > 0) { 70 / %i } else { 1 }", 0);
}

static void a_loop_of_one_length_stays_a_loop(void) {
    assert_vectorised(
        FLOATS(5, 1, 3), FLOATS(3, 3),
        "@scan(fn (%h, %x) { (tanh(nn.dense(%h + %x, %b)), %h) }, [[1f, 0f, 2f]], %a)", 1);
}

static void an_operator_without_a_rule_is_applied_to_each_item(void) {
    assert_null(operator_find("matrix_set_diag")->batch);
    assert_vectorised(FLOATS(3, 3), FLOATS(3), "matrix_set_diag(%a, %b)", 1);
}

RUN_TESTS(TEST(random_programs_give_each_item_its_own_result),
          TEST(products_of_every_spelling_have_a_rule), TEST(items_part_ways_at_a_branch),
          TEST(an_item_never_faults_in_an_arm_that_it_does_not_take),
          TEST(a_loop_of_one_length_stays_a_loop),
          TEST(an_operator_without_a_rule_is_applied_to_each_item))
