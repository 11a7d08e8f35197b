// Operators that pick elements by tensors of indices.
#include "ops/elements.h"

// Requires that the data's first axes and the indices' axes from `first` have the same sizes, and
// leaves in both what is known of them.
static void merge_batch(const Call *call, Shape *data, Shape *indices, int first, int count) {
    for (int axis = 0; axis < count; axis++) {
        int64_t *left = &data->sizes[axis], *right = &indices->sizes[first + axis];
        if (sizes_differ(*left, *right))
            reject(call, "batch axis %d has size %lld in the data but %lld in the indices", axis,
                   (long long)*left, (long long)*right);
        *left = *right = size_merge(*left, *right);
    }
}

static int64_t leading_count(const Tensor *tensor, int axes) {
    int64_t count = 1;
    for (int axis = 0; axis < axes; axis++)
        count *= tensor->shape[axis];
    return count;
}

// ---- take

typedef struct Take {
    int64_t batch_dims;
    OptionalInteger axis;
    enum { TAKE_CLIP, TAKE_WRAP, TAKE_FAST } mode;
} Take;

static const AttributeSpec take_specs[] = {
    SPEC_INTEGER(Take, batch_dims, 0),
    SPEC_OPTIONAL(Take, axis),
    SPEC_CHOICE(Take, mode, "clip", "wrap", "fast"),
};

static int take_batch_axes(const Call *call, int axis) {
    const Take *take = call->settings;
    int rank = call->operands[1]->rank;
    int64_t count = take->batch_dims < 0 ? take->batch_dims + rank : take->batch_dims;
    if (count < 0 || count > rank || count > axis)
        reject(call, "batch_dims=%lld does not go with axis %d and indices of rank %d",
               (long long)take->batch_dims, axis, rank);
    return (int)count;
}

static void rule_take(Call *call) {
    const Take *take = call->settings;
    require_class(call, 1, ON_INTEGERS, "the indices");
    Shape data = operand_shape(call, 0), indices = operand_shape(call, 1), shape = UNKNOWN_SHAPE;
    if (!take->axis.is_given)
        data = shape_vector(SIZE_UNKNOWN);
    if (has_rank(data) && has_rank(indices)) {
        int axis = resolve_axis(call, take->axis.value, data.rank);
        int batch_axes = take_batch_axes(call, axis);
        merge_batch(call, &data, &indices, 0, batch_axes);
        shape.rank = 0;
        shape_extend(call, &shape, &data, 0, axis);
        shape_extend(call, &shape, &indices, batch_axes, indices.rank);
        shape_extend(call, &shape, &data, axis + 1, data.rank);
    }
    give(call, operand_dtype(call, 0), shape);
}

static int take_axis(const Call *call) {
    OptionalInteger axis = ((const Take *)call->settings)->axis;
    return axis.is_given ? resolve_axis(call, axis.value, call->operands[0]->rank) : 0;
}

static Lanes take_lanes(const Call *call) {
    const Take *take = call->settings;
    const Tensor *data = call->operands[0];
    return take->axis.is_given ? lanes_along(data, take_axis(call)) : (Lanes){1, data->count, 1};
}

static inline int64_t taken_index(const Call *call, int64_t place, int64_t size) {
    const Take *take = call->settings;
    const Tensor *indices = call->operands[1];
    int64_t index = integer_at(indices, place);
    if (index >= 0 && index < size)
        return index;
    if (take->mode == TAKE_FAST || size == 0)
        reject_index(call, index, take_axis(call), size);
    if (take->mode == TAKE_CLIP)
        return index < 0 ? 0 : size - 1;
    return scalar_apply(SCALAR_FLOOR_MOD, accumulator_dtype(indices->dtype),
                        tensor_element(indices, place), (Element){.integer = size})
        .integer;
}

