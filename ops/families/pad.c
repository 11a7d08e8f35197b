// Operators that widen or cut a tensor at the ends of its axes.
#include "base/arithmetic.h"
#include "ops/elements.h"

typedef struct Pad {
    Pairs pad_width;
    enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } pad_mode;
} Pad;

static const AttributeSpec pad_specs[] = {
    SPEC_REQUIRED(Pad, pad_width),
    SPEC_CHOICE(Pad, pad_mode, "constant", "edge", "reflect", "wrap"),
};
static const AttributeSpec dyn_pad_specs[] = {
    SPEC_IGNORED("pad_width"),
    SPEC_CHOICE(Pad, pad_mode, "constant", "edge", "reflect", "wrap"),
};

static int64_t padded_size(const Call *call, int axis, int64_t size) {
    const Pad *pad = call->settings;
    const int64_t *widths = pad->pad_width.items[axis];
    for (int side = 0; side < 2; side++)
        if (widths[side] < -TENSOR_BYTE_LIMIT || widths[side] > TENSOR_BYTE_LIMIT)
            reject(call, "a width of %lld is past the limit of a tensor's size",
                   (long long)widths[side]);
    int64_t growth = widths[0] + widths[1];
    if (size == 0 && growth > 0 && pad->pad_mode != PAD_CONSTANT)
        reject(call, "axis %d is empty, so it has no elements to pad with", axis);
    if (growth >= 0)
        return size_add(call, size, growth);
    if (is_known(size) && size < -growth)
        reject(call, "it cannot cut %lld from axis %d, which has size %lld", (long long)-growth,
               axis, (long long)size);
    return size_in_shape(size_sum(size, 1, growth));
}

static void rule_pad(Call *call) {
    const Pad *pad = call->settings;
    require_single(call, 1, "the pad value");
    Shape shape = data_with_axes(call, pad->pad_width.count, "pad_width");
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = padded_size(call, axis, shape.sizes[axis]);
    give(call, operand_dtype(call, 0), shape);
}

static void pad_with_constant(const Call *call, Tensor *result) {
    const Pad *pad = call->settings;
    const Tensor *data = call->operands[0];
    fill_elements(result, converted_at(call->operands[1], 0, result->dtype));
    Layout layouts[] = {layout_of(result, data->rank), layout_of(data, data->rank)};
    int64_t kept[RANK_LIMIT];
    for (int axis = 0; axis < data->rank; axis++) {
        int64_t before = pad->pad_width.items[axis][0], after = pad->pad_width.items[axis][1];
        kept[axis] = data->shape[axis] + smaller(before, 0) + smaller(after, 0);
        if (kept[axis] <= 0)
            return;
        Layout *shifted = &layouts[before < 0];
        shifted->offset += (before < 0 ? -before : before) * shifted->strides[axis];
    }
    Walk walk;
    walk_over(&walk, data->rank, kept, 2, layouts);
    copy_along(&walk, result, data);
}

// The place on an axis that a place outside it repeats.
static int64_t fold_inside(const Pad *pad, int64_t place, int64_t size) {
    if (pad->pad_mode == PAD_EDGE || size == 1)
        return place < 0 ? 0 : place < size ? place : size - 1;
    if (pad->pad_mode == PAD_WRAP)
        return (place % size + size) % size;
    int64_t period = 2 * (size - 1), phase = (place < 0 ? -place : place) % period;
    return phase < size ? phase : period - phase;
}

static void compute_pad(const Call *call, Tensor *result) {
    const Pad *pad = call->settings;
    const Tensor *data = call->operands[0];
    if (pad->pad_mode == PAD_CONSTANT) {
        pad_with_constant(call, result);
        return;
    }
    Layout from = layout_of(data, data->rank);
    for (int64_t i = 0; i < result->count; i++) {
        int64_t offset = 0, rest = i;
        for (int axis = data->rank - 1; axis >= 0; rest /= result->shape[axis--]) {
            int64_t place = rest % result->shape[axis] - pad->pad_width.items[axis][0];
            offset += fold_inside(pad, place, data->shape[axis]) * from.strides[axis];
        }
        set_element(result, i, tensor_element(data, offset));
    }
}

// The same call of `nn.pad`, once the widths are known.
static Call fix_widths(const Call *call) {
    const Tensor *widths = call->operands[1];
    int64_t(*pairs)[2] = allocate_array(widths->shape[0], sizeof *pairs);
    for (int64_t i = 0; i < widths->count; i++)
        pairs[i / 2][i % 2] = integer_at(widths, i);
    Pad *pad = duplicate(call->settings, sizeof *pad);
    pad->pad_width = (Pairs){widths->shape[0], (const void *)pairs};
    const Tensor *operands[] = {call->operands[0], call->operands[2]};
    return (Call){.row = call->row,
                  .settings = pad,
                  .operands = duplicate(operands, sizeof operands),
                  .operand_count = COUNT_OF(operands)};
}

