// Reductions. Floats are accumulated as float64 and rounded once.
#include "ops/elements.h"

#include <math.h>

typedef struct Reduce {
    Integers axis; // none, or the empty list, is all of them
    bool keepdims, exclude;
    bool select_last_index; // argmax and argmin
    bool allow_empty;       // max and min
    bool unbiased;          // variance
    bool collapses;         // collapse_sum_like
} Reduce;

#define REDUCE_SPECS                                                                               \
    SPEC_OPTIONAL(Reduce, axis), SPEC_FLAG(Reduce, keepdims, false),                               \
        SPEC_FLAG(Reduce, exclude, false)

static const AttributeSpec reduce_specs[] = {REDUCE_SPECS};
static const AttributeSpec extreme_specs[] = {REDUCE_SPECS, SPEC_FLAG(Reduce, allow_empty, false)};
static const AttributeSpec position_specs[] = {
    REDUCE_SPECS,
    SPEC_FLAG(Reduce, select_last_index, false),
};
static const AttributeSpec variance_specs[] = {REDUCE_SPECS, SPEC_FLAG(Reduce, unbiased, false)};

static const char *prepare_collapse(void *settings) {
    ((Reduce *)settings)->collapses = true;
    return NULL;
}

// The axes along which `tensor` repeats when it is broadcast to `rank`.
static unsigned broadcast_axes(const Tensor *tensor, int rank) {
    unsigned axes = 0;
    for (int back = 1; back <= rank; back++)
        if (back > tensor->rank || tensor->shape[tensor->rank - back] == 1)
            axes |= 1U << (rank - back);
    return axes;
}

// One bit for each axis that the attributes choose.
static unsigned chosen_axes(const Call *call, int rank) {
    const Reduce *reduce = call->settings;
    unsigned all = (1U << rank) - 1, named = resolve_axes(call, reduce->axis, rank);
    return !named ? all : reduce->exclude ? all & ~named : named;
}

static unsigned reduced_axes(const Call *call, int rank) {
    const Reduce *reduce = call->settings;
    return reduce->collapses ? broadcast_axes(call->operands[1], rank) : chosen_axes(call, rank);
}

static Shape reduced_shape(const Call *call, bool needs_elements) {
    const Reduce *reduce = call->settings;
    Shape from = operand_shape(call, 0), shape = {0};
    if (!has_rank(from))
        return reduce->axis.count || reduce->keepdims ? UNKNOWN_SHAPE : shape;
    unsigned reduced = reduced_axes(call, from.rank);
    for (int axis = 0; axis < from.rank; axis++) {
        if (!(reduced >> axis & 1))
            shape_push(call, &shape, from.sizes[axis]);
        else if (needs_elements && from.sizes[axis] == 0)
            reject(call, "axis %d of shape %s is empty", axis, shape_text(from));
        else if (reduce->keepdims)
            shape_push(call, &shape, 1);
    }
    return shape;
}

static void rule_total(Call *call) {
    give(call, operand_dtype(call, 0), reduced_shape(call, false));
}

static void rule_collapse(Call *call) {
    require_broadcast_to(call, operand_shape(call, 1), operand_shape(call, 0));
    give(call, operand_dtype(call, 0), operand_shape(call, 1));
}

static void rule_truth(Call *call) {
    require_class(call, 0, ON_BOOL, "the data");
    rule_total(call);
}

static void rule_logsumexp(Call *call) {
    require_class(call, 0, ON_FLOATS, "the data");
    rule_total(call);
}

static void rule_extreme(Call *call) {
    const Reduce *reduce = call->settings;
    give(call, operand_dtype(call, 0), reduced_shape(call, !reduce->allow_empty));
}

static void rule_position(Call *call) { give(call, DTYPE_INT32, reduced_shape(call, true)); }

// The mean of no floats is NaN, which integers lack.
static void rule_mean(Call *call) {
    DType dtype = operand_dtype(call, 0);
    require_class(call, 0, ON_NUMBERS, "the data");
    give(call, dtype, reduced_shape(call, !dtype_is_float(dtype)));
}

static void rule_variance(Call *call) {
    require_same_dtype(call, 0, 1);
    require_broadcast_to(call, operand_shape(call, 1), operand_shape(call, 0));
    rule_mean(call);
}

// The elements that go into one element of the result. The walk's array 0 is the data, and array 1
// the last operand, which for `variance` is the mean.
typedef struct Group {
    const Call *call;
    const Tensor *data;
    int64_t count;
    Walk walk;
} Group;