static void compute_take(const Call *call, Tensor *result) {
    const Tensor *data = call->operands[0], *indices = call->operands[1];
    Lanes lanes = take_lanes(call);
    bool is_word = lanes.inner == 1 && has_words(data);
    int64_t batches = leading_count(indices, take_batch_axes(call, take_axis(call)));
    int64_t picks = indices->count / batches, done = 0;
    for (int64_t outer = 0; outer < lanes.outer; outer++) {
        int64_t first = outer / (lanes.outer / batches) * picks;
        for (int64_t pick = 0; pick < picks; pick++, done += lanes.inner) {
            int64_t row = outer * lanes.size + taken_index(call, first + pick, lanes.size);
            if (is_word)
                copy_word(result, done, data, row);
            else
                copy_run(result, done, data, row * lanes.inner, lanes.inner);
        }
    }
}

static const Tensor *share_take(const Call *call, const Tensor *wanted) {
    Lanes lanes = take_lanes(call);
    if (lanes.outer != 1 || call->operands[1]->count != 1)
        return NULL;
    return tensor_view(call->operands[0], taken_index(call, 0, lanes.size) * lanes.inner,
                       wanted->rank, wanted->shape);
}

static Node *lower_taken_index(const Call *call, int64_t size) {
    Node *indices = node_cast(call->nodes[1], DTYPE_INT64);
    switch (((const Take *)call->settings)->mode) {
    case TAKE_CLIP: break;
    case TAKE_WRAP: return node_apply(SCALAR_FLOOR_MOD, indices, node_size_like(indices, size));
    case TAKE_FAST: return lower_in_range(indices, size);
    }
    Node *capped = node_apply(SCALAR_MINIMUM, indices, node_size_like(indices, size - 1));
    return node_apply(SCALAR_MAXIMUM, capped, node_real_like(indices, 0));
}

// As (batches, outer, size, inner), picked by indices of shape (batches, 1, picks, 1).
static Node *lower_batched_take(const Call *call, int batch_axes) {
    node_require_plain(call->nodes[1]);
    Lanes lanes = take_lanes(call);
    int64_t batches = leading_count(call->operands[1], batch_axes);
    int64_t from[] = {batches, lanes.outer / batches, lanes.size, lanes.inner};
    int64_t picks[] = {batches, 1, call->operands[1]->count / batches, 1};
    Node *data = node_reshape(call->nodes[0], 4, from);
    return node_gather(data, node_reshape(lower_taken_index(call, lanes.size), 4, picks), 2);
}

static Node *lower_take(const Call *call) {
    Node *data = call->nodes[0];
    int axis = take_axis(call), batch_axes = take_batch_axes(call, axis);
    node_require_plain(data);
    if (batch_axes)
        return lower_batched_take(call, batch_axes);
    if (!((const Take *)call->settings)->axis.is_given)
        data = node_reshape(data, 1, (int64_t[]){node_count(data)});
    return node_take(data, lower_taken_index(call, data->shape[axis]), axis);
}

static bool has_native_indices(const Expr *use) {
    return is_native_index(use_operand_type(use, 1));
}

// ---- gather

typedef struct Gather {
    int64_t axis;
} Gather;

static const AttributeSpec gather_specs[] = {SPEC_REQUIRED(Gather, axis)};

static void rule_gather(Call *call) {
    const Gather *gather = call->settings;
    require_class(call, 1, ON_INTEGERS, "the indices");
    Shape data = operand_shape(call, 0), shape = operand_shape(call, 1);
    if (has_rank(data)) {
        shape = operand_of_rank(call, 1, data.rank, "the indices");
        require_within_data(call, data, shape, gather->axis);
    }
    give(call, operand_dtype(call, 0), shape);
}

static void compute_gather(const Call *call, Tensor *result) {
    const Tensor *data = call->operands[0];
    int axis = resolve_axis(call, ((const Gather *)call->settings)->axis, data->rank);
    Lanes lanes = lanes_along(data, axis);
    Layout starts = layout_of(data, data->rank);
    starts.strides[axis] = 0;
    Walk walk;
    walk_over(&walk, result->rank, result->shape, 1, &starts);
    int64_t done = 0;
    do {
        for (int64_t i = 0; i < walk.run.size; i++, done++) {
            int64_t index =
                resolve_index(call, integer_at(call->operands[1], done), axis, lanes.size);
            set_element(result, done,
                        tensor_element(data, walk_offset(&walk, 0, i) + index * lanes.inner));
        }
    } while (walk_next(&walk));
}

