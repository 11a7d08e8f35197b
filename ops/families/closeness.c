// `assert_close`, which compares a tensor with the expected one.
#include "ops/elements.h"

#include <math.h>

typedef struct Tolerance {
    double rtol, atol;
} Tolerance;

static const AttributeSpec tolerance_specs[] = {
    SPEC_REAL(Tolerance, rtol, 1e-5),
    SPEC_REAL(Tolerance, atol, 1e-6),
};

static const char *prepare_tolerance(void *settings) {
    const Tolerance *tolerance = settings;
    return tolerance->rtol >= 0 && tolerance->atol >= 0 ? NULL : "a tolerance must not be negative";
}

static bool is_close(const Tolerance *tolerance, const Tensor *actual, const Tensor *expected,
                     int64_t index) {
    if (!dtype_is_float(actual->dtype))
        return tensor_element(actual, index).integer == tensor_element(expected, index).integer;
    double a = real_at(actual, index), b = real_at(expected, index);
    if (!isfinite(a) || !isfinite(b))
        return a == b || (isnan(a) && isnan(b));
    return fabs(a - b) <= tolerance->atol + tolerance->rtol * fabs(b);
}

// "element [1, 2]", or "the value" of a scalar.
static const char *element_name(const Tensor *tensor, int64_t index) {
    const char *indices = "]";
    for (int axis = tensor->rank - 1; axis >= 0; index /= tensor->shape[axis--])
        indices = string_format("%s%lld%s", axis ? ", " : "",
                                (long long)(index % tensor->shape[axis]), indices);
    return tensor->rank ? string_format("element [%s", indices) : "the value";
}

static const char *element_text(const Tensor *tensor, int64_t index) {
    Text text = {0};
    element_print(&text, tensor->dtype, tensor_element(tensor, index));
    return text_string(&text);
}

static void require_same_shape(const Call *call) {
    Shape actual = operand_shape(call, 0), expected = operand_shape(call, 1);
    if (shapes_differ(actual, expected))
        reject(call, "the shape is %s, but %s is expected", shape_text(actual),
               shape_text(expected));
}

static void rule_assert_close(Call *call) {
    require_same_dtype(call, 0, 1);
    require_same_shape(call);
    give(call, DTYPE_BOOL, (Shape){0});
}

static void compute_assert_close(const Call *call, Tensor *result) {
    const Tensor *actual = call->operands[0], *expected = call->operands[1];
    int64_t first = 0, count = 0;
    for (int64_t i = 0; i < actual->count; i++)
        if (!is_close(call->settings, actual, expected, i) && !count++)
            first = i;
    if (count)
        reject(call, "%s is %s, but %s is expected; %lld of %lld differ%s",
               element_name(actual, first), element_text(actual, first),
               element_text(expected, first), (long long)count, (long long)actual->count,
               count == 1 ? "s" : "");
    set_element(result, 0, (Element){.integer = true});
}

static const Operator rows[] = {
    {
        .name = "assert_close",
        .help =
            "assert_close(actual, expected): True, or stops at the first element that is off by "
            "more than atol + rtol * |expected|",
        ARGUMENTS(2),
        .traits = TRAIT_EFFECT,
        ATTRIBUTES(Tolerance, tolerance_specs),
        .prepare = prepare_tolerance,
        .rule = rule_assert_close,
        .compute = compute_assert_close,
    },
};

const Family closeness_family = {rows, COUNT_OF(rows)};
