#include "frontend/converters/activation.h"

#include <float.h>
#include <strings.h>

typedef struct Activation {
    const char *name;
    const char *text; // of $x, $alpha and $beta
    double alpha, beta;
} Activation;

static const Activation activations[] = {
    {"Sigmoid", "sigmoid($x)"},
    {"Tanh", "tanh($x)"},
    {"Relu", "nn.relu($x)"},
    {"Affine", "$alpha * $x + $beta", 1, 0},
    {"LeakyRelu", "where($x < #0, $alpha * $x, $x)", 0.01},
    {"ThresholdedRelu", "where($x > $alpha, $x, #0)", 1},
    {"ScaledTanh", "$alpha * tanh($beta * $x)", 1, 1},
    {"HardSigmoid", "maximum(minimum($alpha * $x + $beta, #1), #0)", 0.2, 0.5},
    {"Elu", "where($x < #0, $alpha * expm1($x), $x)", 1},
    {"Clip", "minimum(maximum($x, $alpha), $beta)", -FLT_MAX, FLT_MAX},
    {"Softsign", "$x / (#1 + abs($x))"},
    {"Softplus", "softplus($x)"},
};

const char *activation_text(const Conversion *node, const char *name, Reals *alphas, Reals *betas) {
    const Activation *row = activations;
    while (strcasecmp(row->name, name) != 0)
        if (++row == activations + COUNT_OF(activations))
            refuse(node, "activation %s is not supported", name);
    Text text = {0};
    if (strstr(row->text, "$alpha"))
        text_format(&text, "let $alpha = #%.17g;", TAKE_FIRST(*alphas, row->alpha));
    if (strstr(row->text, "$beta"))
        text_format(&text, "let $beta = #%.17g;", TAKE_FIRST(*betas, row->beta));
    text_add(&text, row->text);
    return text_string(&text);
}

const char *gelu_text(bool is_approximate) {
    return is_approximate ? "$x * sigmoid(#1.5957691216057308 * ($x + #0.044715 * $x * $x * $x))"
                          : "#0.5 * $x * erfc($x * #-0.7071067811865476)";
}
