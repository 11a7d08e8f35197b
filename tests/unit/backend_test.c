// Outside backends: what they are given, and what comes of their answers.
#include "api/baton.h"
#include "driver/callable.h"
#include "native/jit/jit.h"
#include "passes/passes.h"
#include "tests/support/leeway.h"
#include "tests/support/mock_backend.h"
#include "tests/support/optimised.h"
#include "tests/support/random.h"
#include "tests/support/random_program.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"
#include "tests/support/verify.h"

#define X "%x: Tensor[(2, 3), float32]"
#define ROWS "Tensor[(?, 3), float32]"
#define WEIGHT "[[1f, 2f, 3f], [4f, 5f, 6f], [7f, 8f, 9f]]"

typedef struct Offloaded {
    const Definition *entry;
    Module *module;
    Callable *callable;
    Mock *mock;
} Offloaded;

static Offloaded offloaded_to(Accelerators accelerators, const Definition *entry, JitMode mode) {
    Module *module = optimise_for(accelerators, entry, NULL);
    verify_module(module);
    RunOptions options = {.jit = mode, .threads = 1, .accelerators = accelerators};
    return (Offloaded){entry, module, callable_new(entry, options),
                       accelerators.items[0]->backend.context};
}

static Accelerators only(const Mock *mock) {
    return accelerators_with((Accelerators){0}, &mock->backend);
}

static Offloaded offloaded(const Mock *mock, const char *text) {
    return offloaded_to(only(mock), checked_main(text), JIT_NEVER);
}

// The operators of each partition, as "add tanh; nn.dense".
static const char *partitions(Offloaded program) {
    Text text = {0};
    Exprs functions = find_all(main_body(program.module), EXPR_FUNCTION, NULL);
    EACH(i, functions) {
        if (!functions.items[i]->function.backend)
            continue;
        Exprs steps = find_all(functions.items[i], EXPR_OPERATOR, NULL);
        EACH(k, steps)
            text_format(&text, "%s%s", k ? " " : text.length ? "; " : "", steps.items[k]->op.name);
    }
    return text_string(&text);
}

static Outcome outcome(Offloaded program, const Value *arguments) {
    Outcome found = outcome_of_instance(program.callable->instance, arguments);
    if (program.mock->breach)
        fail(NOWHERE, "it is not so that %s", program.mock->breach);
    return found;
}

// Returns how many calls the backend served.
static size_t check(Offloaded program, const Value *arguments) {
    size_t runs = program.mock->runs;
    require_same_outcome(partitions(program), interpreted(program.entry, arguments),
                         outcome(program, arguments));
    return program.mock->runs - runs;
}

static void assert_partitions(const Mock *mock, const char *text, const char *expected) {
    Offloaded program = offloaded(mock, text);
    assert_string_equal(partitions(program), expected);
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3), FLOATS(2, 3)}) > 0, *expected != 0);
}

// ---- Partitions

static void a_detour_splits_a_partition(void) {
    const Mock *mock = mock_new("mock", NAMES("exp", "add"), NULL);
    assert_partitions(mock, "def @main(" X ") { let %a = exp(%x); %a + tanh(%a) }", "exp; add");
    assert_partitions(mock, "def @main(" X ") { let %a = exp(%x); %a + tanh(%x) }", "exp add");
    assert_partitions(mock, "def @main(" X ") { (exp(%x), %x + %x) }", "exp; add");
    assert_partitions(mock, "def @main(" X ") { tanh(%x) }", "");
}

static void an_early_operator_joins_a_late_partition(void) {
    assert_partitions(mock_new("mock", NAMES("exp", "sin", "add"), NULL),
                      "def @main(" X ") { exp(%x) + tanh(sin(%x)) }", "sin; exp add");
}

static void a_detour_may_lead_through_a_branch(void) {
    assert_partitions(mock_new("mock", NAMES("exp", "add"), NULL),
                      "def @main(" X ") { let %a = exp(%x);"
                      "  %a + (if (sum(%x) < 0f) { exp(%a) } else { tanh(%a) }) }",
                      "exp; exp; add");
}

static void tuples_are_taken_apart(void) {
    assert_partitions(mock_new("mock", NAMES("split", "concatenate", "exp"), NULL),
                      "def @main(" X ") { let %t = split(%x, indices_or_sections=3, axis=1);"
                      "  (concatenate((exp(%t.0), %x), axis=1), %t, %t.2) }",
                      "split exp concatenate");
}

