// Operators that reorder or repeat the elements of one tensor, whatever their values.
#include "ops/elements.h"

// ---- transpose, dyn.transpose

typedef struct Transpose {
    Integers axes;
} Transpose;

static const AttributeSpec transpose_specs[] = {SPEC_OPTIONAL(Transpose, axes)};

static int source_axis(const Call *call, int axis, int rank) {
    const Transpose *transpose = call->settings;
    return transpose->axes.count ? resolve_axis(call, transpose->axes.items[axis], rank)
                                 : rank - 1 - axis;
}

static void rule_transpose(Call *call) {
    Integers axes = ((const Transpose *)call->settings)->axes;
    Shape from = axes.count ? data_with_axes(call, axes.count, "axes") : operand_shape(call, 0);
    resolve_axes(call, axes, from.rank);
    Shape shape = {.rank = from.rank};
    for (int axis = 0; axis < from.rank; axis++)
        shape.sizes[axis] = from.sizes[source_axis(call, axis, from.rank)];
    give(call, operand_dtype(call, 0), shape);
}

static Layout transposed_layout(const Call *call) {
    const Tensor *data = call->operands[0];
    Layout from = layout_of(data, data->rank), layout = {0};
    for (int axis = 0; axis < data->rank; axis++)
        layout.strides[axis] = from.strides[source_axis(call, axis, data->rank)];
    return layout;
}

static void compute_transpose(const Call *call, Tensor *result) {
    copy_layout(result, call->operands[0], transposed_layout(call));
}

static const Tensor *share_transpose(const Call *call, const Tensor *wanted) {
    return share_layout(wanted, call->operands[0], transposed_layout(call));
}

// Whether the axes are known. If so, `fixed` is the same call of `transpose`.
static bool fix_axes(const Call *call, Call *fixed) {
    Shape *axes = NEW(Shape);
    if (!operand_integers(call, 1, "the axes", axes))
        return false;
    data_with_axes(call, axes->rank, "axes");
    *fixed = *call;
    fixed->settings = NEW_WITH(Transpose, .axes = {.count = axes->rank, .items = axes->sizes});
    return true;
}

static void rule_dyn_transpose(Call *call) {
    Call fixed;
    if (fix_axes(call, &fixed)) {
        rule_transpose(&fixed);
        call->outcomes = fixed.outcomes;
        return;
    }
    give(call, operand_dtype(call, 0), unknown_sizes(call->operands[0]->rank));
}

static void compute_dyn_transpose(const Call *call, Tensor *result) {
    Call fixed;
    if (fix_axes(call, &fixed))
        compute_transpose(&fixed, result);
}

static Node *lower_transpose(const Call *call) {
    Node *data = call->nodes[0];
    int axes[NODE_RANK_LIMIT] = {0};
    for (int axis = 0; axis < data->rank; axis++)
        axes[axis] = source_axis(call, axis, data->rank);
    return node_transpose(data, axes);
}

// ---- broadcast_to, dyn.broadcast_to, broadcast_to_like

typedef struct BroadcastTo {
    Integers shape;
} BroadcastTo;

static const AttributeSpec broadcast_to_specs[] = {
    SPEC_REQUIRED(BroadcastTo, shape),
    SPEC_IGNORED("dtype"),
};

static const AttributeSpec dyn_broadcast_to_specs[] = {SPEC_IGNORED("shape"),
                                                       SPEC_IGNORED("dtype")};

static void give_broadcast(Call *call, Shape shape) {
    require_broadcast_to(call, operand_shape(call, 0), shape);
    give(call, operand_dtype(call, 0), shape);
}

static void rule_broadcast_to(Call *call) {
    const BroadcastTo *broadcast = call->settings;
    give_broadcast(call, shape_from(call, broadcast->shape.count, broadcast->shape.items));
}

static void rule_dyn_broadcast_to(Call *call) { give_broadcast(call, operand_as_shape(call, 1)); }

static void rule_broadcast_to_like(Call *call) { give_broadcast(call, operand_shape(call, 1)); }

static void compute_broadcast_to(const Call *call, Tensor *result) {
    copy_layout(result, call->operands[0], layout_of(call->operands[0], result->rank));
}

