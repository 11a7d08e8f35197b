#include "tests/support/derivatives.h"

#include "driver/callable.h"
#include "lang/print/printer.h"
#include "passes/passes.h"
#include "runtime/list.h"
#include "tests/support/native.h"
#include "tests/support/programs.h"
#include "tests/support/verify.h"

#include <math.h>

static const double STEP = 1e-6, TOLERANCE = 2e-5;
static const double STEEPEST = 1e4; // a greater slope may be that of a staircase

static bool is_floats(Value value) {
    return value_is_tensor(value) && value_to_tensor(value)->dtype == DTYPE_FLOAT64;
}

// Adds `times` a random number to each float. The same state gives the same numbers.
typedef struct Shift {
    uint64_t state;
    double kept, times;
} Shift;

static Value shift(Shift *by, Value value) {
    if (is_floats(value)) {
        Tensor *copy = tensor_copy(value_to_tensor(value));
        for (double *at = copy->data; at < (double *)copy->data + copy->count; at++)
            *at = (by->kept ? *at : 0) +
                  by->times * (double)random_between(&by->state, -999, 999) / 1000;
        return value_tensor(copy);
    }
    size_t count = value_is_tensor(value) ? 0 : value_part_count(value);
    if (!count)
        return value;
    Value *parts = duplicate(value_parts(value), count * sizeof(Value));
    for (size_t i = 0; i < count; i++)
        parts[i] = shift(by, parts[i]);
    return value.kind == VALUE_LIST    ? value_list(list_from_array(parts, (int64_t)count))
           : value.kind == VALUE_TUPLE ? value_tuple(tuple_new(count, parts))
                                       : value_data(data_new(value.data->tag, parts));
}

// NaN unless the two have one structure. `size` gathers the magnitudes of the terms.
static double dot(Value a, Value b, double *size) {
    double sum = 0;
    if (value_is_tensor(a)) {
        const Tensor *left = value_to_tensor(a), *right = value_to_tensor(b);
        if (!tensor_alike(left, right))
            return NAN;
        for (int64_t i = 0; is_floats(a) && i < left->count; i++) {
            double term = ((double *)left->data)[i] * ((double *)right->data)[i];
            sum += term;
            *size += fabs(term);
        }
        return sum;
    }
    size_t count = value_part_count(a);
    if (count != value_part_count(b) ||
        (a.kind == VALUE_DATA && a.data->tag->index != b.data->tag->index))
        return NAN;
    const Value *left = count ? value_parts(a) : NULL, *right = count ? value_parts(b) : NULL;
    for (size_t i = 0; i < count; i++)
        sum += dot(left[i], right[i], size);
    return sum;
}

const char *differentiable_text(Differentiable function) {
    return string_format("%s\ndef @main(%s) { %s }", function.declarations, function.parameters,
                         function.body);
}

static Differentiable with_cotangent(Differentiable function, const Definition *entry,
                                     Value cotangent) {
    const char *name = string_format("%%d%zu", function.arguments.count);
    Differentiable gradient = {function.declarations,
                               string_format("%s, %s: %s", function.parameters, name,
                                             type_string(entry->function->function.result)),
                               string_format("%s, %s", function.names, name),
                               string_format("vjp(fn (%s) { %s })(%s, %s).1", function.parameters,
                                             function.body, function.names, name),
                               {0}};
    PUSH_ALL(gradient.arguments, function.arguments);
    PUSH(gradient.arguments, cotangent);
    return gradient;
}

static Value random_like(uint64_t *state, Value value) {
    return shift(&(Shift){(uint64_t)random_below(state, INT32_MAX), 0, 1}, value);
}

Differentiable gradient_of(uint64_t *state, Differentiable function) {
    const Definition *entry = checked_main(differentiable_text(function));
    Value result = interpreted(interpretable(entry), function.arguments.items).value;
    return with_cotangent(function, entry, random_like(state, result));
}

static Module *verified_passes(const Definition *entry) {
    Module *module = extract_program(entry);
    for (size_t i = 0; i < pass_count(); i++) {
        pass_run(pass_at(i), module);
        verify_module(module);
    }
    return module;
}

typedef struct Trial {
    const char *text;
    const Value *arguments;
    bool is_native;
    Outcome outcomes[3];
} Trial;

static void run_everywhere(void *context) {
    Trial *trial = context;
    const Definition *entry = checked_main(trial->text);
    trial->outcomes[0] = interpreted(interpretable(entry), trial->arguments);
    trial->outcomes[1] = executed(verified_passes(entry), trial->arguments);
    if (trial->is_native) {
        Native native = native_program(trial->text, JIT_ALWAYS, test_target(2));
        trial->outcomes[2] = outcome_of_instance(native.instance, trial->arguments);
    }
}

bool check_gradient(uint64_t *state, Differentiable function, bool is_native) {
    const Definition *entry = checked_main(differentiable_text(function)),
                     *runnable = interpretable(entry);
    Value point = value_tuple(tuple_new(function.arguments.count, function.arguments.items));
    uint64_t direction = (uint64_t)random_below(state, INT32_MAX);
    Value cotangent = value_unit();
    double heights[3], height_size = 0; // at the point, ahead of it and behind it
    for (int i = 0; i < 3; i++) {
        Value moved = shift(&(Shift){direction, 1, (double[]){0, STEP, -STEP}[i]}, point);
        Outcome outcome = interpreted(runnable, moved.tuple->fields);
        if (outcome.fault)
            return false;
        cotangent = i ? cotangent : random_like(state, outcome.value);
        heights[i] = dot(outcome.value, cotangent, &height_size);
    }
    double ahead = (heights[1] - heights[0]) / STEP, behind = (heights[0] - heights[2]) / STEP;
    if (!(fabs(ahead - behind) <= TOLERANCE * (1 + fabs(ahead)) && fabs(ahead) < STEEPEST))
        return false;

    Differentiable gradient = with_cotangent(function, entry, cotangent);
    Trial trial = {differentiable_text(gradient), gradient.arguments.items, .is_native = is_native};
    const Error *error = protect(run_everywhere, &trial);
    for (int i = 0; i < 2 + is_native; i++) {
        error = error ? error : trial.outcomes[i].fault;
        if (error)
            fail(NOWHERE, "%s\nfails: %s", trial.text, error->message);
        double size = 1 + height_size * 1e-3;
        double slope = dot(trial.outcomes[i].value, shift(&(Shift){direction, 0, 1}, point), &size);
        if (!(fabs(slope - (ahead + behind) / 2) <= TOLERANCE * size))
            fail(NOWHERE, "%s\nhas the slope %g on executor %d, but should have %g", trial.text,
                 slope, i, ahead);
    }
    return true;
}