static void scalars_and_sizes_from_elements_stay(void) {
    assert_partitions(mock_new("mock", NAMES("multiply", "argwhere"), NULL),
                      "def @main(" X ") { (sum(%x) * 2f, argwhere(%x)) }", "");
    assert_partitions(mock_new("mock", NAMES("sum", "cast"), NULL),
                      "def @main(" X ") { sum(cast(%x * -9f, dtype=\"int8\")) < 0i8 }", "cast sum");
}

static void a_composite_is_whole_and_private(void) {
    const Mock *mock = mock_new("mock", NAMES("exp"),
                                COMPOSITES({"layer", "tanh|sin?(add(nn.dense(_, const), _))"}));
#define PRODUCT "def @main(" X ") { let %p = nn.dense(%x, " WEIGHT "); "
    assert_partitions(mock, PRODUCT "exp(tanh(%p + %x)) }", "nn.dense add tanh exp");
    assert_partitions(mock, PRODUCT "cos(%x + %p) }", "nn.dense add");
    assert_partitions(mock, PRODUCT "let %s = %p + %x; (sin(%s), %s) }", "nn.dense add");
    assert_partitions(mock, PRODUCT "(tanh(%p + %x), %p) }", "");
    assert_partitions(mock, PRODUCT "tanh(%p) }", "");
    assert_partitions(mock, "def @main(" X ") { nn.dense(%x, %x) + 1f }", "");
}

static void earlier_backends_choose_first(void) {
    Mock *first = mock_new("first", NAMES("exp"), NULL), *second = mock_new("second", NULL, NULL);
    Offloaded program =
        offloaded_to(accelerators_with(only(first), &second->backend),
                     checked_main("def @main(" X ") { sin(cos(exp(tanh(%x)))) }"), JIT_NEVER);
    assert_string_equal(partitions(program), "tanh; exp; cos sin");
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3)}), 1);
    assert_int_equal(second->runs, 2);
}

static void faults_keep_their_order(void) {
    Offloaded program = offloaded(mock_new("mock", NAMES("add", "exp"), NULL),
                                  "def @main(%x: " ROWS ", %y: " ROWS ") {\n"
                                  "  let %a = exp(%x);\n"
                                  "  let %b = %x * %y;\n"
                                  "  (%a + %y, %b) }");
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3), FLOATS(4, 3)}), 0);
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3), FLOATS(2, 3)}), 1);
}

// ---- What a backend is given

static void the_json_is_as_specified(void) {
    Mock *mock = mock_new("mock", NAMES("clip"), COMPOSITES({"scaled", "multiply(exp(_), const)"}));
    Offloaded program =
        offloaded(mock, "def @main(%x: " ROWS ") { clip(2f * exp(%x), a_min=0.1f64, a_max=9f) }");
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3)}), 1);
#define ROWS_JSON "{\"dtype\": \"float32\", \"shape\": [-1, 3]"
    assert_string_equal(
        mock->last_json,
        "{\"tensors\": [" ROWS_JSON
        ", \"name\": \"x\"}, {\"dtype\": \"float32\", \"shape\": []}, " ROWS_JSON "}, " ROWS_JSON
        "}, " ROWS_JSON "}], "
        "\"inputs\": [0], \"constants\": [1], \"outputs\": [4], \"nodes\": ["
        "{\"op\": \"scaled\", \"inputs\": [0, 1], \"outputs\": [3], \"body\": ["
        "{\"op\": \"exp\", \"inputs\": [0], \"outputs\": [2], \"attributes\": {}}, "
        "{\"op\": \"multiply\", \"inputs\": [2, 1], \"outputs\": [3], \"attributes\": {}}]}, "
        "{\"op\": \"clip\", \"inputs\": [3], \"outputs\": [4], "
        "\"attributes\": {\"a_min\": 0.10000000000000001, \"a_max\": 9.0}}]}\n");
}

#define LOOP                                                                                       \
    "def @step(%n: int32, %h: " ROWS ") -> " ROWS " {\n"                                           \
    "  if (%n == 0) { %h } else {\n"                                                               \
    "    @step(%n - 1, sin(nn.dense(%h, " WEIGHT " / 20f) + [1f, 2f, 3f])) } }\n"                  \
    "def @main(%x: " ROWS ") { @step(5, %x) }"

