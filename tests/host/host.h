// What the tests of baton.h share. They are hosts: they link the shared library and nothing else
// of Baton's.
#pragma once

#include "api/baton.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define FLOAT32 ((DLDataType){kDLFloat, 32, 1})
#define INT32 ((DLDataType){kDLInt, 32, 1})
#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define VALUES(...) ((baton_value *const[]){__VA_ARGS__})

#define TEST(name) static void name(__attribute__((unused)) void **state)

static inline baton_model *load_text(const char *text, const char *const *options) {
    baton_error *error = NULL;
    baton_model *model = baton_load_memory("test.relay", text, strlen(text), options, &error);
    if (!model)
        fail_msg("%s", error->report);
    return model;
}

static inline DLTensor describe(void *data, DLDataType dtype, int rank, int64_t *shape) {
    return (DLTensor){data, {kDLCPU, 0}, rank, dtype, shape, NULL, 0};
}

static inline baton_value *floats(float *data, int64_t count) {
    DLTensor tensor = describe(data, FLOAT32, 1, &count);
    return baton_tensor(&tensor, NULL);
}

static inline baton_value *integer(int32_t *data) {
    DLTensor tensor = describe(data, INT32, 0, NULL);
    return baton_tensor(&tensor, NULL);
}

// Frees the value.
static inline void expect_text(baton_value *value, const char *wanted) {
    assert_non_null(value);
    char *text = baton_value_text(value, NULL);
    assert_string_equal(text, wanted);
    baton_free(text);
    baton_value_free(value);
}

// Frees the error.
static inline void expect_error(baton_error **error, baton_cause cause, const char *words) {
    assert_non_null(*error);
    if (!strstr((*error)->message, words))
        fail_msg("expected \"%s\" in \"%s\"", words, (*error)->message);
    assert_int_equal((*error)->cause, cause);
    baton_error_free(*error);
    *error = NULL;
}

static inline baton_value *call_main(const baton_model *model, baton_value *const *arguments,
                                     size_t count, baton_error **error) {
    return baton_call(baton_find(model, "main", NULL), arguments, count, NULL, error);
}
