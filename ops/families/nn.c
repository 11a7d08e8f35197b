// Activations and normalisations of neural networks.
#include "ops/elements.h"

#include <math.h>

typedef struct Along {
    int64_t axis;
} Along;

static const AttributeSpec channel_specs[] = {SPEC_INTEGER(Along, axis, 1)};
static const AttributeSpec softmax_specs[] = {SPEC_INTEGER(Along, axis, -1)};

// Requires that operand `index` has one element per channel along `axis`, which may refine `shape`.
static void match_channels(const Call *call, Shape *shape, int64_t axis, size_t index,
                           const char *role) {
    require_same_dtype(call, 0, index);
    int64_t length = operand_of_rank(call, index, 1, role).sizes[0];
    if (!has_rank(*shape))
        return;
    int64_t *size = &shape->sizes[resolve_axis(call, axis, shape->rank)];
    if (sizes_differ(*size, length))
        reject(call, "axis %lld of the data has size %lld but %s has %lld", (long long)axis,
               (long long)*size, role, (long long)length);
    *size = size_merge(*size, length);
}

// The second operand has one element for each channel, or a single one that serves them all.
static void give_per_channel(Call *call, const char *role) {
    const Along *along = call->settings;
    Shape shape = operand_shape(call, 0);
    require_same_dtype(call, 0, 1);
    require_class(call, 0, ON_NUMBERS, "the data");
    if (sizes_differ(operand_of_rank(call, 1, 1, role).sizes[0], 1))
        match_channels(call, &shape, along->axis, 1, role);
    else if (has_rank(shape))
        resolve_axis(call, along->axis, shape.rank);
    give(call, operand_dtype(call, 0), shape);
}

static Lanes data_lanes(const Call *call, int64_t axis) {
    return lanes_along(call->operands[0], resolve_axis(call, axis, call->operands[0]->rank));
}

// Operand `index`, ready to broadcast along an axis of the data.
static Node *lower_channels(const Call *call, size_t index, int64_t axis) {
    int rank = call->nodes[0]->rank;
    return node_along(call->nodes[index], resolve_axis(call, axis, rank), rank);
}

static Node *lower_along(const Call *call, ScalarOp op, Node *node, int64_t axis) {
    return node_reduce(op, node, 1U << resolve_axis(call, axis, node->rank));
}

// ---- nn.bias_add

static void rule_bias_add(Call *call) { give_per_channel(call, "the bias"); }

static void compute_bias_add(const Call *call, Tensor *result) {
    const Along *along = call->settings;
    Tensor bias = *call->operands[1];
    Shape shape = shape_vector(bias.count);
    for (int axis = resolve_axis(call, along->axis, result->rank) + 1; axis < result->rank; axis++)
        shape_push(call, &shape, 1);
    bias.rank = shape.rank;
    bias.shape = shape.sizes;
    apply_broadcast(SCALAR_ADD, call->operands[0], &bias, result);
}

static Node *lower_bias_add(const Call *call) {
    const Along *along = call->settings;
    return node_apply(SCALAR_ADD, call->nodes[0], lower_channels(call, 1, along->axis));
}

// ---- nn.relu, nn.leaky_relu, nn.prelu

typedef struct LeakyRelu {
    double alpha;
} LeakyRelu;

static const AttributeSpec leaky_relu_specs[] = {SPEC_REAL(LeakyRelu, alpha, 0.25)};

static void rule_prelu(Call *call) { give_per_channel(call, "alpha"); }

static void compute_relu(const Call *call, Tensor *result) {
    Tensor zero = scalar_tensor(result->dtype, &(Element){0});
    apply_broadcast(SCALAR_MAXIMUM, call->operands[0], &zero, result);
}

static void rectify(const Tensor *data, int64_t index, Element slope, Tensor *result) {
    Element element = tensor_element(data, index);
    if (real_at(data, index) <= 0)
        element = scalar_apply(SCALAR_MULTIPLY, data->dtype, element, slope);
    set_element(result, index, element);
}