static Mock *dense_mock(void) {
    static const char *const names[] = {"nn.dense", "add", NULL};
    return mock_new("mock", names, NULL);
}

static void constants_come_once_for_all_shapes(void) {
    Offloaded program = offloaded_to(only(dense_mock()), checked_main(LOOP), JIT_ALWAYS);
    for (int64_t rows = 1; rows < 40; rows++)
        assert_int_equal(check(program, (Value[]){FLOATS(1 + rows % 13, 3)}), 5);
    assert_int_equal(check(program, (Value[]){FLOATS(0, 3)}), 0);
    assert_int_equal(program.mock->set_ups, 1);
    assert_int_equal(program.mock->constants_given, 2);
}

// ---- What a backend answers

static void a_refusal_falls_back(void) {
    Offloaded program = offloaded(dense_mock(), LOOP);
    program.mock->set_up_status = BATON_REFUSED;
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3)}), 0);
    assert_int_equal(program.mock->set_ups, 1);

    program = offloaded(dense_mock(), LOOP);
    program.mock->run_status = BATON_REFUSED;
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3)}), 0);
    program.mock->run_status = BATON_DONE;
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3)}), 5);
}

static void assert_fails(Offloaded program, const char *message) {
    const Error *fault = outcome(program, (Value[]){FLOATS(2, 3)}).fault;
    assert_string_equal(fault ? fault->message : "no fault", message);
    assert_int_equal(fault ? location_line(fault->location) : 0, 3);
}

static void a_failure_has_the_name_and_the_line(void) {
    Offloaded program = offloaded(dense_mock(), LOOP);
    program.mock->set_up_status = BATON_FAILED;
    assert_fails(program, "the backend mock failed to set up: no device was found");
    program.mock->set_up_status = BATON_DONE;
    program.mock->run_status = BATON_FAILED;
    assert_fails(program, "the backend mock failed: the device is on fire");
    program.mock->run_status = BATON_DONE;
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3)}), 5);
}

static void another_release_gets_only_what_it_takes(void) {
    Offloaded program = offloaded(dense_mock(), LOOP);
    program.mock = mock_new("mock", NAMES("nn.dense"), NULL);
    jit_offload(program.callable->jit, only(program.mock));
    program.callable = callable_sibling(program.callable, JIT_NEVER, false);
    assert_int_equal(check(program, (Value[]){FLOATS(2, 3)}), 0);
    assert_int_equal(program.mock->set_ups, 0);
}

// ---- Faulty backends

static void add_backend(void *backend) { accelerators_with((Accelerators){0}, backend); }

static void expect_pattern_failure(const char *pattern, const char *words) {
    expect_failure(add_backend, mock_new("mock", NULL, COMPOSITES({"mine", pattern})), words);
}

static void faulty_backends_are_refused(void) {
    expect_pattern_failure("add(_, _", "faulty pattern for mine: expected a comma");
    expect_pattern_failure("add(_, _))", "expected the end at column 10");
    expect_pattern_failure("add(, _)", "expected an operator");
    expect_pattern_failure("tanh?", "operands of an optional");
    expect_pattern_failure("const", "it has no operator");
    expect_pattern_failure("exp(exp(exp(exp(exp(exp(exp(exp(exp(exp(exp(exp(_))))))))))))",
                           "deeper");
    expect_pattern_failure(NULL, "without a valid name or a pattern");
    expect_failure(add_backend, mock_new("mock", NAMES("nn.dens"), NULL), "did you mean nn.dense?");
    expect_failure(add_backend, mock_new("a \"b\"", NULL, NULL), "needs a name");
    Mock *mock = dense_mock();
    mock->backend.run = NULL;
    expect_failure(add_backend, mock, "has no run function");
    mock->backend.version++;
    expect_failure(add_backend, mock, "is built for version 2");
}

// ---- The C interface

