// Compiled files give what their sources give, and no damage to one does more than cause an error.
#include "base/report.h"
#include "driver/bvm/bvm.h"
#include "driver/callable.h"
#include "driver/compiled.h"
#include "lang/print/printer.h"
#include "migration/structure.h"
#include "migration/verify.h"
#include "passes/passes.h"
#include "passes/tree/normalise.h"
#include "runtime/show/show.h"
#include "tests/support/native.h"
#include "tests/support/optimised.h"
#include "tests/support/random_program.h"
#include "tests/support/testing.h"

#include <signal.h>
#include <sys/time.h>

typedef struct Image {
    char *bytes;
    size_t size;
    const Program *program; // once loaded
} Image;

static Program *program_of_text(const char *text) {
    return program_load(source_new("test.relay", text, strlen(text)));
}

// `weights` is NULL for none.
static Image compiled(const Program *program, const char *name, const Value **weights,
                      bool is_stripped) {
    const Definition *entry = program_entry(program, name);
    size_t count = weights ? entry->function->function.parameters.count : 0;
    Export export = {entry, NULL, {weights, count, count}};
    Image image = {0};
    image.bytes = (char *)compiled_bytes(
        &(Contents){program, {&export, 1, 1}, .is_stripped = is_stripped}, &image.size);
    return image;
}

static Image copy_of(Image image) {
    return (Image){memcpy(allocate_aligned(image.size), image.bytes, image.size), image.size, NULL};
}

static Image fixture(int version) {
    Image image = {0};
    image.bytes = file_read(string_format("tests/compiled/version-%d.bvm", version), &image.size);
    return image;
}

static void load(void *context) {
    Image *image = context;
    image->program = compiled_load("test.bvm", image->bytes, image->size);
}

static const Program *loaded(Image image) {
    load(&image);
    return image.program;
}

static void repair_checksum(Image image) {
    size_t start = offsetof(BvmHeader, size);
    ((BvmHeader *)image.bytes)->checksum =
        bvm_checksum(0, (ByteRange){image.bytes + start, image.size - start});
}

static const char *report_of(Outcome outcome) {
    Text text = {0};
    if (outcome.fault)
        report_errors_as(&text, outcome.fault, REPORT_TEXT);
    else
        show_json(&text, outcome.value);
    return text_string(&text);
}

static const char *report_of_call(const Definition *entry, const Value *arguments) {
    return report_of(interpreted(interpretable(entry), arguments));
}

// A fault must have the same report, with its place, its notes and its call trace.
static void random_programs_survive_the_trip(void) {
    for (uint64_t seed = 0; seed < seed_count(150); seed++) {
        RandomProgram random = random_program(seed);
        const Program *source = program_of_text(random.text);
        const Value **weights = random_weights(&random);
        const Value *arguments = random_arguments(&random, 0);
        const Definition *entry = bind_parameters(program_entry(source, "main"), weights);
        const char *expected = report_of_call(entry, arguments);

        Image image = compiled(source, "main", weights, false);
        const Program *program = loaded(image);
        assert_string_equal(report_of_call(program_entry(program, "main"), arguments), expected);
        Image again = compiled(program, "main", NULL, false);
        assert_string_equal(report_of_call(program_entry(loaded(again), "main"), arguments),
                            expected);

        const Program *small = loaded(compiled(source, "main", weights, true));
        assert_string_equal(report_of_call(program_entry(small, "main"), arguments), expected);
    }
}

// ---- Running what may be nonsense

static Stop alarm_stop;

static void on_alarm(int signal_number) {
    (void)signal_number;
    alarm_stop.reason = "too slow";
}

typedef struct Trial {
    const Definition *entry;
    RunOptions options;
    Callable *callable;
} Trial;

static void run_trial(void *context) {
    Trial *trial = context;
    memory_limit(64 << 20);
    trial->callable = callable_new(trial->entry, trial->options);
    show_value(&(Text){0}, callable_call(trial->callable, NULL, &alarm_stop));
}

static void run_with_limits(const Definition *entry, RunOptions options) {
    if (entry->function->function.parameters.count)
        return;
    Trial trial = {entry, options, NULL};
    alarm_stop.reason = NULL;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    long microseconds = options.jit == JIT_ALWAYS ? 900000 : 30000;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
    const Error *fault = protect(run_trial, &trial);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    memory_limit(0);
    if (trial.callable && trial.callable->jit)
        jit_close(trial.callable->jit);
    if (fault)
        assert_null(strstr(report_of((Outcome){.fault = fault}), "internal error"));
}