static Node *lower_gather(const Call *call) {
    Node *data = call->nodes[0], *indices = call->nodes[1];
    int axis = resolve_axis(call, ((const Gather *)call->settings)->axis, data->rank);
    for (int other = 0; other < data->rank; other++)
        if (other != axis)
            data = node_slice(data, other, 0, indices->shape[other], 1);
    return node_gather(data, lower_index_into(indices, data->shape[axis]), axis);
}

// ---- gather_nd

typedef struct GatherND {
    int64_t batch_dims;
    OptionalInteger index_rank;
} GatherND;

static const AttributeSpec gather_nd_specs[] = {
    SPEC_INTEGER(GatherND, batch_dims, 0),
    SPEC_OPTIONAL(GatherND, index_rank),
};

// How many axes of the data one point of the indices picks.
static int64_t coordinate_count(const Call *call, Shape indices) {
    OptionalInteger stated = ((const GatherND *)call->settings)->index_rank;
    if (indices.rank == 0)
        reject(call, "the indices are a scalar, but need an axis of coordinates");
    if (!stated.is_given || stated.value < 0)
        return indices.sizes[0];
    if (sizes_differ(stated.value, indices.sizes[0]))
        reject(call, "index_rank is %lld but the indices have shape %s", (long long)stated.value,
               shape_text(indices));
    return stated.value;
}

static Shape gathered_shape(const Call *call, Shape data, Shape indices) {
    int64_t batch_axes = ((const GatherND *)call->settings)->batch_dims;
    if (!has_rank(data) || !has_rank(indices))
        return UNKNOWN_SHAPE;
    int64_t coordinates = coordinate_count(call, indices);
    if (batch_axes < 0 || batch_axes >= indices.rank || batch_axes > data.rank ||
        coordinates > data.rank - batch_axes)
        reject(call, "indices of shape %s with batch_dims=%lld do not fit data of shape %s",
               shape_text(indices), (long long)batch_axes, shape_text(data));
    if (!is_known(coordinates))
        return UNKNOWN_SHAPE;
    merge_batch(call, &data, &indices, 1, (int)batch_axes);
    Shape shape = {0};
    shape_extend(call, &shape, &indices, 1, indices.rank);
    shape_extend(call, &shape, &data, (int)(batch_axes + coordinates), data.rank);
    return shape;
}

static void rule_gather_nd(Call *call) {
    require_class(call, 1, ON_INTEGERS, "the indices");
    give(call, operand_dtype(call, 0),
         gathered_shape(call, operand_shape(call, 0), operand_shape(call, 1)));
}

static void compute_gather_nd(const Call *call, Tensor *result) {
    const Tensor *data = call->operands[0], *indices = call->operands[1];
    int batch_axes = (int)((const GatherND *)call->settings)->batch_dims;
    int coordinates = (int)indices->shape[0];
    int64_t points = lanes_along(indices, 0).inner, run = result->count / points;
    int64_t points_per_batch = points / leading_count(data, batch_axes);
    for (int64_t point = 0; point < points; point++) {
        int64_t row = point / points_per_batch;
        for (int i = 0, axis = batch_axes; i < coordinates; i++, axis++) {
            int64_t index = integer_at(indices, i * points + point);
            row = row * data->shape[axis] + resolve_index(call, index, axis, data->shape[axis]);
        }
        copy_run(result, point * run, data, row * run, run);
    }
}

// Picks among the rows that the data's first `axes` make together.
static Node *lower_rows(const Call *call, Node *rows, int axes) {
    int64_t count = leading_count(call->operands[0], axes);
    int64_t shape[] = {count, call->operands[0]->count / count};
    return node_take(node_reshape(call->nodes[0], 2, shape), rows, 0);
}

static Node *lower_gather_nd(const Call *call) {
    const Tensor *data = call->operands[0];
    int axis = (int)((const GatherND *)call->settings)->batch_dims;
    int64_t coordinates = call->operands[1]->shape[0], batches = leading_count(data, axis);
    int64_t shape[] = {coordinates, batches, call->operands[1]->count / coordinates / batches};
    Node *indices = node_reshape(call->nodes[1], 3, shape);
    Node *rows =
        axis ? node_positions(node_slice(indices, 0, 0, 1, 1), DTYPE_INT64, 1U << 1) : NULL;
    for (int64_t i = 0; i < coordinates; i++, axis++)
        rows = lower_row_numbers(rows, node_slice(indices, 0, i, 1, 1), data->shape[axis]);
    return lower_rows(call, rows, axis);
}

