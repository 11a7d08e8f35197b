// Compiled files give what their sources give, and no damage to one does more than cause an error.
#include "base/report.h"
#include "driver/callable.h"
#include "driver/compiled.h"
#include "lang/print/printer.h"
#include "migration/format.h"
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

static Image compiled(const Definition *entry) {
    Image image = {0};
    image.bytes = (char *)compiled_bytes(&(Contents){.exports = {&(Export){.entry = entry}, 1, 1}},
                                         &image.size);
    return image;
}

static Image copy_of(Image image) {
    return (Image){memcpy(allocate_aligned(image.size), image.bytes, image.size), image.size, NULL};
}

static Image fixture(void) {
    Image image = {0};
    image.bytes = file_read("tests/compiled/version-1.bvm", &image.size);
    return image;
}

static void load(void *context) {
    Image *image = context;
    image->program = compiled_load("test.bvm", image->bytes, image->size);
}

static Definitions entries_of(Image image) {
    load(&image);
    return image.program->checked->definitions;
}

static void repair_checksum(Image image) {
    size_t start = offsetof(Header, size);
    ((Header *)image.bytes)->checksum = checksum_add(0, image.bytes + start, image.size - start);
}

static const char *report_of(Outcome outcome) {
    Text text = {0};
    if (outcome.fault)
        report_errors_as(&text, outcome.fault, REPORT_TEXT);
    else
        show_json(&text, outcome.value);
    return text_string(&text);
}

// Without the constants' numbers, since a file keeps equal tensors once.
static const char *text_of(const Definition *entry) {
    Text whole = {0}, text = {0};
    print_module_with_types(&whole, extract_program(entry));
    const char *rest = text_string(&whole);
    for (const char *constant; (constant = strstr(rest, "meta[")); rest = strchr(constant, ' '))
        text_add_bytes(&text, rest, (size_t)(constant - rest));
    text_add(&text, rest);
    return text_string(&text);
}

static void random_programs_survive_the_trip(void) {
    for (uint64_t seed = 0; seed < seed_count(150); seed++) {
        RandomProgram program = random_program(seed);
        const Definition *source = random_entry(&program);
        const Value *arguments = random_arguments(&program, 0);
        const Module *optimised = optimise(source, NULL);
        Image image = compiled(source);
        const Definition *entry = entries_of(image).items[0];
        Instance *instance = vm_instantiate(entry->executable, jit_new(JIT_NEVER, NULL, 1));
        assert_string_equal(report_of(outcome_of_instance(instance, arguments)),
                            report_of(executed(optimised, arguments)));
        assert_string_equal(report_of(interpreted(entry, arguments)),
                            report_of(interpreted(optimised->definitions.items[0], arguments)));
        assert_string_equal(text_of(entry), text_of(optimised->definitions.items[0]));
        Image again = compiled(entry);
        assert_int_equal(again.size, image.size);
        assert_memory_equal(again.bytes, image.bytes, image.size);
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

static void damage(Image image, uint64_t *state) {
    int64_t end = (int64_t)((const Header *)image.bytes)->data;
    for (int64_t left = 1 + random_below(state, 5) / 3; left; left--) {
        char *byte = &image.bytes[random_below(state, end)];
        int64_t how = random_below(state, 4);
        *byte = (char)(how == 0   ? random_below(state, 256)
                       : how == 1 ? image.bytes[random_below(state, end)]
                                  : *byte + random_below(state, 7) - 3);
    }
    repair_checksum(image);
}

static void damage_with_a_good_checksum_does_no_harm(void) {
    enum { ONE_NATIVE_IN = 100 };
    Definitions entries = entries_of(fixture());
    uint64_t state = 1, count = seed_count(400), loaded = 0;
    EACH(i, entries) {
        Image whole = compiled(entries.items[i]);
        for (uint64_t round = 0; round < count; round++) {
            Image image = copy_of(whole);
            damage(image, &state);
            const Error *refusal = protect(load, &image);
            if (refusal) {
                assert_non_null(string_after(refusal->message, "cannot load test.bvm: "));
                continue;
            }
            print_module_with_types(&(Text){0}, image.program->compiled);
            run_every_way(image.program->checked->definitions.items[0],
                          ++loaded % ONE_NATIVE_IN == 0);
        }
    }
    assert_in_range(loaded, count * entries.count / 10, count * entries.count * 9 / 10);
}

static void any_other_damage_is_refused(void) {
    Image whole = compiled(checked_main("def @main(%x: int32) { [1, 2, 3] * %x }"));
    for (size_t at = 0; at < whole.size; at++) {
        Image image = copy_of(whole);
        image.bytes[at] ^= 1;
        expect_failure(load, &image, "cannot load test.bvm: it ");
        image.bytes[at] ^= 1;
        image.size = at;
        expect_failure(load, &image, at < sizeof FORMAT_MAGIC - 1 ? "not a .bvm" : "truncated");
    }
}

// ---- Wrong trees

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
    Definitions entries = entries_of(fixture());
    uint64_t state = 2;
    for (uint64_t done = 0; done < seed_count(300);) {
        Module *module = extract_program(entries.items[done % entries.count]);
        Definitions all = module->definitions;
        if (!plant_wrong_shape(all.items[random_below(&state, (int64_t)all.count)]->function,
                               &state))
            continue;
        verify_tree(module);
        all.items[0]->executable = NULL;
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
          TEST(wrong_structures_are_rejected), TEST(damage_with_a_good_checksum_does_no_harm),
          TEST(a_wrong_shape_does_no_harm), TEST(a_constant_has_at_most_a_thousand_types))
