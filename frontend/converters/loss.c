// The losses of classifiers. Axis 1 of the scores counts the classes.
#include "frontend/converters/compose.h"

static void give_loss(Conversion *node, const char *logarithms) {
    const char *labels = "$1", *weights = NULL, *is_counted = NULL;
    if (has_attribute(node, "ignore_index")) {
        const char *wide = cast_to(node, input(node, 1), DTYPE_INT64)->hole;
        const char *ignored = number(node, int_attribute(node, "ignore_index", 0));
        is_counted = emit(node, "%s != %s", wide, ignored)->hole;
        labels = emit(node, "where(%s, %s, 0i64)", is_counted, wide)->hole;
    }
    const char *losses =
        emit(node, "-gather(%s, expand_dims(%s, axis=1), axis=1)[:, 0]", logarithms, labels)->hole;
    if (optional_input(node, 2)) {
        weights = emit(node, "$2[%s]", labels)->hole;
        losses = emit(node, "%s * %s", losses, weights)->hole;
    } else {
        weights = emit(node, "ones_like(%s)", losses)->hole;
    }
    if (is_counted) {
        losses = emit(node, "where(%s, %s, #0)", is_counted, losses)->hole;
        weights = emit(node, "where(%s, %s, #0)", is_counted, weights)->hole;
    }
    enum { MEAN, SUM, NONE };
    int reduction = choice_attribute(node, "reduction", CHOICES("mean", "sum", "none"));
    if (reduction == MEAN)
        give(node, "sum(%s) / sum(%s)", losses, weights);
    else
        give(node, "%s(%s)", reduction == SUM ? "sum" : "", losses);
}

static void convert_likelihood_loss(Conversion *node) { give_loss(node, "$0"); }

static void convert_cross_entropy_loss(Conversion *node) {
    const Wire *logarithms = emit(node, "nn.log_softmax($0, axis=1)");
    give_loss(node, logarithms->hole);
    give_wire(node, logarithms);
}

static const Converter rows[] = {
    {"NegativeLogLikelihoodLoss", 2, .convert = convert_likelihood_loss, .rounds = "0"},
    {"SoftmaxCrossEntropyLoss", 2, .convert = convert_cross_entropy_loss, .rounds = "0"},
};

CONVERTER_FAMILY(loss, rows);