static void a_host_offloads_and_states_are_released(void) {
    Mock *mock = dense_mock();
    baton_model *plain = baton_load_memory("loop.relay", LOOP, strlen(LOOP), NULL, NULL);
    baton_model *model = baton_offload(plain, &mock->backend, NULL);
    baton_error *error = NULL;
    assert_null(baton_offload(model, &dense_mock()->backend, &error));
    assert_string_equal(error->message, "two backends have the name mock");
    baton_error_free(error);

    const baton_function *function = baton_find(model, "main", NULL);
    assert_null(baton_call(function, (baton_value *[]){NULL}, 1, NULL, &error));
    assert_non_null(strstr(error->message, "%x"));
    assert_int_equal(mock->set_ups, 0);
    baton_error_free(error);

    DLTensor row = {
        (float[]){1, 2, 3}, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, .shape = (int64_t[]){1, 3}};
    baton_value *x = baton_tensor(&row, NULL);
    baton_value_free(baton_call(baton_find(plain, "main", NULL), &x, 1, NULL, NULL));
    assert_int_equal(mock->runs, 0);
    baton_value *result = baton_call(function, &x, 1, NULL, NULL);
    assert_int_equal(mock->runs, 5);

    baton_stream *stream = baton_stream_new(function, &x, 1, NULL, 0, 0, NULL);
    const DLTensor *pushed = baton_stream_push(stream, (const void *[]){row.data}, NULL);
    assert_float_equal(*(float *)pushed->data, *(float *)baton_value_tensor(result)->data, 1e-5);
    assert_int_equal(mock->runs, 5);

    baton_stream_free(stream);
    baton_value_free(result);
    baton_value_free(x);
    baton_model_free(plain);
    assert_int_equal(mock->releases, 0);
    baton_model_free(model);
    assert_int_equal(mock->releases, 1);
}

// ---- Random programs

typedef struct Trial {
    uint64_t seed;
    size_t runs;
} Trial;

// The mocks round as the interpreter does, so the outcome is that of the passes before, to the bit.
static void run_trial(void *context) {
    Trial *trial = context;
    Mock *first = mock_new("first", NULL,
                           COMPOSITES({"layer", "tanh|sigmoid?(add|nn.bias_add(nn.dense, _))"},
                                      {"gate", "add|subtract(multiply(_, sigmoid?(_)), _)"}));
    Mock *second = mock_new("second", NULL, NULL);
    first->whim = trial->seed;
    second->whim = ~trial->seed;
    Accelerators accelerators =
        trial->seed % 2 ? accelerators_with(only(first), &second->backend) : only(first);
    RandomProgram random = random_program(trial->seed);
    Offloaded program = offloaded_to(accelerators, random_plain_entry(&random), JIT_NEVER);
    program.callable->jit->stock = NULL;
    const Definition *before = optimised(program.entry, "batch")->definitions.items[0];
    for (int call = 0; call < random.call_count; call++) {
        const Value *arguments = random_arguments(&random, call);
        Reference reference = {before, arguments, interpreted(before, arguments)};
        Judgement judgement = judge(&reference, outcome(program, arguments), 0);
        if (judgement.verdict != VERDICT_SAME)
            fail(NOWHERE, "%s", judgement.difference);
    }
    if (second->breach)
        fail(NOWHERE, "it is not so that %s", second->breach);
    trial->runs += first->runs + second->runs;
}

static void random_programs_keep_results_and_faults(void) {
    uint64_t count = seed_count(200);
    Trial trial = {0};
    for (; trial.seed < count; trial.seed++) {
        const Error *error = protect(run_trial, &trial);
        if (error)
            fail(NOWHERE, "%s\nseed %llu: %s", random_program(trial.seed).text,
                 (unsigned long long)trial.seed, error->message);
    }
    assert_true(trial.runs > count);
}

RUN_TESTS(TEST(a_detour_splits_a_partition), TEST(an_early_operator_joins_a_late_partition),
          TEST(a_detour_may_lead_through_a_branch), TEST(tuples_are_taken_apart),
          TEST(scalars_and_sizes_from_elements_stay), TEST(a_composite_is_whole_and_private),
          TEST(earlier_backends_choose_first), TEST(faults_keep_their_order),
          TEST(the_json_is_as_specified), TEST(constants_come_once_for_all_shapes),
          TEST(a_refusal_falls_back), TEST(a_failure_has_the_name_and_the_line),
          TEST(another_release_gets_only_what_it_takes), TEST(faulty_backends_are_refused),
          TEST(a_host_offloads_and_states_are_released),
          TEST(random_programs_keep_results_and_faults))