static Node *lower_broadcast_to(const Call *call) {
    const Shape *shape = &call->outcomes.items[0].shape;
    return node_broadcast(call->nodes[0], shape->rank, shape->sizes);
}

// ---- meshgrid

typedef struct Meshgrid {
    enum { AS_MATRIX, AS_PLANE } indexing;
} Meshgrid;

static const AttributeSpec meshgrid_specs[] = {SPEC_CHOICE(Meshgrid, indexing, "ij", "xy")};

// The axis along which an operand runs, and the other way round.
static size_t grid_axis(const Call *call, size_t index) {
    bool swaps =
        ((const Meshgrid *)call->settings)->indexing == AS_PLANE && call->operand_count > 1;
    return swaps && index < 2 ? 1 - index : index;
}

static void rule_meshgrid(Call *call) {
    Shape shape = {0};
    for (size_t axis = 0; axis < call->operand_count; axis++) {
        Shape line = operand_shape(call, grid_axis(call, axis));
        if (line.rank > 1)
            reject(call, "shape %s is neither a vector's nor a scalar's", shape_text(line));
        shape_push(call, &shape, element_count(call, line));
    }
    call->gives_tuple = true;
    for (size_t i = 0; i < call->operand_count; i++)
        give(call, operand_dtype(call, i), shape);
}

static void compute_meshgrid(const Call *call, Tensor *result) {
    Layout layout = {0};
    layout.strides[grid_axis(call, call->field)] = 1;
    copy_layout(result, call->operands[call->field], layout);
}

static Node *lower_meshgrid(const Call *call) {
    const Shape *shape = &call->outcomes.items[call->field].shape;
    ViewAxis dims[RANK_LIMIT];
    for (int axis = 0; axis < shape->rank; axis++)
        dims[axis] = (ViewAxis){.count = shape->sizes[axis],
                                .step = (size_t)axis == grid_axis(call, call->field)};
    return node_as_strided_squeezed(call->nodes[call->field], shape->rank, dims);
}

// ---- tile, dyn.tile, repeat

typedef struct Tile {
    Integers reps;
} Tile;

static const AttributeSpec tile_specs[] = {SPEC_REQUIRED(Tile, reps)};
static const AttributeSpec dyn_tile_specs[] = {SPEC_IGNORED("reps")};

static void require_repeats(const Call *call, int64_t repeats) {
    if (repeats < 0)
        reject(call, "it cannot repeat %lld times", (long long)repeats);
}

// A negative number of repeats is an unknown one.
static void give_tiled(Call *call, Integers reps) {
    Shape shape = operand_shape(call, 0);
    for (size_t back = 1; has_rank(shape) && back <= reps.count; back++) {
        if (back > (size_t)shape.rank)
            shape_insert(call, &shape, 0, 1);
        int64_t *size = &shape.sizes[shape.rank - back];
        *size = size_multiply(call, *size, reps.items[reps.count - back]);
    }
    give(call, operand_dtype(call, 0), shape);
}

static void rule_tile(Call *call) {
    Integers reps = ((const Tile *)call->settings)->reps;
    EACH(i, reps)
        require_repeats(call, reps.items[i]);
    give_tiled(call, reps);
}

static void rule_dyn_tile(Call *call) {
    Shape reps;
    bool is_given = operand_counts(call, 1, "the repeats", &reps);
    for (int i = 0; is_given && i < reps.rank; i++)
        require_repeats(call, reps.sizes[i]);
    if (has_rank(reps))
        give_tiled(call, (Integers){.count = reps.rank, .items = reps.sizes});
    else
        give(call, operand_dtype(call, 0), UNKNOWN_SHAPE);
}

// Each axis of the result is walked as two: which copy, and where in it.
static void compute_tile(const Call *call, Tensor *result) {
    const Tensor *data = call->operands[0];
    Layout to = layout_of(result, result->rank), from = layout_of(data, result->rank);
    Walk walk;
    walk_start(&walk);
    for (int axis = 0; axis < result->rank; axis++) {
        int data_axis = axis - (result->rank - data->rank);
        int64_t size = data_axis < 0 ? 1 : data->shape[data_axis], stride = to.strides[axis];
        walk_add(&walk, (WalkAxis){.size = result->shape[axis] / size, .strides = {stride * size}});
        walk_add(&walk, (WalkAxis){.size = size, .strides = {stride, from.strides[axis]}});
    }
    copy_along(&walk, result, data);
}