static void reduce_groups(const Call *call, Tensor *result, Element (*reduce)(Group *group)) {
    const Tensor *data = call->operands[0];
    Layout first = layout_of(data, data->rank);
    Layout last = layout_of(call->operands[call->operand_count - 1], data->rank);
    unsigned reduced = reduced_axes(call, data->rank);
    Group group;
    group.call = call;
    group.data = data;
    group.count = data->count / result->count;
    Walk kept;
    walk_start(&kept);
    walk_start(&group.walk);
    for (int axis = 0; axis < data->rank; axis++)
        walk_add(reduced >> axis & 1 ? &group.walk : &kept,
                 (WalkAxis){.size = data->shape[axis],
                            .strides = {first.strides[axis], last.strides[axis]}});
    int64_t done = 0;
    do {
        for (int64_t i = 0; i < kept.run.size; i++) {
            for (int array = 0; array < 2; array++)
                group.walk.offsets[array] = walk_offset(&kept, array, i);
            set_element(result, done++, reduce(&group));
        }
    } while (walk_next(&kept));
}

// Gives an element of the accumulator's type.
static Element accumulate(Group *group, ScalarOp op) {
    DType wide = accumulator_dtype(group->data->dtype);
    Element total = element_from_integer(wide, op == SCALAR_MULTIPLY);
    Walk *walk = &group->walk;
    do {
        if (op == SCALAR_ADD && group->data->dtype == DTYPE_FLOAT32) {
            const float *floats = group->data->data;
            double sum = total.float64;
            for (int64_t i = 0; i < walk->run.size; i++)
                sum += floats[walk_offset(walk, 0, i)];
            total.float64 = sum;
        } else {
            for (int64_t i = 0; i < walk->run.size; i++)
                total = scalar_apply(op, wide, total,
                                     converted_at(group->data, walk_offset(walk, 0, i), wide));
        }
    } while (walk_next(walk));
    return total;
}

static Element narrow(const Group *group, Element total) {
    return element_convert(total, accumulator_dtype(group->data->dtype), group->data->dtype);
}

static Element sum_of(Group *group) { return narrow(group, accumulate(group, SCALAR_ADD)); }

static Element product_of(Group *group) {
    return narrow(group, accumulate(group, SCALAR_MULTIPLY));
}

static Element mean_of(Group *group) {
    DType wide = accumulator_dtype(group->data->dtype);
    return narrow(group, scalar_apply(SCALAR_DIVIDE, wide, accumulate(group, SCALAR_ADD),
                                      element_from_integer(wide, group->count)));
}

static Element variance_of(Group *group) {
    const Reduce *reduce = group->call->settings;
    Walk *walk = &group->walk;
    double total = 0;
    do {
        for (int64_t i = 0; i < walk->run.size; i++) {
            double deviation = real_at(group->data, walk_offset(walk, 0, i)) -
                               real_at(group->call->operands[1], walk_offset(walk, 1, i));
            total += deviation * deviation;
        }
    } while (walk_next(walk));
    int64_t freedom = group->count - (reduce->unbiased && group->count);
    return element_from_double(group->data->dtype, total / (double)freedom);
}

typedef struct Extreme {
    int64_t position; // within the group
    int64_t offset;   // in the data
} Extreme;

// A NaN counts as both the largest and the smallest.
static Extreme find_extreme(Group *group, bool wants_largest) {
    const Reduce *reduce = group->call->settings;
    bool has_nans = dtype_is_float(group->data->dtype);
    Walk *walk = &group->walk;
    Extreme best = {0};
    uint64_t best_key = 0;
    int64_t position = 0;
    do {
        for (int64_t i = 0; i < walk->run.size; i++, position++) {
            uint64_t key = order_key(group->data, walk_offset(walk, 0, i));
            if (!wants_largest && !(has_nans && key == NAN_KEY))
                key = ~key;
            if (position == 0 || key > best_key || (key == best_key && reduce->select_last_index)) {
                best = (Extreme){position, walk_offset(walk, 0, i)};
                best_key = key;
            }
        }
    } while (walk_next(walk));
    return best;
}

static Element extreme_position(Group *group, bool wants_largest) {
    int64_t position = find_extreme(group, wants_largest).position;
    if (position > INT32_MAX)
        reject(group->call, "%lld does not fit in int32", (long long)position);
    return (Element){.integer = position};
}

