// Seeded random tensors.
//
// A random tensor is a pure function of its seed. Element i comes from SplitMix64's output number
// i, or 2i and 2i + 1, by arithmetic that IEEE 754 fixes to the bit, so it is the same on every
// machine whatever its C library.
#include "ops/elements.h"
#include "runtime/draws.h"

#include <math.h>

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
static const AttributeSpec uniform_like_specs[] = {
    SPEC_REAL(Random, low, 0), SPEC_REAL(Random, high, 1), SPEC_STRING(Random, dtype, "float32")};
static const AttributeSpec normal_like_specs[] = {
    SPEC_REAL(Random, mean, 0), SPEC_REAL(Random, scale, 1), SPEC_STRING(Random, dtype, "float32")};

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
    if (random->seed.is_given == (call->operand_count > 0))
        reject(call, "it takes one seed, as in %s(1, shape=[2, 3])", call->row->name);
    if (call->operand_count) {
        require_single(call, 0, "the seed");
        require_class(call, 0, ON_INTEGERS, "the seed");
    }
    give(call, random->dtype,
         call->operand_count == 2 ? operand_shape(call, 1)
                                  : shape_from(call, random->shape.count, random->shape.items));
}

// SplitMix64 steps its state by GAMMA, and mixes that into an output by these rounds.
#define GAMMA 0x9e3779b97f4a7c15U
static const struct {
    int shift;
    uint64_t factor;
} ROUNDS[] = {{30, 0xbf58476d1ce4e5b9U}, {27, 0x94d049bb133111ebU}, {31, 1}};

// The highest power in the series below, and how many bits of an output a float64 cannot hold.
enum { LAST_POWER = 21, SPARE_BITS = 11 };

static inline uint64_t mix(uint64_t bits) {
    for (size_t i = 0; i < COUNT_OF(ROUNDS); i++)
        bits = (bits ^ bits >> ROUNDS[i].shift) * ROUNDS[i].factor;
    return bits;
}

// The seed is mixed first, so that no two seeds give shifted copies of one sequence.
static uint64_t first_state(const Call *call) {
    const Random *random = call->settings;
    return mix((uint64_t)(call->operand_count ? tensor_element(call->operands[0], 0).integer
                                              : random->seed.value));
}

// In [0, 1).
static double draw(uint64_t start, uint64_t index) {
    return (double)(mix(start + (index + 1) * GAMMA) >> SPARE_BITS) * 0x1p-53;
}