static void compute_leaky_relu(const Call *call, Tensor *result) {
    Element slope = element_from_double(result->dtype, ((const LeakyRelu *)call->settings)->alpha);
    for (int64_t i = 0; i < result->count; i++)
        rectify(call->operands[0], i, slope, result);
}

static void compute_prelu(const Call *call, Tensor *result) {
    const Tensor *alpha = call->operands[1];
    int64_t inner = data_lanes(call, ((const Along *)call->settings)->axis).inner;
    for (int64_t i = 0; i < result->count; i++)
        rectify(call->operands[0], i, tensor_element(alpha, i / inner % alpha->count), result);
}

static Node *lower_relu(const Call *call) {
    return node_apply(SCALAR_MAXIMUM, call->nodes[0], node_real_like(call->nodes[0], 0));
}

static Node *lower_rectified(Node *data, Node *slope) {
    Node *leaks = node_apply(SCALAR_LESS_EQUAL, data, node_real_like(data, 0));
    return node_select(leaks, node_apply(SCALAR_MULTIPLY, data, slope), data);
}

static Node *lower_leaky_relu(const Call *call) {
    const LeakyRelu *relu = call->settings;
    return lower_rectified(call->nodes[0], node_real_like(call->nodes[0], relu->alpha));
}

static Node *lower_prelu(const Call *call) {
    const Along *along = call->settings;
    return lower_rectified(call->nodes[0], lower_channels(call, 1, along->axis));
}

// ---- nn.softmax, nn.log_softmax

static void rule_softmax(Call *call) {
    const Along *along = call->settings;
    require_class(call, 0, ON_FLOATS, "the data");
    if (call->operands[0]->rank != RANK_UNKNOWN)
        resolve_axis(call, along->axis, call->operands[0]->rank);
    rule_same_type(call);
}

// Shifting by the largest element keeps every power finite.
static void normalise_powers(const Call *call, Tensor *result, bool wants_logarithm) {
    const Tensor *data = call->operands[0];
    Lanes lanes = data_lanes(call, ((const Along *)call->settings)->axis);
    for (int64_t lane = 0; lane < lane_count(lanes); lane++) {
        int64_t start = lane_start(lanes, lane), end = start + lanes.size * lanes.inner;
        double largest = -INFINITY, total = 0;
        for (int64_t at = start; at < end; at += lanes.inner)
            largest = fmax(largest, real_at(data, at));
        for (int64_t at = start; at < end; at += lanes.inner)
            total += exp(real_at(data, at) - largest);
        double logarithm = log(total);
        for (int64_t at = start; at < end; at += lanes.inner) {
            double shifted = real_at(data, at) - largest;
            set_real(result, at, wants_logarithm ? shifted - logarithm : exp(shifted) / total);
        }
    }
}

static void compute_softmax(const Call *call, Tensor *result) {
    normalise_powers(call, result, false);
}
static void compute_log_softmax(const Call *call, Tensor *result) {
    normalise_powers(call, result, true);
}

static Node *lower_powers(const Call *call, bool wants_logarithm) {
    int64_t axis = ((const Along *)call->settings)->axis;
    Node *data = call->nodes[0];
    Node *shifted =
        node_apply(SCALAR_SUBTRACT, data, lower_along(call, SCALAR_MAXIMUM, data, axis));
    Node *powers = node_apply(SCALAR_EXP, shifted, NULL);
    Node *total = lower_along(call, SCALAR_ADD, powers, axis);
    return wants_logarithm
               ? node_apply(SCALAR_SUBTRACT, shifted, node_apply(SCALAR_LOG, total, NULL))
               : node_apply(SCALAR_DIVIDE, powers, total);
}

static Node *lower_softmax(const Call *call) { return lower_powers(call, false); }
static Node *lower_log_softmax(const Call *call) { return lower_powers(call, true); }

