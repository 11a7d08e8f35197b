// Operators for trying things out: seeded random tensors, and `assert_close`.
//
// A random tensor is a pure function of its seed. Element i comes from SplitMix64's output number
// i, or 2i and 2i + 1, by arithmetic that IEEE 754 fixes to the bit, so it is the same on every
// machine whatever its C library.
#include "ops/elements.h"

#include <math.h>

// ---- random.uniform and random.normal

typedef struct Random {
    OptionalInteger seed;
    Integers shape;
    DType dtype;
    double low, high, mean, scale;
} Random;

static const AttributeSpec uniform_specs[] = {
    SPEC_REQUIRED(Random, shape), SPEC_OPTIONAL(Random, seed),           SPEC_REAL(Random, low, 0),
    SPEC_REAL(Random, high, 1),   SPEC_STRING(Random, dtype, "float32"),
};
static const AttributeSpec normal_specs[] = {
    SPEC_REQUIRED(Random, shape), SPEC_OPTIONAL(Random, seed),           SPEC_REAL(Random, mean, 0),
    SPEC_REAL(Random, scale, 1),  SPEC_STRING(Random, dtype, "float32"),
};

static const char *prepare_normal(void *settings) {
    const Random *random = settings;
    if (!dtype_is_float(random->dtype))
        return "dtype must be a float type";
    return random->scale >= 0 ? NULL : "scale must not be negative";
}

static const char *prepare_uniform(void *settings) {
    const Random *random = settings;
    bool is_range = random->low < random->high && isfinite(random->high - random->low);
    return is_range ? prepare_normal(settings) : "low must be less than high, and both finite";
}

static void rule_random(Call *call) {
    const Random *random = call->settings;
    if (random->seed.is_given == (call->operand_count == 1))
        reject(call, "it takes one seed, as in %s(1, shape=[2, 3])", call->row->name);
    if (call->operand_count) {
        require_single(call, 0, "the seed");
        require_class(call, 0, ON_INTEGERS, "the seed");
    }
    give(call, random->dtype, shape_from(call, random->shape.count, random->shape.items));
}

static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

// In [0, 1). The seed is mixed first, so that no two seeds give shifted copies of one sequence.
static double draw(const Call *call, uint64_t index) {
    const Random *random = call->settings;
    uint64_t start =
        mix((uint64_t)(call->operand_count ? tensor_element(call->operands[0], 0).integer
                                           : random->seed.value));
    return (double)(mix(start + (index + 1) * 0x9e3779b97f4a7c15U) >> 11) * 0x1p-53;
}

static void compute_uniform(const Call *call, Tensor *result) {
    const Random *random = call->settings;
    for (int64_t i = 0; i < result->count; i++) {
        set_real(result, i, random->low + (random->high - random->low) * draw(call, i));
        if (real_at(result, i) >= random->high) // by rounding
            set_real(result, i, random->low);
    }
}

// The series of 2 atanh((m - 1) / (m + 1)), for a mantissa m near 1.
static double portable_log(double x) {
    int exponent;
    double mantissa = frexp(x, &exponent);
    if (mantissa < M_SQRT1_2) {
        mantissa *= 2;
        exponent--;
    }
    double ratio = (mantissa - 1) / (mantissa + 1), sum = 0;
    for (int odd = 21; odd > 0; odd -= 2)
        sum = sum * ratio * ratio + 1.0 / odd;
    return 2 * ratio * sum + exponent * M_LN2;
}

// Taylor's series, for an angle within a quarter turn of zero.
static double portable_sin(double angle) {
    double sum = 1;
    for (int odd = 21; odd > 1; odd -= 2)
        sum = 1 - sum * angle * angle / (odd * (odd - 1));
    return angle * sum;
}

// Box and Muller's transform, for which half a turn gives every value of the sine.
static void compute_normal(const Call *call, Tensor *result) {
    const Random *random = call->settings;
    for (int64_t i = 0; i < result->count; i++) {
        double radius = sqrt(-2 * portable_log(1 - draw(call, 2 * i)));
        double sine = portable_sin(M_PI * (draw(call, 2 * i + 1) - 0.5));
        set_real(result, i, random->mean + random->scale * radius * sine);
    }
}

// ---- assert_close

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
        .name = "random.uniform",
        .help = "random.uniform(seed): numbers from low up to high, the same for the same seed",
        .most_arguments = 1,
        ATTRIBUTES(Random, uniform_specs),
        .prepare = prepare_uniform,
        .rule = rule_random,
        .compute = compute_uniform,
    },
    {
        .name = "random.normal",
        .help = "random.normal(seed): normally distributed numbers, the same for the same seed",
        .most_arguments = 1,
        ATTRIBUTES(Random, normal_specs),
        .prepare = prepare_normal,
        .rule = rule_random,
        .compute = compute_normal,
    },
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

const Family explore_family = {rows, COUNT_OF(rows)};