static void run_every_way(const Definition *entry, bool is_native_too) {
    run_with_limits(entry, (RunOptions){.executor = EXECUTOR_INTERP});
    run_with_limits(entry, (RunOptions){.jit = JIT_NEVER});
    if (is_native_too)
        run_with_limits(entry, (RunOptions){.jit = JIT_ALWAYS, .threads = 1});
}

// ---- Damaged bytes

// To the index, or to the tables of version 1.
static void damage(Image image, uint64_t *state) {
    const BvmHeader *header = (const BvmHeader *)image.bytes;
    int64_t boundary = (int64_t)header->boundary, first = header->version == 1 ? 0 : boundary,
            last = (header->version == 1 ? boundary : (int64_t)image.size) - 1;
    for (int64_t left = 1 + random_below(state, 5) / 3; left; left--) {
        char *byte = &image.bytes[random_between(state, first, last)];
        int64_t how = random_below(state, 4);
        *byte = (char)(how == 0   ? random_below(state, 256)
                       : how == 1 ? image.bytes[random_between(state, first, last)]
                                  : *byte + random_below(state, 7) - 3);
    }
    repair_checksum(image);
}

static void damage_with_a_good_checksum_does_no_harm(void) {
    enum { ONE_NATIVE_IN = 200 };
    for (int version = 1; version <= BVM_VERSION; version++) {
        Image whole = fixture(version);
        uint64_t state = 1, count = seed_count(400), accepted = 0;
        for (uint64_t round = 0; round < count; round++) {
            Image image = copy_of(whole);
            damage(image, &state);
            const Error *refusal = protect(load, &image);
            if (refusal) {
                assert_non_null(string_after(refusal->message, "cannot load test.bvm: "));
                assert_null(strstr(report_of((Outcome){.fault = refusal}), "internal error"));
                continue;
            }
            print_module_with_types(&(Text){0}, program_base(image.program)->checked);
            Definitions entries = image.program->checked->definitions;
            EACH(i, entries)
                run_every_way(entries.items[i], random_below(&state, ONE_NATIVE_IN) == 0);
            accepted++;
        }
        assert_in_range(accepted, count / 10, count * 9 / 10);
    }
}

static void any_other_damage_is_refused(void) {
    Image whole =
        compiled(program_of_text("def @main(%x: int32) { [1, 2, 3] * %x }"), "main", NULL, false);
    for (size_t at = 0; at < whole.size; at++) {
        Image image = copy_of(whole);
        image.bytes[at] ^= 1;
        expect_failure(load, &image, "cannot load test.bvm: it ");
        image.bytes[at] ^= 1;
        image.size = at;
        expect_failure(load, &image, at < sizeof BVM_MAGIC - 1 ? "not a .bvm" : "truncated");
    }
}

// ---- Wrong weights

static void load_with_weights(const char *text, const Value **weights, const char *words) {
    Image image = compiled(program_of_text(text), "main", weights, false);
    expect_failure(load, &image, words);
}

static void weights_must_fit_their_parameters(void) {
    Value number = value_int32(1), truth = value_bool(true), pairs = number;
    load_with_weights("def @main(%a: bool) { %a }", (const Value *[]){&number}, "%a expects bool");
    load_with_weights("def @main[A](%a: A, %b: A) { if (True) { %a } else { %b } }",
                      (const Value *[]){&number, &truth}, "%b expects Tensor[?, int32]");
    for (int i = 0; i < 60; i++)
        pairs = value_tuple(tuple_new(2, (Value[]){pairs, pairs}));
    load_with_weights("def @main[A](%a: A) { %a }", (const Value *[]){&pairs}, "1048576 parts");
}

// ---- Wrong trees, which only a file of version 1 can hold

typedef VECTOR(Expr *) Found;

static void collect(Expr **slot, void *found) {
    PUSH(*(Found *)found, *slot);
    if (!((*slot)->kind == EXPR_FUNCTION && (*slot)->function.is_fused))
        expr_each_child(*slot, collect, found);
}

static void verify(void *module) { verify_tree(module); }

// Makes an atom stand for a tensor of any shape, by way of a variable whose rank is unknown.
static bool plant_wrong_shape(Expr *function, uint64_t *state) {
    Found found = {0};
    collect(&function, &found);
    Expr *atom = found.items[random_below(state, (int64_t)found.count)];
    if (!is_atom(atom) || atom->type->kind != TYPE_TENSOR)
        return false;
    DType dtype = atom->type->tensor.dtype;
    int64_t shape[] = {random_below(state, 4), random_below(state, 5), random_below(state, 3)};
    Value value = random_tensor(state, dtype, (int)random_below(state, 4), shape);
    atom->kind = EXPR_VARIABLE;
    atom->variable = variable_new(NULL, atom->location, type_tensor(dtype, RANK_UNKNOWN, NULL));
    Bindings bindings = {0}, rest = body_bindings(function->function.body);
    PUSH(bindings, (Binding){atom->variable, expr_constant(value, atom->location)});
    EACH(i, rest)
        PUSH(bindings, rest.items[i]);
    function->function.body = expr_block(bindings, body_result(function->function.body));
    return true;
}