// ---- nn.layer_norm

typedef struct LayerNorm {
    int64_t axis;
    double epsilon;
    bool center, scale;
} LayerNorm;

static const AttributeSpec layer_norm_specs[] = {
    SPEC_INTEGER(LayerNorm, axis, -1),
    SPEC_REAL(LayerNorm, epsilon, 1e-5),
    SPEC_FLAG(LayerNorm, center, true),
    SPEC_FLAG(LayerNorm, scale, true),
};

static void rule_layer_norm(Call *call) {
    const LayerNorm *norm = call->settings;
    Shape shape = operand_shape(call, 0);
    require_class(call, 0, ON_FLOATS, "the data");
    match_channels(call, &shape, norm->axis, 1, "gamma");
    match_channels(call, &shape, norm->axis, 2, "beta");
    give(call, operand_dtype(call, 0), shape);
}

static void compute_layer_norm(const Call *call, Tensor *result) {
    const LayerNorm *norm = call->settings;
    const Tensor *data = call->operands[0], *gamma = call->operands[1], *beta = call->operands[2];
    Lanes lanes = data_lanes(call, norm->axis);
    for (int64_t lane = 0; lane < lane_count(lanes); lane++) {
        int64_t start = lane_start(lanes, lane), end = start + lanes.size * lanes.inner;
        double total = 0, squares = 0;
        for (int64_t at = start; at < end; at += lanes.inner)
            total += real_at(data, at);
        double mean = total / (double)lanes.size;
        for (int64_t at = start; at < end; at += lanes.inner)
            squares += (real_at(data, at) - mean) * (real_at(data, at) - mean);
        double spread = sqrt(squares / (double)lanes.size + norm->epsilon);
        for (int64_t i = 0, at = start; at < end; i++, at += lanes.inner) {
            double factor = norm->scale ? real_at(gamma, i) : 1;
            double shift = norm->center ? real_at(beta, i) : 0;
            set_real(result, at, (real_at(data, at) - mean) / spread * factor + shift);
        }
    }
}

static Node *lower_mean_along(const Call *call, Node *node, int64_t axis) {
    Node *sum = lower_along(call, SCALAR_ADD, node, axis);
    return node_apply(SCALAR_DIVIDE, sum, node_size_like(sum, node_count(node) / node_count(sum)));
}

static Node *lower_layer_norm(const Call *call) {
    const LayerNorm *norm = call->settings;
    Node *data = call->nodes[0];
    Node *centred = node_apply(SCALAR_SUBTRACT, data, lower_mean_along(call, data, norm->axis));
    Node *variance =
        lower_mean_along(call, node_apply(SCALAR_MULTIPLY, centred, centred), norm->axis);
    variance = node_apply(SCALAR_ADD, variance, node_real_like(variance, norm->epsilon));
    Node *result = node_apply(SCALAR_MULTIPLY, centred, node_apply(SCALAR_RSQRT, variance, NULL));
    if (norm->scale)
        result = node_apply(SCALAR_MULTIPLY, result, lower_channels(call, 1, norm->axis));
    if (norm->center)
        result = node_apply(SCALAR_ADD, result, lower_channels(call, 2, norm->axis));
    return result;
}

static long long axis_of(const Derivation *self) { return operator_axis(self->use).value; }

// Binds `name` to a vector operand, shaped so that it broadcasts along the axis.
static void name_along(Derivation *self, const char *name, size_t operand) {
    const Call *call = derivation_call(self);
    int rank = call->operands[0]->rank;
    derivation_name(self, name,
                    make_new_axes(self->maker, self->operands.items[operand], 1,
                                  rank - 1 - resolve_axis(call, axis_of(self), rank)));
}

static Expr *compose_bias_add(Derivation *self) {
    name_along(self, "bias", 1);
    return derive(self, "%%a + %%bias");
}

