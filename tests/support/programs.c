// Running Relay text in tests, and comparing what comes of it.
#include "tests/support/programs.h"

#include "interp/interp.h"
#include "lang/parse/parser.h"
#include "runtime/list.h"
#include "runtime/show/show.h"
#include "tests/support/native.h"
#include "typecheck/typecheck.h"
#include "vm/vm.h"

#include <math.h>

Definition *checked_main(const char *text) {
    Error *warnings = NULL;
    Module *parsed = parse_module(source_new("test.relay", text, strlen(text)));
    return module_find(check_module(parsed, &warnings), "main");
}

typedef struct Run {
    const Definition *entry;
    Instance *instance;
    const Value *arguments;
    Value result;
} Run;

static void run_to_end(void *context) {
    Run *run = context;
    Stop *stop = NEW(Stop);
    run->result = run->instance ? vm_run(run->instance, run->arguments, stop)
                                : interpret(run->entry, run->arguments, stop);
}

static Outcome outcome_of(Run run) {
    const Error *fault = protect(run_to_end, &run);
    return (Outcome){run.result, fault};
}

Outcome interpreted(const Definition *entry, const Value *arguments) {
    return outcome_of((Run){.entry = entry, .arguments = arguments});
}

Outcome outcome_of_instance(Instance *instance, const Value *arguments) {
    return outcome_of((Run){.instance = instance, .arguments = arguments});
}

Outcome executed(const Module *module, const Value *arguments) {
    return outcome_of_instance(vm_instantiate(vm_compile(module), reference_jit()), arguments);
}

static bool same_tensor(const Tensor *a, const Tensor *b) {
    if (a->dtype != b->dtype ||
        !string_equal(shape_string(a->rank, a->shape), shape_string(b->rank, b->shape)))
        return false;
    double tolerance = dtype_is_float(a->dtype) ? 1e-4 : 0;
    for (int64_t i = 0; i < a->count; i++) {
        double left = element_to_double(a->dtype, tensor_element(a, i));
        double right = element_to_double(b->dtype, tensor_element(b, i));
        if (!(fabs(left - right) <= tolerance * (1 + fabs(left))))
            return false;
    }
    return true;
}

static bool same_value(Value a, Value b);

static bool same_values(const Value *a, const Value *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!same_value(a[i], b[i]))
            return false;
    return true;
}

static bool same_value(Value a, Value b) {
    if (a.kind != b.kind)
        return false;
    switch (a.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: return same_tensor(value_to_tensor(a), value_to_tensor(b));
    case VALUE_TUPLE:
        return a.tuple->count == b.tuple->count &&
               same_values(a.tuple->fields, b.tuple->fields, a.tuple->count);
    case VALUE_DATA:
        return a.data->tag == b.data->tag &&
               same_values(a.data->fields, b.data->fields, a.data->tag->field_count);
    case VALUE_LIST:
        return list_length(a.list) == list_length(b.list) &&
               same_values(list_to_array(a.list), list_to_array(b.list), list_length(a.list));
    case VALUE_REF: return same_value(*a.ref, *b.ref);
    case VALUE_CLOSURE: break;
    }
    return false;
}

static size_t line_of(const Error *fault) {
    return location_is_users(fault->location) ? location_position(fault->location).line : 0;
}

static bool same_outcome(Outcome a, Outcome b) {
    if (a.fault || b.fault)
        return a.fault && b.fault && line_of(a.fault) == line_of(b.fault);
    return same_value(a.value, b.value);
}

void require_same_outcome(const char *text, Outcome expected, Outcome found) {
    if (!same_outcome(expected, found))
        fail(NOWHERE, "%s\nexpected %s\nbut found %s", text, outcome_string(expected),
             outcome_string(found));
}

const char *outcome_string(Outcome outcome) {
    if (outcome.fault)
        return string_format("line %zu: %s", line_of(outcome.fault), outcome.fault->message);
    Text text = {0};
    show_value(&text, outcome.value);
    return text_string(&text);
}
