// The random operators. Each use takes the run's next seed, so it differs from call to call.
#include "base/map.h"
#include "frontend/converters/compose.h"

// A node with a seed of its own gives the same numbers whenever the model is loaded again.
static const char *next_seed(Conversion *node) {
    if (!has_attribute(node, "seed"))
        return emit(node, "@random.seed()")->hole;
    double seed = real_attribute(node, "seed", 0);
    const char *key = number(node, (int64_t)hash_bytes(&seed, sizeof seed));
    return emit(node, "%s + @random.count()", key)->hole;
}

static void convert_random(Conversion *node) {
    const char *name = node->row->template;
    const char *parameters =
        string_equal(name, "uniform")
            ? string_format("low=%s, high=%s", real_text(real_attribute(node, "low", 0)),
                            real_text(real_attribute(node, "high", 1)))
            : string_format("mean=%s, scale=%s", real_text(real_attribute(node, "mean", 0)),
                            real_text(real_attribute(node, "scale", 1)));
    if (node->row->required_inputs)
        give(node, "random.%s_like(%s, $0, %s, dtype=%s)", name, next_seed(node), parameters,
             dtype_text(dtype_attribute(node, "dtype", input(node, 0)->dtype)));
    else
        give(node, "random.%s(%s, shape=%s, %s, dtype=%s)", name, next_seed(node),
             ints_text(ints_attribute(node, "shape")), parameters,
             dtype_text(dtype_attribute(node, "dtype", DTYPE_FLOAT32)));
}

static void convert_bernoulli(Conversion *node) {
    give(node,
         "cast(random.uniform_like(%s, $0, dtype=\"float64\") < cast($0, dtype=\"float64\"),"
         "dtype=%s)",
         next_seed(node), dtype_text(dtype_attribute(node, "dtype", input(node, 0)->dtype)));
}

static void convert_multinomial(Conversion *node) {
    const Wire *scores = cast_to(node, with_rank(node, input(node, 0), 2), DTYPE_FLOAT64);
    give(node, "cast(@random.choice(%s, nn.softmax(%s), %s), dtype=%s)", next_seed(node),
         scores->hole, number(node, int_attribute(node, "sample_size", 1)),
         dtype_text(dtype_attribute(node, "dtype", DTYPE_INT32)));
}

static const Converter rows[] = {
    {"RandomUniform", 0, .convert = convert_random, .template = "uniform"},
    {"RandomUniformLike", 1, .convert = convert_random, .template = "uniform"},
    {"RandomNormal", 0, .convert = convert_random, .template = "normal"},
    {"RandomNormalLike", 1, .convert = convert_random, .template = "normal"},
    {"Bernoulli", 1, .convert = convert_bernoulli},
    {"Multinomial", 1, .convert = convert_multinomial},
};

CONVERTER_FAMILY(random, rows);
