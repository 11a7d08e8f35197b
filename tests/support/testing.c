#include "tests/support/testing.h"

#include "base/report.h"

const Error *expect_failure(void (*body)(void *context), void *context, const char *words) {
    const Error *error = protect(body, context);
    if (!error)
        fail(NOWHERE, "expected an error with \"%s\", but there was none", words);
    if (!strstr(error->message, words))
        fail(NOWHERE, "expected an error with \"%s\", but it was \"%s\"", words, error->message);
    return error;
}

static void call_test(void *test) { (*(void (**)(void))test)(); }

void run_protected(void **state) {
    const Error *error = protect(call_test, *state);
    if (!error)
        return;
    Text report = {0};
    report_errors_as(&report, error, REPORT_TEXT);
    print_error("%s", text_string(&report));
    assert_null(error);
}