static void rule_dyn_pad(Call *call) {
    require_class(call, 1, ON_INTEGERS, "the widths");
    require_single(call, 2, "the pad value");
    Shape widths = operand_of_rank(call, 1, 2, "the widths");
    if (sizes_differ(widths.sizes[1], 2))
        reject(call, "the widths have shape %s, but must be pairs", shape_text(widths));
    if (call->operands[1]->data) {
        Call fixed = fix_widths(call);
        rule_pad(&fixed);
        call->outcomes = fixed.outcomes;
        return;
    }
    give(call, operand_dtype(call, 0), unknown_sizes(call->operands[0]->rank));
}

static void compute_dyn_pad(const Call *call, Tensor *result) {
    Call fixed = fix_widths(call);
    compute_pad(&fixed, result);
}

// What lies on one side of an axis. A border that repeats the data more than once has no lowering.
static Node *lower_border(const Pad *pad, Node *node, int axis, int64_t width, bool is_after) {
    int64_t last = node->shape[axis] - 1;
    if (pad->pad_mode == PAD_EDGE || last == 0)
        return node_slice(node, axis, is_after ? last : 0, width, 0);
    if (width > last + (pad->pad_mode == PAD_WRAP))
        fail(NOWHERE, "the border is wider than the data");
    if (pad->pad_mode == PAD_WRAP)
        return node_slice(node, axis, is_after ? 0 : last + 1 - width, width, 1);
    return node_slice(node, axis, is_after ? last - 1 : width, width, -1);
}

static Node *lower_borders(const Pad *pad, Node *node, int axis) {
    const int64_t *widths = pad->pad_width.items[axis];
    Node *pieces[3];
    size_t count = 0;
    if (widths[0] > 0)
        pieces[count++] = lower_border(pad, node, axis, widths[0], false);
    pieces[count++] = node;
    if (widths[1] > 0)
        pieces[count++] = lower_border(pad, node, axis, widths[1], true);
    return count > 1 ? node_concatenate(pieces, count, axis) : node;
}

// Widens first, and then cuts.
static Node *lower_pad(const Call *call) {
    const Pad *pad = call->settings;
    Node *node = call->nodes[0];
    if (pad->pad_mode == PAD_CONSTANT) {
        int64_t widths[2 * NODE_RANK_LIMIT] = {0};
        for (int i = 0; i < 2 * node->rank; i++)
            widths[i] = larger(pad->pad_width.items[i / 2][i % 2], 0);
        node =
            node_pad(node, widths, node_cast(node_reshape(call->nodes[1], 0, NULL), node->dtype));
    }
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t before = pad->pad_width.items[axis][0];
        if (pad->pad_mode != PAD_CONSTANT)
            node = lower_borders(pad, node, axis);
        node = node_slice(node, axis, before < 0 ? -before : 0,
                          call->outcomes.items[0].shape.sizes[axis], 1);
    }
    return node;
}

static Expr *batch_pad(Batching *batching) {
    Pairs widths = ((const Pad *)batching->use->op.settings)->pad_width;
    Attribute pairs = attribute_integers("pad_width", 0, NULL);
    PUSH(pairs.value.list, attribute_integers("", 2, (int64_t[]){0, 0}).value);
    EACH(i, widths)
        PUSH(pairs.value.list, attribute_integers("", 2, widths.items[i]).value);
    return is_only_stacked(batching, 0) ? batch_apply(batching, WITH(pairs)) : NULL;
}

// Padding by the opposite widths cuts off what was added.
static Expr *derive_pad(Derivation *self) {
    const Pad *pad = self->use->op.settings;
    if (self->operand || pad->pad_mode != PAD_CONSTANT)
        return derive_moved(self);
    Text widths = {0};
    EACH(i, pad->pad_width) {
        const int64_t *pair = pad->pad_width.items[i];
        if (pair[0] < 0 || pair[1] < 0)
            return derive_moved(self);
        text_format(&widths, "%s[%lld, %lld]", i ? ", " : "", -(long long)pair[0],
                    -(long long)pair[1]);
    }
    return derive(self, "self(%%d, 0f, pad_width=[%s])", text_string(&widths));
}

static const Operator rows[] = {
    {
        .name = "nn.pad",
        .help = "nn.pad(data, value): widens each axis before and after; a negative width cuts",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Pad, pad_specs),
        .rule = rule_pad,
        .compute = compute_pad,
        .lower = lower_pad,
        .compile_cost = 2,
        .batch = batch_pad,
        .derive = derive_pad,
    },
    {
        .name = "dyn.nn.pad",
        .help = "dyn.nn.pad(data, widths, value): nn.pad, with widths known at run time",
        ARGUMENTS(3),
        ATTRIBUTES(Pad, dyn_pad_specs),
        .rule = rule_dyn_pad,
        .compute = compute_dyn_pad,
        .derive = derive_moved,
    },
};

const Family pad_family = {rows, COUNT_OF(rows)};
