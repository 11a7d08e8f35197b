// What ONNX Runtime's optimiser makes of several standard operators, as those operators again.
#include "frontend/converters/activation.h"
#include "frontend/converters/compose.h"

// ---- Products and convolutions

// With transBatch, the first axis is the matrices' rows, and the batch lies behind it.
static const Wire *as_factor(Conversion *node, size_t index, const char *batch_flag) {
    const Wire *wire = input(node, index);
    return int_attribute(node, batch_flag, 0) && known_rank(node, wire) > 2
               ? move_axis(node, wire, 0, wire->rank - 2)
               : wire;
}

static void convert_fused_mat_mul(Conversion *node) {
    const Wire *a = as_factor(node, 0, "transBatchA"), *b = as_factor(node, 1, "transBatchB");
    bool flips_a = int_attribute(node, "transA", 0) && known_rank(node, a) > 1;
    bool flips_b = int_attribute(node, "transB", 0) && known_rank(node, b) > 1;
    const Wire *product = emit(node, "nn.matmul(%s, %s, transpose_a=%s, transpose_b=%s)", a->hole,
                               b->hole, flag_text(flips_a), flag_text(flips_b));
    give(node, "%s%s", product->hole, real_attribute(node, "alpha", 1) == 1 ? "" : " * #alpha=1");
}

static void give_activated(Conversion *node, const Wire *sums, Reals parameters) {
    const char *name = string_attribute(node, "activation", "");
    if (!*name)
        give_wire(node, sums);
    else
        give(node, "let $x = %s; %s", sums->hole,
             activation_text(node, name, &parameters, &parameters));
}

static void convert_fused_conv(Conversion *node) {
    const Wire *sums = convert_as(node, "Conv", inputs_from(node, 0, 3)).items[0];
    if (optional_input(node, 3))
        sums = emit(node, "%s + $3", sums->hole);
    give_activated(node, sums, reals_attribute(node, "activation_params"));
}

static void convert_fused_gemm(Conversion *node) {
    Reals parameters = {0};
    if (has_attribute(node, "activation_alpha"))
        PUSH(parameters, real_attribute(node, "activation_alpha", 0));
    if (parameters.count && has_attribute(node, "activation_beta"))
        PUSH(parameters, real_attribute(node, "activation_beta", 0));
    give_activated(node, convert_as(node, "Gemm", inputs_from(node, 0, 3)).items[0], parameters);
}

// ---- Activations

static void convert_biased_gelu(Conversion *node) {
    const Wire *sums = optional_input(node, 1) ? emit(node, "$0 + $1") : input(node, 0);
    give(node, "let $x = %s; %s", sums->hole, gelu_text(node->row->variant));
}

// ---- Norms

// The row's variant says whether it subtracts the mean, and so may have a shift.
static void convert_skip_norm(Conversion *node) {
    enum { GAIN = 2, SHIFT = 3 };
    bool is_centred = node->row->variant;
    const Wire *sums = emit(node, "$0 + $1"), *bias = optional_input(node, SHIFT + is_centred);
    if (bias)
        sums = emit(node, "%s + %s", sums->hole, bias->hole);
    const Wire *const *results = emit(node, "@nn.%s(%s, [-1], #epsilon=1e-12)",
                                      is_centred ? "standardise" : "rms_norm", sums->hole)
                                     ->fields;
    give(node, "%s * $2%s", assume_shape(node, results[0], sums->shape)->hole,
         is_centred && optional_input(node, SHIFT) ? " + $3" : "");
    give_wire(node, is_centred ? results[1] : NULL);
    give_wire(node, results[1 + is_centred]);
    give_wire(node, sums);
}

static void convert_simplified_norm(Conversion *node) {
    give_wire(node, convert_as(node, "RMSNormalization", inputs_from(node, 0, 2)).items[0]);
}

static const Converter rows[] = {
    {ORT "FusedMatMul", 2, .convert = convert_fused_mat_mul, .rounds = "0"},
    {ORT "FusedConv", 2, .convert = convert_fused_conv, .rounds = "0"},
    {ORT "FusedGemm", 2, .convert = convert_fused_gemm, .rounds = "0"},
    {ORT "Gelu", 1, .convert = convert_biased_gelu, .rounds = "0"},
    {ORT "BiasGelu", 2, .convert = convert_biased_gelu, .rounds = "0"},
    {ORT "FastGelu", 1, .convert = convert_biased_gelu, .variant = true, .rounds = "0"},
    {ORT "QuickGelu", 1, .template = "$0 * sigmoid(#alpha=1.702 * $0)", .rounds = "0"},
    {ORT "SkipLayerNormalization", 3, .convert = convert_skip_norm, .variant = true,
     .rounds = "0--0"},
    {ORT "SkipSimplifiedLayerNormalization", 3, .convert = convert_skip_norm, .rounds = "0--0"},
    {"SimplifiedLayerNormalization", 2, .convert = convert_simplified_norm, .rounds = "1"},
};

CONVERTER_FAMILY(fused, rows);
