#include "tests/support/native.h"

#include "base/safepoint.h"
#include "passes/passes.h"
#include "tests/support/programs.h"

#include <math.h>

// The cache is tiny, so that small products are split into blocks.
Target test_target(size_t index) {
    static const int sizes[TEST_TARGET_COUNT][2] = {{16, 16}, {16, 32}, {32, 16}, {64, 32}};
    const int *size = sizes[index % TEST_TARGET_COUNT];
    return (Target){.vector_bytes = size[0],
                    .vector_registers = size[1],
                    .cache_bytes = 16 << 10,
                    .likes_streams = index % 2};
}

Jit *reference_jit(void) {
    Jit *jit = jit_new(JIT_NEVER, NULL, 1);
    jit->stock = NULL;
    return jit;
}

void jit_close(Jit *jit) {
    while (jit_is_compiling(jit))
        safepoint_pause();
    if (jit->codegen->session)
        jit->codegen->backend->close(jit->codegen->session);
    *jit->codegen = (Codegen){0};
    *jit = (Jit){.mode = JIT_NEVER, .codegen = jit->codegen};
}

Jit *sharing_all(Jit *jit, int threads) {
    jit->backoff = NULL;
    jit->threading.threads = threads;
    jit->threading.least_nanoseconds = 1e-3;
    return jit;
}

static Native program_on(const char *text, Jit *jit) {
    const Definition *entry = checked_main(text);
    const Executable *executable = vm_compile(optimise(entry, NULL));
    Native native = {text, entry, jit, vm_instantiate(executable, jit), NULL};
    if (jit->mode == JIT_ALWAYS && jit->stock) {
        Jit *never = jit_sibling(jit, JIT_NEVER, false);
        never->backoff = NULL;
        native.stock =
            NEW_WITH(Native, text, entry, never, vm_instantiate(executable, never), NULL);
    }
    return native;
}

Native native_program(const char *text, JitMode mode, Target target) {
    return program_on(text, jit_for_target(mode, target));
}

Native threaded_program(const char *text, Target target, int threads) {
    return program_on(text, sharing_all(jit_for_target(JIT_ALWAYS, target), threads));
}

Value native_run(const Native *native, const Value *arguments) {
    return vm_run(native->instance, arguments, &(Stop){NULL});
}

static bool is_close(double expected, double found, double tolerance) {
    if (isnan(expected) || isnan(found))
        return isnan(expected) && isnan(found);
    if (tolerance == 0 || isinf(expected))
        return expected == found && !signbit(expected) == !signbit(found);
    return fabs(expected - found) <= tolerance * (1 + fabs(expected));
}

static void compare_tensors(const Tensor *a, const Tensor *b, double tolerance, size_t field) {
    const char *expected_shape = shape_string(a->rank, a->shape);
    if (a->dtype != b->dtype || !string_equal(expected_shape, shape_string(b->rank, b->shape)))
        fail(NOWHERE, "result %zu is no %s of shape %s", field, dtype_name(a->dtype),
             expected_shape);
    for (int64_t i = 0; i < a->count; i++) {
        Element expected = tensor_element(a, i), found = tensor_element(b, i);
        double x = element_to_double(a->dtype, expected), y = element_to_double(a->dtype, found);
        if (dtype_is_float(a->dtype) ? !is_close(x, y, tolerance)
                                     : expected.integer != found.integer)
            fail(NOWHERE, "result %zu of shape %s has %.9g at %lld, not %.9g", field,
                 expected_shape, y, (long long)i, x);
    }
}

static void compare_values(Value a, Value b, double tolerance, size_t field) {
    if (a.kind != b.kind || (a.kind == VALUE_SCALAR && !dtype_is_float(a.dtype) &&
                             a.scalar.integer != b.scalar.integer))
        fail(NOWHERE, "result %zu differs", field);
    if (value_is_tensor(a))
        compare_tensors(value_to_tensor(a), value_to_tensor(b), tolerance, field);
    else if (a.kind != VALUE_TUPLE)
        fail(NOWHERE, "result %zu is no tensor or tuple, so it cannot be compared", field);
    for (size_t i = 0; a.kind == VALUE_TUPLE && i < a.tuple->count; i++)
        compare_values(a.tuple->fields[i], b.tuple->fields[i], tolerance, i);
}

typedef struct Check {
    const Native *native;
    const Value *arguments;
    double tolerance;
    Outcome expected, found;
} Check;

static void run_natively(void *context) {
    Check *check = context;
    check->found.value = native_run(check->native, check->arguments);
}

static void compare_outcomes(void *context) {
    const Check *check = context;
    if (!check->expected.fault && !check->found.fault)
        compare_values(check->expected.value, check->found.value, check->tolerance, 0);
    else if (!string_equal(outcome_string(check->expected), outcome_string(check->found)))
        fail(NOWHERE, "expected %s\nbut found %s", outcome_string(check->expected),
             outcome_string(check->found));
}

static size_t check_against(Outcome expected, const Native *native, const Value *arguments,
                            double tolerance) {
    size_t calls = native->jit->calls;
    Check check = {native, arguments, tolerance, .expected = expected};
    check.found.fault = protect(run_natively, &check);
    const Error *error = protect(compare_outcomes, &check);
    if (error)
        fail(NOWHERE, "%s\nwith %s vectors of %d bytes: %s", native->text,
             native->jit->mode == JIT_NEVER ? "stock" : "compiled",
             native->jit->graph.target.vector_bytes, error->message);
    return native->jit->calls - calls;
}

size_t native_check(const Native *native, const Value *arguments, double tolerance) {
    Outcome expected = interpreted(native->entry, arguments);
    size_t calls = check_against(expected, native, arguments, tolerance);
    if (native->stock && check_against(expected, native->stock, arguments, tolerance) < calls)
        fail(NOWHERE, "%s\nlacks stock kernels", native->text);
    return calls;
}

void native_check_alike(const Native *native, const Native *other, const Value *arguments) {
    Check check = {native, .arguments = arguments};
    check.found.fault = protect(run_natively, &check);
    check_against(check.found, other, arguments, 0);
    if (native->stock)
        native_check_alike(native->stock, other->stock, arguments);
}
