// Every pass, and the VM behind them, against the interpreter on random programs.
// BATON_SEEDS sets how many there are, and BATON_FIRST_SEED where they start.
#include "lang/printer.h"
#include "passes/passes.h"
#include "tests/support/programs.h"
#include "tests/support/random_program.h"
#include "tests/support/testing.h"
#include "tests/support/verify.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Trial {
    uint64_t seed;
    const char *stage;
    Module *module;
    bool faults;
} Trial;

static void require_same(Outcome expected, Outcome found) {
    if (!same_outcome(expected, found))
        fail(NOWHERE, "expected %s\nbut found %s", outcome_string(expected), outcome_string(found));
}

static void run_trial(void *context) {
    Trial *trial = context;
    const Definition *entry = checked_main(random_program(trial->seed));
    const Value *arguments = random_arguments(trial->seed);
    Outcome before = interpreted(entry, arguments);
    for (size_t i = 0; i < pass_count(); i++) {
        trial->stage = pass_at(i)->name;
        if (i == 0)
            trial->module = optimise(entry, pass_at(i));
        else
            pass_at(i)->run(trial->module);
        verify_module(trial->module);
        Outcome after = interpreted(trial->module->definitions.items[0], arguments);
        if (after.fault || !before.fault) // a fault may vanish
            require_same(before, after);
        before = after;
    }
    trial->stage = "the VM";
    require_same(before, executed(trial->module, arguments));
    trial->faults = before.fault;
}

static void show_failure(const Trial *trial, const Error *error) {
    Text text = {0};
    text_add(&text, random_program(trial->seed));
    if (trial->module)
        print_module(&text, trial->module);
    text_format(&text, "seed %llu, after %s: %s", (unsigned long long)trial->seed, trial->stage,
                outcome_string((Outcome){.fault = error}));
    fprintf(stderr, "%s\n", text_string(&text));
}

static uint64_t setting(const char *name, uint64_t otherwise) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void passes_keep_results_and_faults(void) {
    uint64_t first = setting("BATON_FIRST_SEED", 0), count = setting("BATON_SEEDS", 300);
    uint64_t faults = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        Trial trial = {.seed = seed, .stage = "checking"};
        const Error *error = protect(run_trial, &trial);
        if (error)
            show_failure(&trial, error);
        assert_null(error);
        faults += trial.faults;
    }
    if (count >= 100)
        assert_in_range(faults, count / 50, count / 2);
}

static void passes_leave_the_checked_program_alone(void) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        Module module = {0};
        PUSH(module.definitions, checked_main(random_program(seed)));
        Text before = {0}, after = {0};
        print_module(&before, &module);
        optimise(module.definitions.items[0], NULL);
        print_module(&after, &module);
        assert_string_equal(text_string(&before), text_string(&after));
    }
}

static void each_pass_is_found_by_its_name(void) {
    for (size_t i = 0; i < pass_count(); i++)
        assert_ptr_equal(pass_find(pass_at(i)->name), pass_at(i));
    assert_null(pass_find("no-such-pass"));
}

RUN_TESTS(TEST(passes_keep_results_and_faults), TEST(passes_leave_the_checked_program_alone),
          TEST(each_pass_is_found_by_its_name))