static void compute_uniform(const Call *call, Tensor *result) {
    const Random *random = call->settings;
    uint64_t start = first_state(call);
    for (int64_t i = 0; i < result->count; i++) {
        set_real(result, i, random->low + (random->high - random->low) * draw(start, i));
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
    for (int odd = LAST_POWER; odd > 0; odd -= 2)
        sum = sum * ratio * ratio + 1.0 / odd;
    return 2 * ratio * sum + exponent * M_LN2;
}

// Taylor's series, for an angle within a quarter turn of zero.
static double portable_sin(double angle) {
    double sum = 1;
    for (int odd = LAST_POWER; odd > 1; odd -= 2)
        sum = 1 - sum * angle * angle / (odd * (odd - 1));
    return angle * sum;
}

// Box and Muller's transform, for which half a turn gives every value of the sine.
static void compute_normal(const Call *call, Tensor *result) {
    const Random *random = call->settings;
    uint64_t start = first_state(call);
    for (int64_t i = 0; i < result->count; i++) {
        double radius = sqrt(-2 * portable_log(1 - draw(start, 2 * i)));
        double sine = portable_sin(M_PI * (draw(start, 2 * i + 1) - 0.5));
        set_real(result, i, random->mean + random->scale * radius * sine);
    }
}

// ---- Their lowerings, which repeat the arithmetic above step by step to give the same bits

static Node *word(const Call *call, uint64_t bits) {
    return node_literal(call->graph, DTYPE_UINT64, (Element){.integer = (int64_t)bits});
}

static Node *lower_mix(const Call *call, Node *bits) {
    for (size_t i = 0; i < COUNT_OF(ROUNDS); i++) {
        Node *high = node_apply_real(SCALAR_SHIFT_RIGHT, bits, ROUNDS[i].shift);
        bits = node_apply(SCALAR_XOR, bits, high);
        bits = node_apply(SCALAR_MULTIPLY, bits, word(call, ROUNDS[i].factor));
    }
    return bits;
}

// The state before each element's draws, of which it takes `draws`.
static Node *lower_states(const Call *call, uint64_t draws) {
    const Shape *shape = &call->outcomes.items[0].shape;
    Node *start =
        call->operand_count
            ? lower_mix(call, node_cast(node_reshape(call->nodes[0], 0, NULL), DTYPE_UINT64))
            : word(call, first_state(call));
    Node *step = node_broadcast(word(call, draws * GAMMA), shape->rank, shape->sizes);
    Node *places = node_cast(node_positions(step, DTYPE_UINT32, ~0U), DTYPE_UINT64);
    return node_apply(SCALAR_ADD, start, node_apply(SCALAR_MULTIPLY, places, step));
}

static Node *lower_draw(const Call *call, Node *states, uint64_t index) {
    Node *bits = lower_mix(call, node_apply(SCALAR_ADD, states, word(call, (index + 1) * GAMMA)));
    Node *whole = node_cast(node_apply_real(SCALAR_SHIFT_RIGHT, bits, SPARE_BITS), DTYPE_FLOAT64);
    return node_apply_real(SCALAR_MULTIPLY, whole, 0x1p-53);
}

static Node *lower_uniform(const Call *call) {
    const Random *random = call->settings;
    Node *draws = lower_draw(call, lower_states(call, 1), 0);
    Node *above = node_apply_real(SCALAR_MULTIPLY, draws, random->high - random->low);
    Node *result = node_cast(node_apply_real(SCALAR_ADD, above, random->low), random->dtype);
    Node *is_past =
        node_apply_real(SCALAR_GREATER_EQUAL, node_cast(result, DTYPE_FLOAT64), random->high);
    return node_select(is_past, node_real_like(result, random->low), result);
}

static Node *from_one(Node *node) {
    return node_apply(SCALAR_SUBTRACT, node_real_like(node, 1), node);
}

// For a positive x that is no denormal, whose bits are then what `frexp` gives.
static Node *lower_log(const Call *call, Node *x) {
    enum { FRACTION_BITS = 52, EXPONENT_OF_HALF = 1022 };
    const uint64_t unit = (uint64_t)1 << FRACTION_BITS;
    Node *bits = node_reinterpret(x, DTYPE_UINT64);
    Node *fraction = node_apply(SCALAR_AND, bits, word(call, unit - 1));
    Node *mantissa = node_reinterpret(
        node_apply(SCALAR_OR, fraction, word(call, EXPONENT_OF_HALF * unit)), x->dtype);
    Node *exponent = node_cast(node_apply_real(SCALAR_SHIFT_RIGHT, bits, FRACTION_BITS), x->dtype);
    exponent = node_apply_real(SCALAR_SUBTRACT, exponent, EXPONENT_OF_HALF);
    Node *is_low = node_apply_real(SCALAR_LESS, mantissa, M_SQRT1_2);
    mantissa = node_select(is_low, node_apply_real(SCALAR_MULTIPLY, mantissa, 2), mantissa);
    exponent = node_select(is_low, node_apply_real(SCALAR_SUBTRACT, exponent, 1), exponent);
    Node *below = node_apply_real(SCALAR_SUBTRACT, mantissa, 1);
    Node *ratio = node_apply(SCALAR_DIVIDE, below, node_apply_real(SCALAR_ADD, mantissa, 1));
    Node *sum = node_real_like(x, 1.0 / LAST_POWER);
    for (int odd = LAST_POWER - 2; odd > 0; odd -= 2) {
        sum = node_apply(SCALAR_MULTIPLY, node_apply(SCALAR_MULTIPLY, sum, ratio), ratio);
        sum = node_apply_real(SCALAR_ADD, sum, 1.0 / odd);
    }
    sum = node_apply(SCALAR_MULTIPLY, node_apply_real(SCALAR_MULTIPLY, ratio, 2), sum);
    return node_apply(SCALAR_ADD, sum, node_apply_real(SCALAR_MULTIPLY, exponent, M_LN2));
}

static Node *lower_sin(Node *angle) {
    Node *sum = node_real_like(angle, 1);
    for (int odd = LAST_POWER; odd > 1; odd -= 2) {
        sum = node_apply(SCALAR_MULTIPLY, node_apply(SCALAR_MULTIPLY, sum, angle), angle);
        sum = from_one(node_apply_real(SCALAR_DIVIDE, sum, odd * (odd - 1)));
    }
    return node_apply(SCALAR_MULTIPLY, angle, sum);
}

static Node *lower_normal(const Call *call) {
    const Random *random = call->settings;
    Node *states = lower_states(call, 2);
    Node *logarithm = lower_log(call, from_one(lower_draw(call, states, 0)));
    Node *radius = node_apply(SCALAR_SQRT, node_apply_real(SCALAR_MULTIPLY, logarithm, -2), NULL);
    Node *turn = node_apply_real(SCALAR_SUBTRACT, lower_draw(call, states, 1), 0.5);
    Node *sine = lower_sin(node_apply_real(SCALAR_MULTIPLY, turn, M_PI));
    Node *result =
        node_apply(SCALAR_MULTIPLY, node_apply_real(SCALAR_MULTIPLY, radius, random->scale), sine);
    return node_cast(node_apply_real(SCALAR_ADD, result, random->mean), random->dtype);
}

static Value evaluate_state(const void *settings, const Value *arguments) {
    (void)settings;
    (void)arguments;
    return draws_state();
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
        .lower = lower_uniform,
        .compile_cost = 4,
    },
    {
        .name = "random.normal",
        .help = "random.normal(seed): normally distributed numbers, the same for the same seed",
        .most_arguments = 1,
        ATTRIBUTES(Random, normal_specs),
        .prepare = prepare_normal,
        .rule = rule_random,
        .compute = compute_normal,
        .lower = lower_normal,
        .compile_cost = 16,
    },
    {
        .name = "random.uniform_like",
        .help = "random.uniform_like(seed, data): random.uniform in the shape of the data",
        ARGUMENTS(2),
        ATTRIBUTES(Random, uniform_like_specs),
        .prepare = prepare_uniform,
        .rule = rule_random,
        .compute = compute_uniform,
        .lower = lower_uniform,
        .compile_cost = 4,
        .derivative = NO_DERIVATIVE,
    },
    {
        .name = "random.normal_like",
        .help = "random.normal_like(seed, data): random.normal in the shape of the data",
        ARGUMENTS(2),
        ATTRIBUTES(Random, normal_like_specs),
        .prepare = prepare_normal,
        .rule = rule_random,
        .compute = compute_normal,
        .lower = lower_normal,
        .compile_cost = 16,
        .derivative = NO_DERIVATIVE,
    },
    {
        .name = "random.state",
        .help = "random.state(): the run's count of draws, and its key; for the prelude alone",
        .style = OPERANDS_VALUES,
        .signature = "fn () -> (Ref[int64], int64)",
        .traits = TRAIT_TOTAL | TRAIT_PRELUDE_ONLY,
        .evaluate = evaluate_state,
    },
};

const Family random_family = {rows, COUNT_OF(rows)};