// ---- adv_index

static Shape points_shape(const Call *call) {
    Shape shape = {0};
    for (size_t i = 1; i < call->operand_count; i++) {
        require_class(call, i, ON_INTEGERS, "the indices");
        shape = shape_broadcast(call, shape, operand_shape(call, i));
    }
    return shape;
}

static void rule_adv_index(Call *call) {
    Shape data = operand_shape(call, 0), shape = points_shape(call);
    size_t indexed = call->operand_count - 1;
    if (has_rank(data) && indexed > (size_t)data.rank)
        reject(call, "a tensor of shape %s cannot take %zu tensor%s of indices", shape_text(data),
               indexed, plural(indexed));
    if (has_rank(data) && has_rank(shape))
        shape_extend(call, &shape, &data, (int)indexed, data.rank);
    give(call, operand_dtype(call, 0), has_rank(data) ? shape : UNKNOWN_SHAPE);
}

// The element of `indices` that broadcasts to a point of `shape`.
static int64_t index_at_point(const Tensor *indices, const Shape *shape, int64_t point) {
    int64_t offset = 0, stride = 1;
    for (int back = 1; back <= indices->rank; back++) {
        int64_t size = indices->shape[indices->rank - back];
        offset += point % size * stride;
        stride *= size;
        point /= shape->sizes[shape->rank - back];
    }
    return integer_at(indices, offset);
}

static void compute_adv_index(const Call *call, Tensor *result) {
    const Tensor *data = call->operands[0];
    Shape shape = points_shape(call);
    int64_t points = element_count(call, shape), run = result->count / points;
    for (int64_t point = 0; point < points; point++) {
        int64_t row = 0;
        for (int axis = 0; axis + 1 < (int)call->operand_count; axis++) {
            int64_t index = index_at_point(call->operands[axis + 1], &shape, point);
            row = row * data->shape[axis] + resolve_index(call, index, axis, data->shape[axis]);
        }
        copy_run(result, point * run, data, row * run, run);
    }
}

static Node *lower_adv_index(const Call *call) {
    int axes = (int)call->operand_count - 1;
    Node *rows = NULL;
    for (int axis = 0; axis < axes; axis++)
        rows = lower_row_numbers(rows, call->nodes[axis + 1], call->nodes[0]->shape[axis]);
    return rows ? lower_rows(call, rows, axes) : call->nodes[0];
}

static bool can_lower_adv_index(const Expr *use) {
    const Type *operands = use_operand_type(use, 0);
    for (size_t i = 1; i < operands->parts.count; i++)
        if (!is_native_index(operands->parts.items[i]))
            return false;
    return true;
}

// ---- What passes ask about take

static PickRange take_range(const Take *take) {
    return take->mode == TAKE_CLIP   ? PICK_CLIPPED
           : take->mode == TAKE_WRAP ? PICK_WRAPPED
                                     : PICK_EXACT;
}

static bool subscripts_take(const void *settings, const Tensor *const *operands,
                            Subscripts *subscripts) {
    const Take *take = settings;
    int rank = operands[0]->rank, axis = (int)(take->axis.value + rank) % rank;
    *subscripts = (Subscripts){axis + 1, .range = take_range(take), .points = 1};
    subscripts->axes[axis].index = 1;
    return (take->axis.is_given || rank == 1) && operands[1]->rank == 0;
}

static bool picks_take(const Expr *use, Pick *pick) {
    const Take *take = use->op.settings;
    int rank = use_operand_type(use, 0)->tensor.rank;
    int64_t axis = take->axis.value < 0 ? take->axis.value + rank : take->axis.value;
    *pick = (Pick){(int)axis, take_range(take)};
    return (take->axis.is_given || rank == 1) && !take->batch_dims && axis >= 0 &&
           axis < (rank == RANK_UNKNOWN ? 1 : rank);
}