static Node *lower_tile(const Call *call) {
    const Shape *shape = &call->outcomes.items[0].shape;
    Node *data = call->nodes[0];
    ViewAxis dims[2 * RANK_LIMIT];
    int count = 0;
    for (int axis = 0, from = data->rank - shape->rank; axis < shape->rank; axis++, from++) {
        int64_t size = from < 0 ? 1 : data->shape[from];
        dims[count++] = (ViewAxis){.count = shape->sizes[axis] / size};
        if (from >= 0)
            dims[count++] = (ViewAxis){.axis = from, .count = size, .step = 1};
    }
    return node_as_strided_squeezed(data, count, dims);
}

typedef struct Repeat {
    int64_t repeats;
    OptionalInteger axis;
} Repeat;

static const AttributeSpec repeat_specs[] = {
    SPEC_REQUIRED(Repeat, repeats),
    SPEC_OPTIONAL(Repeat, axis),
};

static void rule_repeat(Call *call) {
    const Repeat *repeat = call->settings;
    require_repeats(call, repeat->repeats);
    Shape shape = operand_shape(call, 0);
    if (!repeat->axis.is_given)
        shape = shape_vector(element_count(call, shape));
    if (has_rank(shape)) {
        int64_t *size = &shape.sizes[resolve_axis(call, repeat->axis.value, shape.rank)];
        *size = size_multiply(call, *size, repeat->repeats);
    }
    give(call, operand_dtype(call, 0), shape);
}

static void compute_repeat(const Call *call, Tensor *result) {
    const Repeat *repeat = call->settings;
    const Tensor *data = call->operands[0];
    int64_t inner = lanes_along(result, resolve_axis(call, repeat->axis.value, result->rank)).inner;
    Walk walk;
    walk_start(&walk);
    walk_add(&walk,
             (WalkAxis){.size = data->count / inner, .strides = {inner * repeat->repeats, inner}});
    walk_add(&walk, (WalkAxis){.size = repeat->repeats, .strides = {inner, 0}});
    walk_add(&walk, (WalkAxis){.size = inner, .strides = {1, 1}});
    copy_along(&walk, result, data);
}

static Node *lower_repeat(const Call *call) {
    const Repeat *repeat = call->settings;
    const Shape *shape = &call->outcomes.items[0].shape;
    int axis = resolve_axis(call, repeat->axis.value, shape->rank);
    int64_t inner = size_product(call, shape, axis + 1, shape->rank);
    int64_t outer = node_count(call->nodes[0]) / inner;
    Node *rows = node_reshape(call->nodes[0], 3, (int64_t[]){outer, 1, inner});
    return node_broadcast(rows, 3, (int64_t[]){outer, repeat->repeats, inner});
}

static Expr *batch_transpose(Batching *batching) {
    int64_t axes[RANK_LIMIT] = {0};
    int rank = item_rank(batching, 0);
    const Call item = {.row = batching->use->op.row, .settings = batching->use->op.settings};
    for (int axis = 0; axis < rank; axis++)
        axes[1 + axis] = 1 + source_axis(&item, axis, rank);
    return batch_apply(batching, WITH(attribute_integers("axes", 1 + rank, axes)));
}

static Expr *derive_transpose(Derivation *self) {
    int count = (int)((const Transpose *)self->use->op.settings)->axes.count;
    const int64_t *axes = ((const Transpose *)self->use->op.settings)->axes.items;
    int64_t inverse[RANK_LIMIT];
    if (!operator_result_type(self->use))
        refuse_derivative(self, "its axes do not fit its operand");
    for (int axis = 0; axis < count; axis++)
        inverse[(axes[axis] + count) % count] = axis;
    return count ? derive(self, "transpose(%%d, axes=%s)", integers_text(count, inverse))
                 : derive(self, "transpose(%%d)");
}