// The extreme of no elements is the identity: the lowest value for `max`, the highest for `min`.
static Element extreme_element(Group *group, bool wants_largest) {
    DType dtype = group->data->dtype;
    if (group->count)
        return tensor_element(group->data, find_extreme(group, wants_largest).offset);
    return element_from_double(dtype, !wants_largest        ? INFINITY
                                      : dtype == DTYPE_BOOL ? 0
                                                            : -INFINITY);
}

static Element largest_of(Group *group) { return extreme_element(group, true); }
static Element smallest_of(Group *group) { return extreme_element(group, false); }
static Element argmax_of(Group *group) { return extreme_position(group, true); }
static Element argmin_of(Group *group) { return extreme_position(group, false); }

// The largest element is taken out first, so that no exponential overflows.
static Element logsumexp_of(Group *group) {
    Element largest = largest_of(group);
    double shift = element_to_double(group->data->dtype, largest), total = 0;
    if (!isfinite(shift))
        return largest;
    Walk *walk = &group->walk;
    do {
        for (int64_t i = 0; i < walk->run.size; i++)
            total += exp(real_at(group->data, walk_offset(walk, 0, i)) - shift);
    } while (walk_next(walk));
    return element_from_double(group->data->dtype, shift + log(total));
}

static void compute_logsumexp(const Call *call, Tensor *result) {
    reduce_groups(call, result, logsumexp_of);
}
static void compute_sum(const Call *call, Tensor *result) { reduce_groups(call, result, sum_of); }
static void compute_prod(const Call *call, Tensor *result) {
    reduce_groups(call, result, product_of);
}
static void compute_mean(const Call *call, Tensor *result) { reduce_groups(call, result, mean_of); }
static void compute_variance(const Call *call, Tensor *result) {
    reduce_groups(call, result, variance_of);
}
static void compute_max(const Call *call, Tensor *result) {
    reduce_groups(call, result, largest_of);
}
static void compute_min(const Call *call, Tensor *result) {
    reduce_groups(call, result, smallest_of);
}
static void compute_argmax(const Call *call, Tensor *result) {
    reduce_groups(call, result, argmax_of);
}
static void compute_argmin(const Call *call, Tensor *result) {
    reduce_groups(call, result, argmin_of);
}

static Node *lower_fold(const Call *call, ScalarOp op, Node *node) {
    return node_reduce(op, node, reduced_axes(call, node->rank));
}

static Node *lower_sum(const Call *call) { return lower_fold(call, SCALAR_ADD, call->nodes[0]); }
static Node *lower_prod(const Call *call) {
    return lower_fold(call, SCALAR_MULTIPLY, call->nodes[0]);
}
static Node *lower_max(const Call *call) {
    return lower_fold(call, SCALAR_MAXIMUM, call->nodes[0]);
}
static Node *lower_min(const Call *call) {
    return lower_fold(call, SCALAR_MINIMUM, call->nodes[0]);
}

static Node *lower_average(const Call *call, Node *node) {
    const Reduce *reduce = call->settings;
    Node *sum = lower_fold(call, SCALAR_ADD, node);
    Size freedom =
        size_sum(node_size_of(node, reduced_axes(call, node->rank)), -1, reduce->unbiased);
    return node_apply(SCALAR_DIVIDE, sum, node_size_like(sum, freedom));
}

static Node *lower_mean(const Call *call) { return lower_average(call, call->nodes[0]); }

static Node *lower_variance(const Call *call) {
    Node *deviation = node_apply(SCALAR_SUBTRACT, call->nodes[0], call->nodes[1]);
    return lower_average(call, node_apply(SCALAR_MULTIPLY, deviation, deviation));
}

static Node *lower_logsumexp(const Call *call) {
    Node *largest = lower_max(call), *size = node_apply(SCALAR_ABS, largest, NULL);
    Node *is_finite = node_apply(SCALAR_LESS, size, node_real_like(size, INFINITY));
    Node *shift = node_select(is_finite, largest, node_real_like(largest, 0));
    Node *terms = node_apply(SCALAR_EXP, node_apply(SCALAR_SUBTRACT, call->nodes[0], shift), NULL);
    return node_apply(SCALAR_ADD, shift,
                      node_apply(SCALAR_LOG, lower_fold(call, SCALAR_ADD, terms), NULL));
}

static Node *lower_position(const Call *call, ScalarOp first, ScalarOp last) {
    Node *data = call->nodes[0];
    return node_locate(((const Reduce *)call->settings)->select_last_index ? last : first, data,
                       reduced_axes(call, data->rank));
}