// To clip or wrap its indices, it needs an axis that is not empty.
static Faults faults_take(const Expr *use) {
    const Type *data = use_operand_type(use, 0);
    if (((const Take *)use->op.settings)->mode == TAKE_FAST)
        return FAULTS_ON_VALUES;
    Pick pick;
    bool has_elements = data->tensor.rank > 0 && picks_take(use, &pick)
                            ? data->tensor.dims[pick.axis].size > 0
                            : type_is_static(data) && type_known_count(data);
    return has_elements ? FAULTS_BY_RULE : FAULTS_ON_SHAPES;
}

static Expr *batch_take(Batching *batching) {
    Pick pick;
    if (!picks_take(batching->use, &pick))
        return NULL;
    if (!batching->is_stacked[0])
        return make_moved_axis(batching->maker, batch_apply(batching, NO_ATTRIBUTES), pick.axis, 0);
    return batch_apply(batching, WITH(attribute_integer("axis", pick.axis + 1),
                                      attribute_integer("batch_dims", batching->is_stacked[1])));
}

static Expr *derive_take(Derivation *self) {
    Pick pick;
    if (!picks_take(self->use, &pick) || !is_native_index(self->operands.items[1]->type))
        return derive_moved(self);
    if (pick.range != PICK_EXACT)
        derive(self,
               "let %%n = shape_of(%%a, dtype=\"int64\")[%d];"
               "let %%b = cast(%%b, dtype=\"int64\"); let %%b = %s;",
               pick.axis,
               pick.range == PICK_WRAPPED ? "floor_mod(%b, maximum(%n, 1i64))"
                                          : "maximum(minimum(%b, %n - 1i64), 0i64)");
    return derive(self, "%%sum with [%s%%b] += %%d", whole_axes_text(pick.axis));
}

static Expr *derive_gather(Derivation *self) {
    return derive(self, "scatter_elements(%%sum, %%b, %%d, axis=%lld, reduction=\"add\")",
                  (long long)operator_axis(self->use).value);
}

static Expr *derive_gather_nd(Derivation *self) {
    return ((const GatherND *)self->use->op.settings)->batch_dims
               ? derive_moved(self)
               : derive(self, "scatter_nd(%%sum, %%b, %%d, mode=\"add\")");
}

static const Operator rows[] = {
    {
        .name = "take",
        .help = "take(data, indices): picks along an axis, or else from the flattened data; out of "
                "range, an index is clipped, wraps, or in fast mode is an error",
        ARGUMENTS(2),
        ATTRIBUTES(Take, take_specs),
        .rule = rule_take,
        .compute = compute_take,
        .share = share_take,
        .lower = lower_take,
        .can_lower = has_native_indices,
        .traits = TRAIT_SELECTION | TRAIT_SYMBOLIC,
        .batch = batch_take,
        .faults = faults_take,
        .picks = picks_take,
        .subscripts = subscripts_take,
        .derive = derive_take,
    },
    {
        .name = "gather",
        .help = "gather(data, indices): for each index, the element at its place but for the axis",
        ARGUMENTS(2),
        ATTRIBUTES(Gather, gather_specs),
        .rule = rule_gather,
        .compute = compute_gather,
        .lower = lower_gather,
        .can_lower = has_native_indices,
        .derive = derive_gather,
    },
    {
        .name = "gather_nd",
        .help =
            "gather_nd(data, indices): picks by coordinates that lie along the indices' first axis",
        ARGUMENTS(2),
        ATTRIBUTES(GatherND, gather_nd_specs),
        .rule = rule_gather_nd,
        .compute = compute_gather_nd,
        .lower = lower_gather_nd,
        .can_lower = has_native_indices,
        .derive = derive_gather_nd,
    },
    {
        .name = "adv_index",
        .help = "adv_index((data, i, j, ...)): data[i, j, ...] with broadcast tensors of indices",
        .style = OPERANDS_TUPLE,
        ARGUMENTS(1),
        .rule = rule_adv_index,
        .compute = compute_adv_index,
        .lower = lower_adv_index,
        .can_lower = can_lower_adv_index,
        .derive = derive_moved,
    },
};

const Family gather_family = {rows, COUNT_OF(rows)};
