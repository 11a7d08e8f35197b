// Normalisations.
#include "frontend/converters/compose.h"

enum { CHANNEL_AXIS = 1 };

static const char *epsilon_hole(Conversion *node, DType dtype) {
    return real_hole(node, dtype, real_attribute(node, "epsilon", 1e-5F));
}

// The results of @nn.standardise or @nn.rms_norm.
static const Wire *const *normalise(Conversion *node, const char *function, const Wire *data,
                                    Ints axes) {
    const Wire *results = emit(node, "@nn.%s(%s, %s, %s)", function, data->hole, ints_text(axes),
                               epsilon_hole(node, data->dtype));
    assume_shape(node, results->fields[0], data->shape);
    return results->fields;
}

// Scales and shifts each channel by inputs 1 and 2, in the element type of input 0.
static const Wire *per_channel(Conversion *node, const Wire *data) {
    return emit(node, "cast(%s, dtype=$T) * %s + %s", data->hole,
                along_axis(node, "$1", CHANNEL_AXIS, data->rank),
                along_axis(node, "$2", CHANNEL_AXIS, data->rank));
}

// ---- BatchNormalization

// With spatial=0, in opset 7, the weights have the spatial axes too.
static void give_batch_normalised(Conversion *node, const Wire *mean, const Wire *variance) {
    const Wire *data = input(node, 0);
    int spatial_rank = known_rank(node, data) > 2 && input(node, 1)->rank <= 1 ? data->rank - 2 : 0;
    const Wire *result = emit(
        node, "@nn.batch_norm($0, %d, %s, %s, %s, %s, %s)", spatial_rank,
        cast_to(node, input(node, 1), data->dtype)->hole,
        cast_to(node, input(node, 2), data->dtype)->hole, cast_to(node, mean, data->dtype)->hole,
        cast_to(node, variance, data->dtype)->hole, epsilon_hole(node, data->dtype));
    give_wire(node, assume_shape(node, result, data->shape));
}

static void give_running(Conversion *node, const Wire *before, const Wire *current) {
    double momentum = real_attribute(node, "momentum", 0.9F);
    const char *kept = real_hole(node, before->dtype, momentum),
               *taken = real_hole(node, before->dtype, 1 - momentum);
    give(node, "%s * %s + %s * %s", before->hole, kept, cast_to(node, current, before->dtype)->hole,
         taken);
}

static void convert_batch_norm(Conversion *node) {
    if (!int_attribute(node, "training_mode", 0)) {
        if (wants_output(node, 1))
            refuse(node, "it gives statistics only with training_mode, from opset 14 on");
        give_batch_normalised(node, input(node, 3), input(node, 4));
        return;
    }
    Ints axes = axes_from(CHANNEL_AXIS + 1, known_rank(node, input(node, 0)));
    PUSH(axes, 0);
    const Wire *const *moments =
        emit(node,
             "let $moments = @nn.moments($0, %s);"
             "(reshape($moments.0, newshape=[-1]), reshape($moments.1, newshape=[-1]))",
             ints_text(axes))
            ->fields;
    give_batch_normalised(node, moments[0], moments[1]);
    give_running(node, input(node, 3), moments[0]);
    give_running(node, input(node, 4), moments[1]);
}

// ---- Over each sample

static const Wire *standardise_channels(Conversion *node, const Wire *data) {
    if (known_rank(node, data) <= CHANNEL_AXIS + 1) // each element is its own mean
        return emit(node, "%s - %s", data->hole, data->hole);
    return normalise(node, "standardise", data, axes_from(CHANNEL_AXIS + 1, data->rank))[0];
}

static void convert_instance_norm(Conversion *node) {
    give_wire(node, per_channel(node, standardise_channels(node, input(node, 0))));
}

// Before opset 21 the scale and the bias have an element for each group.
static void convert_group_norm(Conversion *node) {
    int64_t groups = required_int_attribute(node, "num_groups");
    if (groups < 1)
        refuse(node, "num_groups is %lld, which is not positive", (long long)groups);
    const Wire *grouped =
        emit(node, "reshape($0, newshape=[0, -4, %lld, -1, -2])", (long long)groups);
    const Wire *result = standardise_channels(node, stashed(node, grouped));
    if (node->opset < 21)
        result = per_channel(node, result);
    result = emit(node, "reshape(%s, newshape=[0, -3, -2])", result->hole);
    give_wire(node, node->opset < 21 ? result : per_channel(node, result));
}

