// What every unit test includes: cmocka, and ways to meet Baton's errors.
#pragma once

#include "base/error.h"

#include <setjmp.h>

#include <cmocka.h>

// cmocka's `fail()` would hide Baton's function of that name.
#undef fail

// Runs `body(context)`, which must fail with a message that holds `words`.
const Error *expect_failure(void (*body)(void *context), void *context, const char *words);

// Runs the test whose address is in `*state`, and fails it on an error that it does not catch.
void run_protected(void **state);

// A test is a `static void name(void)`.
#define TEST(function)                                                                             \
    {                                                                                              \
#function, run_protected, NULL, NULL, &(void (*)(void)) { function }                       \
    }

// Defines `main`: RUN_TESTS(TEST(first), TEST(second))
#define RUN_TESTS(...)                                                                             \
    int main(void) {                                                                               \
        memory_start();                                                                            \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL);                           \
    }