static Node *lower_argmax(const Call *call) {
    return lower_position(call, SCALAR_GREATER, SCALAR_GREATER_EQUAL);
}
static Node *lower_argmin(const Call *call) {
    return lower_position(call, SCALAR_LESS, SCALAR_LESS_EQUAL);
}

// Lists the reduced axes explicitly, so that `exclude` or an empty list spares the batch axis.
static Expr *batch_reduction(Batching *batching) {
    int rank = item_rank(batching, 0), count = 0;
    EACH(i, batching->operands)
        if (!batching->is_stacked[i] || item_rank(batching, i) != rank)
            return NULL;
    const Call item = {.row = batching->use->op.row, .settings = batching->use->op.settings};
    int64_t axes[RANK_LIMIT];
    for (int axis = 0; axis < rank; axis++)
        if (chosen_axes(&item, rank) >> axis & 1)
            axes[count++] = 1 + axis;
    return count ? batch_apply(batching, WITH(attribute_integers("axis", count, axes),
                                              attribute_integer("exclude", 0)))
                 : NULL;
}

// Binds %d and %y anew, with the axes that `keepdims` would have kept. Returns the attributes that
// reduce likewise.
static const char *restore_axes(Derivation *self) {
    const Reduce *reduce = self->use->op.settings;
    const char *axes = string_format("axis=%s, exclude=%s, keepdims=True",
                                     integers_text((int)reduce->axis.count, reduce->axis.items),
                                     reduce->exclude ? "True" : "False");
    int rank = self->operands.items[0]->type->tensor.rank;
    if (reduce->keepdims || !reduce->axis.count)
        return axes;
    if (rank == RANK_UNKNOWN) {
        derive(self, "let %%d = reshape_like(%%d, sum(%%a, %s)); let %%y = reshape_like(%%y, %%d);",
               axes);
        return axes;
    }
    unsigned chosen = chosen_axes(derivation_call(self), rank);
    for (int axis = 0; axis < rank; axis++)
        if (chosen >> axis & 1)
            derive(self,
                   "let %%d = expand_dims(%%d, axis=%d); let %%y = expand_dims(%%y, axis=%d);",
                   axis, axis);
    return axes;
}

// Binds %share to 1 over the number of elements in a group, less `lost`.
static void share_equally(Derivation *self, int lost) {
    const Type *data = self->operands.items[0]->type;
    unsigned chosen =
        data->tensor.rank < 0 ? 0 : chosen_axes(derivation_call(self), data->tensor.rank);
    if (data->tensor.rank < 0)
        derive(self, "let %%n = ndarray_size(%%a, dtype=\"int64\")"
                     " / maximum(ndarray_size(%%y, dtype=\"int64\"), 1i64);");
    else
        derive(self, "let %%n = 1i64;");
    for (int axis = 0; axis < data->tensor.rank; axis++)
        if (chosen >> axis & 1)
            derive(self, "let %%n = %%n * shape_of(%%a, dtype=\"int64\")[%d];", axis);
    derive(self,
           "let %%share = cast_like(cast(1, dtype=\"float64\")"
           " / cast(%%n - %di64, dtype=\"float64\"), %%a);",
           lost);
}

static Expr *derive_sum(Derivation *self) {
    restore_axes(self);
    return derive(self, "broadcast_to_like(%%d, %%a)");
}

static Expr *derive_mean(Derivation *self) {
    share_equally(self, 0);
    restore_axes(self);
    return derive(self, "broadcast_to_like(%%d * %%share, %%a)");
}

static Expr *derive_variance(Derivation *self) {
    share_equally(self, ((const Reduce *)self->use->op.settings)->unbiased);
    restore_axes(self);
    return derive(self, "let %%slope = (%%a - %%b) * (%%d * (2f * %%share));"
                        "(%%slope, -collapse_sum_like(%%slope, %%b))");
}

static Expr *derive_logsumexp(Derivation *self) {
    restore_axes(self);
    return derive(self, "%%d * exp(%%a - %%y)");
}

// Equal extremes share it.
static Expr *derive_extreme(Derivation *self) {
    const char *axes = restore_axes(self);
    return derive(self, "let %%won = cast_like(%%a == %%y, %%a); %%won * (%%d / sum(%%won, %s))",
                  axes);
}

// The product of the others, without dividing by zero.
static Expr *derive_prod(Derivation *self) {
    const char *axes = restore_axes(self);
    return derive(self,
                  "let %%is_zero = cast_like(%%a == 0f, %%a); let %%safe = %%a + %%is_zero;"
                  "where(sum(%%is_zero, %s) == %%is_zero, %%d * prod(%%safe, %s), 0f) / %%safe",
                  axes, axes);
}

