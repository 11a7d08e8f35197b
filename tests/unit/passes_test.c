// The list of passes. What they compute is compared in differential_test.c.
#include "lang/print/printer.h"
#include "tests/support/differential.h"
#include "tests/support/testing.h"

static void passes_leave_the_checked_program_alone(void) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        Module module = {0};
        PUSH(module.definitions, checked_main(random_program(seed).text));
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

RUN_TESTS(TEST(passes_leave_the_checked_program_alone), TEST(each_pass_is_found_by_its_name))