// A `where` broadcasts to its condition's shape, which needs no axis for the items.
static Expr *batch_broadcast_to(Batching *batching) {
    Maker maker = batching->maker;
    const Type *item = batching->use->type;
    if (!type_is_static(item))
        return NULL;
    Expr *data = stack_operand(batching, 0, item->tensor.rank);
    return make_where(maker, make_cast(maker, make_zeros(maker, item), DTYPE_BOOL), data, data);
}

static Expr *batch_broadcast_to_like(Batching *batching) {
    stack_operand(batching, 0, item_rank(batching, 1));
    stack_operand(batching, 1, 0);
    return batch_apply(batching, NO_ATTRIBUTES);
}

static const Operator rows[] = {
    {
        .name = "dyn.transpose",
        .help = "dyn.transpose(data, axes): transpose, with an order known at run time",
        ARGUMENTS(2),
        .rule = rule_dyn_transpose,
        .compute = compute_dyn_transpose,
        .derive = derive_moved,
    },
    {
        .name = "transpose",
        .help = "transpose(data): the axes in the given order, or else reversed",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_REARRANGEMENT | TRAIT_SYMBOLIC,
        ATTRIBUTES(Transpose, transpose_specs),
        .rule = rule_transpose,
        .compute = compute_transpose,
        .share = share_transpose,
        .lower = lower_transpose,
        .batch = batch_transpose,
        .derive = derive_transpose,
    },
    {
        .name = "broadcast_to",
        .help = "broadcast_to(data): the data repeated to fill the shape",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_REARRANGEMENT,
        ATTRIBUTES(BroadcastTo, broadcast_to_specs),
        .rule = rule_broadcast_to,
        .compute = compute_broadcast_to,
        .lower = lower_broadcast_to,
        .derivative = "collapse_sum_like(%d, %a)",
        .batch = batch_broadcast_to,
    },
    {
        .name = "tile",
        .help = "tile(data): the whole data repeated along each axis",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_REARRANGEMENT,
        ATTRIBUTES(Tile, tile_specs),
        .rule = rule_tile,
        .compute = compute_tile,
        .lower = lower_tile,
        .derive = derive_moved,
    },
    {
        .name = "repeat",
        .help = "repeat(data): each element repeated along an axis, or else flattened",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_REARRANGEMENT,
        ATTRIBUTES(Repeat, repeat_specs),
        .rule = rule_repeat,
        .compute = compute_repeat,
        .lower = lower_repeat,
        .batch = batch_data_along_axis,
        .derive = derive_moved,
    },
    {
        .name = "dyn.broadcast_to",
        .help = "dyn.broadcast_to(data, shape): broadcast_to with a shape known at run time",
        ARGUMENTS(2),
        ATTRIBUTES(BroadcastTo, dyn_broadcast_to_specs),
        .rule = rule_dyn_broadcast_to,
        .compute = compute_broadcast_to,
        .derivative = "(collapse_sum_like(%d, %a), ())",
    },
    {
        .name = "broadcast_to_like",
        .help = "broadcast_to_like(data, like): the data repeated to fill the shape of like",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        .rule = rule_broadcast_to_like,
        .compute = compute_broadcast_to,
        .lower = lower_broadcast_to,
        .derivative = "(collapse_sum_like(%d, %a), ())",
        .batch = batch_broadcast_to_like,
    },
    {
        .name = "dyn.tile",
        .help = "dyn.tile(data, reps): tile with repeats known at run time",
        ARGUMENTS(2),
        ATTRIBUTES(Tile, dyn_tile_specs),
        .rule = rule_dyn_tile,
        .compute = compute_tile,
        .derive = derive_moved,
    },
    {
        .name = "meshgrid",
        .help = "meshgrid((a, b, ...)): each vector, repeated along the axes of the others",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Meshgrid, meshgrid_specs),
        .rule = rule_meshgrid,
        .compute = compute_meshgrid,
        .lower = lower_meshgrid,
        .style = OPERANDS_TUPLE,
        .derive = derive_moved,
    },
};

const Family arrange_family = {rows, COUNT_OF(rows)};