static Expr *batch_collapse(Batching *batching) {
    int added = item_rank(batching, 0) - item_rank(batching, 1);
    stack_operand(batching, 1, item_rank(batching, 0));
    stack_operand(batching, 0, 0);
    Expr *sums = batch_apply(batching, NO_ATTRIBUTES);
    for (; added > 0; added--)
        sums = make_without_axis(batching->maker, sums, 1);
    return sums;
}

static const Operator rows[] = {
    {
        .name = "sum",
        .help = "sum(data): the sum over the given axes, the others if exclude, or else all",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, reduce_specs),
        .rule = rule_total,
        .compute = compute_sum,
        .lower = lower_sum,
        .batch = batch_reduction,
        .derive = derive_sum,
        .fold = SCALAR_ADD,
    },
    {
        .name = "prod",
        .help = "prod(data): the product over axes",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, reduce_specs),
        .rule = rule_total,
        .compute = compute_prod,
        .lower = lower_prod,
        .batch = batch_reduction,
        .derive = derive_prod,
        .fold = SCALAR_MULTIPLY,
    },
    {
        .name = "mean",
        .help = "mean(data): the mean over axes",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, reduce_specs),
        .rule = rule_mean,
        .compute = compute_mean,
        .lower = lower_mean,
        .can_lower = gives_floats,
        .batch = batch_reduction,
        .derive = derive_mean,
    },
    {
        .name = "variance",
        .help = "variance(data, mean): the mean over axes of the squared distance from mean",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, variance_specs),
        .rule = rule_variance,
        .compute = compute_variance,
        .lower = lower_variance,
        .can_lower = gives_floats,
        .batch = batch_reduction,
        .derive = derive_variance,
    },
    {
        .name = "logsumexp",
        .help = "logsumexp(data): log(sum(exp(data))) over axes, without overflow",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, reduce_specs),
        .rule = rule_logsumexp,
        .compute = compute_logsumexp,
        .lower = lower_logsumexp,
        .compile_cost = 4,
        .batch = batch_reduction,
        .derive = derive_logsumexp,
    },
    {
        .name = "max",
        .help = "max(data): the largest element over axes, or NaN if there is one",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, extreme_specs),
        .rule = rule_extreme,
        .compute = compute_max,
        .lower = lower_max,
        .batch = batch_reduction,
        .derive = derive_extreme,
        .fold = SCALAR_MAXIMUM,
    },
    {
        .name = "min",
        .help = "min(data): the smallest element over axes, or NaN if there is one",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, extreme_specs),
        .rule = rule_extreme,
        .compute = compute_min,
        .lower = lower_min,
        .batch = batch_reduction,
        .derive = derive_extreme,
        .fold = SCALAR_MINIMUM,
    },
    {
        .name = "all",
        .help = "all(data): whether every element over axes is True",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, reduce_specs),
        .rule = rule_truth,
        .compute = compute_prod,
        .lower = lower_prod,
        .batch = batch_reduction,
    },
    {
        .name = "any",
        .help = "any(data): whether some element over axes is True",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, reduce_specs),
        .rule = rule_truth,
        .compute = compute_sum,
        .lower = lower_sum,
        .batch = batch_reduction,
    },
    {
        .name = "argmax",
        .help = "argmax(data): the int32 position of the largest element over axes",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, position_specs),
        .rule = rule_position,
        .compute = compute_argmax,
        .lower = lower_argmax,
        .compile_cost = 4,
        .batch = batch_reduction,
    },
    {
        .name = "argmin",
        .help = "argmin(data): the int32 position of the smallest element over axes",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
        ATTRIBUTES(Reduce, position_specs),
        .rule = rule_position,
        .compute = compute_argmin,
        .lower = lower_argmin,
        .compile_cost = 4,
        .batch = batch_reduction,
    },
    {
        .name = "collapse_sum_like",
        .help = "collapse_sum_like(data, like): sums over the axes along which like broadcasts",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL | TRAIT_ACCUMULATES,
        .rule = rule_collapse,
        .compute = compute_sum,
        .settings_size = sizeof(Reduce),
        .prepare = prepare_collapse,
        .lower = lower_sum,
        .derivative = "(broadcast_to_like(%d, %a), ())",
        .batch = batch_collapse,
    },
};

const Family reduce_family = {rows, COUNT_OF(rows)};