static Ints trailing_axes(const Conversion *node) {
    int64_t axis = int_attribute(node, "axis", -1);
    if (axis == -1) // which needs no rank
        return axes_from(-1, 0);
    return axes_from(known_axis(node, input(node, 0), axis), input(node, 0)->rank);
}

// Whether it is a vector of several elements. nn.layer_norm does not broadcast its weights.
static bool is_full_row(const Wire *wire) { return wire->rank == 1 && wire->shape[0] > 1; }

static void convert_layer_norm(Conversion *node) {
    const Wire *data = stashed(node, input(node, 0)), *bias = optional_input(node, 2);
    Ints axes = trailing_axes(node);
    if (data == input(node, 0) && axes.count == 1 && node->output_count == 1 &&
        is_full_row(input(node, 1)) && bias && is_full_row(bias)) {
        give(node, "nn.layer_norm($0, $1, $2, epsilon=%s)",
             real_text(real_attribute(node, "epsilon", 1e-5F)));
        return;
    }
    const Wire *const *results = normalise(node, "standardise", data, axes);
    give(node, "cast(%s, dtype=$T) * $1%s", results[0]->hole, bias ? " + $2" : "");
    DType stash_type = dtype_attribute(node, "stash_type", DTYPE_FLOAT32);
    give_wire(node, cast_to(node, results[1], stash_type));
    give_wire(node, cast_to(node, results[2], stash_type));
}

static void convert_rms_norm(Conversion *node) {
    const Wire *result =
        normalise(node, "rms_norm", stashed(node, input(node, 0)), trailing_axes(node))[0];
    give(node, "%s * $1", cast_to(node, result, input(node, 1)->dtype)->hole);
}

// ---- Without weights

static void convert_lp_norm(Conversion *node) {
    int64_t order = int_attribute(node, "p", 2), axis = int_attribute(node, "axis", -1);
    if (order != 1 && order != 2)
        refuse(node, "p must be 1 or 2, not %lld", (long long)order);
    const char *data = for_powers(node, input(node, 0))->hole;
    const char *norm =
        emit(node, "let $x = %s; %s(sum(%s, axis=[%lld], keepdims=True))", data,
             order == 1 ? "" : "sqrt", order == 1 ? "abs($x)" : "$x * $x", (long long)axis)
            ->hole;
    give(node, "cast(where(%s == 0f64, 0f64, %s / %s), dtype=$T)", norm, data, norm);
}

static void convert_mean_variance_norm(Conversion *node) {
    Ints axes = has_attribute(node, "axes") ? ints_attribute(node, "axes") : INTS(0, 2, 3);
    if (!axes.count)
        axes = axes_from(0, known_rank(node, input(node, 0)));
    give(node, "let $m = @nn.moments($0, %s); ($0 - $m.0) / (sqrt($m.1) + #epsilon=1e-9)",
         ints_text(axes));
}

// The window slides along the channels, with all later axes merged into one.
static void convert_local_response_norm(Conversion *node) {
    int64_t size = required_int_attribute(node, "size");
    if (size < 1)
        refuse(node, "size is %lld, which is not positive", (long long)size);
    const Wire *means =
        emit(node,
             "nn.avg_pool1d(reshape($0 * $0, newshape=[0, 0, -1]), pool_size=[%lld], "
             "auto_pad=\"same_upper\", layout=\"NWC\", count_include_pad=True)",
             (long long)size);
    give(node, "$0 / power(#bias=1 + #alpha=1e-4 * reshape_like(%s, $0), #beta=0.75)", means->hole);
}

static const Converter rows[] = {
    {"BatchNormalization", 5, .convert = convert_batch_norm, .inert = "momentum spatial",
     .rounds = "034"},
    {"InstanceNormalization", 3, .convert = convert_instance_norm, .inert = "epsilon",
     .rounds = "0"},
    {"GroupNormalization", 3, .convert = convert_group_norm, .rounds = "0"},
    {"LayerNormalization", 2, .convert = convert_layer_norm, .rounds = "0-"},
    {"RMSNormalization", 2, .convert = convert_rms_norm, .rounds = "1"},
    {"LpNormalization", 1, .convert = convert_lp_norm, .rounds = "0"},
    {"MeanVarianceNormalization", 1, .convert = convert_mean_variance_norm, .rounds = "0"},
    {"LRN", 1, .convert = convert_local_response_norm, .rounds = "0"},
};

CONVERTER_FAMILY(norm, rows);