static Expr *compose_prelu(Derivation *self) {
    name_along(self, "alpha", 1);
    return derive(self, "where(%%a > 0f, %%a, %%a * %%alpha)");
}

static Expr *compose_layer_norm(Derivation *self) {
    const LayerNorm *norm = self->use->op.settings;
    name_along(self, "gamma", 1);
    name_along(self, "beta", 2);
    return derive(self,
                  "let %%centred = %%a - mean(%%a, axis=[%lld], keepdims=True);"
                  "let %%variance = mean(%%centred * %%centred, axis=[%lld], keepdims=True);"
                  "%%centred * rsqrt(%%variance + %.17ef64)%s%s",
                  axis_of(self), axis_of(self), norm->epsilon, norm->scale ? " * %gamma" : "",
                  norm->center ? " + %beta" : "");
}

static Expr *derive_softmax(Derivation *self) {
    return derive(self, "%%y * (%%d - sum(%%d * %%y, axis=[%lld], keepdims=True))", axis_of(self));
}

static Expr *derive_log_softmax(Derivation *self) {
    return derive(self, "%%d - exp(%%y) * sum(%%d, axis=[%lld], keepdims=True)", axis_of(self));
}

static const Operator rows[] = {
    {
        .name = "nn.bias_add",
        .help = "nn.bias_add(data, bias): adds a vector along an axis",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Along, channel_specs),
        .rule = rule_bias_add,
        .compute = compute_bias_add,
        .lower = lower_bias_add,
        .batch = batch_data_along_axis,
        .compose = compose_bias_add,
    },
    {
        .name = "nn.relu",
        .help = "nn.relu(data): maximum(data, 0)",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        .rule = rule_same_numbers,
        .compute = compute_relu,
        .lower = lower_relu,
        .derivative = "where(%y > 0f, %d, 0f)",
    },
    {
        .name = "nn.leaky_relu",
        .help = "nn.leaky_relu(data): the data where it is positive, and alpha * data elsewhere",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        ATTRIBUTES(LeakyRelu, leaky_relu_specs),
        .rule = rule_same_numbers,
        .compute = compute_leaky_relu,
        .lower = lower_leaky_relu,
        .derivative = "where(%a > 0f, %d, -self(-1f) * %d)",
    },
    {
        .name = "nn.prelu",
        .help = "nn.prelu(data, alpha): nn.leaky_relu with one slope for each place on an axis",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Along, channel_specs),
        .rule = rule_prelu,
        .compute = compute_prelu,
        .lower = lower_prelu,
        .batch = batch_data_along_axis,
        .compose = compose_prelu,
    },
    {
        .name = "nn.softmax",
        .help = "nn.softmax(data): exp(data), divided by its sum along an axis",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Along, softmax_specs),
        .rule = rule_softmax,
        .compute = compute_softmax,
        .lower = lower_softmax,
        .compile_cost = 6,
        .batch = batch_data_along_axis,
        .derive = derive_softmax,
    },
    {
        .name = "nn.log_softmax",
        .help = "nn.log_softmax(data): the logarithm of nn.softmax",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Along, softmax_specs),
        .rule = rule_softmax,
        .compute = compute_log_softmax,
        .lower = lower_log_softmax,
        .compile_cost = 6,
        .batch = batch_data_along_axis,
        .derive = derive_log_softmax,
    },
    {
        .name = "nn.layer_norm",
        .help =
            "nn.layer_norm(data, gamma, beta): standardises along an axis, then scales and shifts",
        ARGUMENTS(3),
        .traits = TRAIT_TOTAL | TRAIT_ACCUMULATES,
        ATTRIBUTES(LayerNorm, layer_norm_specs),
        .rule = rule_layer_norm,
        .compute = compute_layer_norm,
        .lower = lower_layer_norm,
        .compile_cost = 6,
        .batch = batch_data_along_axis,
        .compose = compose_layer_norm,
    },
};

const Family nn_family = {rows, COUNT_OF(rows)};