static void a_wrong_shape_does_no_harm(void) {
    enum { ONE_NATIVE_IN = 8 };
    Definitions entries = loaded(fixture(1))->checked->definitions;
    uint64_t state = 2;
    for (uint64_t done = 0; done < seed_count(300);) {
        Module *module = extract_program(entries.items[done % entries.count]);
        Definitions all = module->definitions;
        if (!plant_wrong_shape(all.items[random_below(&state, (int64_t)all.count)]->function,
                               &state))
            continue;
        verify_tree(module);
        run_every_way(all.items[0], random_below(&state, ONE_NATIVE_IN) == 0);
        done++;
    }
}

static Expr *first_of_kind(const Module *module, ExprKind kind) {
    return first_of(main_body(module), kind, NULL);
}

static Module *normal(const char *text) {
    Module *module = optimise(checked_main(text), pass_find("normalise"));
    verify_tree(module);
    return module;
}

static void wrong_structures_are_rejected(void) {
    Module *module = normal("def @main(%t: (int32, int32)) { %t.1 }");
    first_of_kind(module, EXPR_FIELD)->field = 2;
    expect_failure(verify, module, "lacks the part");

    module = normal("def @main(%a: int32, %b: float32) { (%a, %b) }");
    Exprs fields = first_of_kind(module, EXPR_TUPLE)->operands;
    fields.items[0]->variable = fields.items[1]->variable;
    expect_failure(verify, module, "float32 is used as int32");

    module = normal("def @main(%a: int32) { let %b = %a + %a; %b * %b }");
    first_of_kind(module, EXPR_OPERATOR)->operands.items[0]->variable =
        first_of_kind(module, EXPR_BLOCK)->block.bindings.items[0].variable;
    expect_failure(verify, module, "out of scope");

    module = normal("def @f(%a: int32, %b: int32) { %a } def @main() { @f(1, 2) }");
    first_of_kind(module, EXPR_CALL)->operands.count--;
    expect_failure(verify, module, "a call does not fit");

    module = normal("def @main(%a: int32) { (%a,) }");
    first_of_kind(module, EXPR_TUPLE)->kind = EXPR_CONTINUE;
    expect_failure(verify, module, "outside a loop");

    module = normal("def @main(%a: Option[int32]) { match (%a) { Some(%x) => %x, None => 0 } }");
    first_of_kind(module, EXPR_MATCH)->match.arms.items[0].pattern->fields.count = 0;
    expect_failure(verify, module, "wrong number of fields");

    // Otherwise %g could turn an A into whatever its caller asks for.
    module = normal("def @main[A](%a: A) { let %g = fn (%x: int32) { %a }; %g(1) }");
    Function *outer = &module->definitions.items[0]->function->function;
    outer->body->block.bindings.items[0].value->function.generics = outer->generics;
    expect_failure(verify, module, "captures a value of its own type parameter");
}

// One tuple that holds an empty list, as a list of each of `*count` types.
static void use_a_constant_at_types(void *count) {
    Text text = {0};
    for (int i = 0; i < *(int *)count; i++)
        text_format(&text, "type T%d { C%d }", i, i);
    text_add(&text, "def @main(");
    for (int i = 0; i < *(int *)count; i++)
        text_format(&text, "%%x%d: (List[T%d],),", i, i);
    text_add(&text, ") { 0 }");
    Variables uses = LAST(normal(text_string(&text))->definitions)->function->function.parameters;
    Value constant = value_tuple(tuple_new(1, (Value[]){value_list(NULL)}));
    Structures known = {0};
    EACH(i, uses)
        assert_true(
            value_has_structure(&known, constant, structure_of(&known, uses.items[i]->type)));
}

static void a_constant_has_at_most_a_thousand_types(void) {
    use_a_constant_at_types(&(int){1000});
    expect_failure(use_a_constant_at_types, &(int){1001}, "limit of 1000 types");
}

RUN_TESTS(TEST(random_programs_survive_the_trip), TEST(any_other_damage_is_refused),
          TEST(weights_must_fit_their_parameters), TEST(wrong_structures_are_rejected),
          TEST(damage_with_a_good_checksum_does_no_harm), TEST(a_wrong_shape_does_no_harm),
          TEST(a_constant_has_at_most_a_thousand_types))
