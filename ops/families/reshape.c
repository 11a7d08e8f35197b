// Operators that give the same elements in the same order, under another shape. None copies.
#include "ops/elements.h"

static void give_reshaped(Call *call, Shape shape) {
    Shape from = operand_shape(call, 0);
    int64_t before = element_count(call, from), after = element_count(call, shape);
    if (sizes_differ(before, after))
        reject(call, "shape %s has %lld element%s but shape %s has %lld", shape_text(from),
               (long long)before, plural(before), shape_text(shape), (long long)after);
    give(call, operand_dtype(call, 0), shape);
}

// ---- reshape, dyn.reshape

typedef struct Reshape {
    Integers newshape;
    bool allowzero;
} Reshape;

static const AttributeSpec reshape_specs[] = {
    SPEC_REQUIRED(Reshape, newshape),
    SPEC_FLAG(Reshape, allowzero, false),
};
static const AttributeSpec dyn_reshape_specs[] = {
    SPEC_IGNORED("newshape"),
    SPEC_FLAG(Reshape, allowzero, false),
};

// Reading `newshape` from left to right, with a cursor in the data's shape.
typedef struct Reshaping {
    const Call *call;
    Shape from, to;
    int cursor;
    unsigned used;   // the axes of `from` that a code has passed on
    int64_t written; // the product of the sizes that were given outright
    int inferred;    // the axis of `to` that CODE_INFER stands for, or -1
} Reshaping;

static int64_t use_size(Reshaping *state) {
    if (!has_rank(state->from))
        return SIZE_UNKNOWN;
    if (state->cursor >= state->from.rank)
        reject(state->call, "newshape refers to axis %d, but the data has shape %s", state->cursor,
               shape_text(state->from));
    state->used |= 1U << state->cursor;
    return state->from.sizes[state->cursor++];
}

static void split_size(Reshaping *state, int64_t first, int64_t second) {
    const Call *call = state->call;
    int64_t size = use_size(state);
    if (first == CODE_INFER && second > 0)
        first = is_known(size) ? size / second : size_in_shape(size_quotient(size, second));
    else if (second == CODE_INFER && first > 0)
        second = is_known(size) ? size / first : size_in_shape(size_quotient(size, first));
    else if (first <= 0 || second <= 0)
        reject(call, "-4 must be followed by two sizes, of which one may be -1");
    if (sizes_differ(size, size_multiply(call, first, second)))
        reject(call, "-4 cannot split size %lld into %lld and %lld", (long long)size,
               (long long)first, (long long)second);
    shape_push(call, &state->to, first);
    shape_push(call, &state->to, second);
}

// Known and unknown factors are kept apart, so that (n, 4) to [-1, 4] is still n long.
static int64_t inferred_size(const Reshaping *state) {
    const Call *call = state->call;
    if (state->written == 0)
        reject(call, "-1 cannot be worked out beside a size of 0");
    int64_t known = 1, unknown = has_rank(state->from) ? 1 : SIZE_UNKNOWN;
    for (int axis = 0; axis < state->from.rank; axis++) {
        int64_t size = state->from.sizes[axis], *factor = is_known(size) ? &known : &unknown;
        if (!(state->used >> axis & 1))
            *factor = size_multiply(call, *factor, size);
    }
    if (known % state->written == 0)
        return size_multiply(call, known / state->written, unknown);
    if (unknown == 1)
        reject(call, "shape %s does not fit %s: %lld is no multiple of %lld",
               shape_text(state->from), shape_text(state->to), (long long)known,
               (long long)state->written);
    return size_in_shape(size_quotient(size_multiply(call, known, unknown), state->written));
}

static Shape decode_shape(const Call *call, size_t count, const int64_t *codes, bool allows_zero) {
    Reshaping state = {.call = call, .from = operand_shape(call, 0), .written = 1, .inferred = -1};
    for (size_t i = 0; i < count; i++) {
        int64_t code = codes[i];
        if (code > 0 || (code == 0 && allows_zero)) {
            shape_push(call, &state.to, code);
            state.written = size_multiply(call, state.written, code);
            state.cursor++;
        } else if (code == CODE_KEEP) {
            shape_push(call, &state.to, use_size(&state));
        } else if (code == CODE_INFER) {
            if (state.inferred >= 0)
                reject(call, "only one size can be -1");
            state.inferred = state.to.rank;
            shape_push(call, &state.to, SIZE_UNKNOWN);
            state.cursor++;
        } else if (code == CODE_KEEP_REST) {
            if (!has_rank(state.from))
                return UNKNOWN_SHAPE;
            while (state.cursor < state.from.rank)
                shape_push(call, &state.to, use_size(&state));
        } else if (code == CODE_MERGE) {
            int64_t first = use_size(&state);
            shape_push(call, &state.to, size_multiply(call, first, use_size(&state)));
        } else if (code == CODE_SPLIT) {
            bool has_two = i + 2 < count;
            split_size(&state, has_two ? codes[i + 1] : 0, has_two ? codes[i + 2] : 0);
            i += 2;
        } else {
            reject(call, "%lld is neither a size nor one of the codes 0 to -4", (long long)code);
        }
    }
    if (state.inferred >= 0)
        state.to.sizes[state.inferred] = inferred_size(&state);
    return state.to;
}

static void rule_reshape(Call *call) {
    const Reshape *reshape = call->settings;
    give_reshaped(call, decode_shape(call, reshape->newshape.count, reshape->newshape.items,
                                     reshape->allowzero));
}

// For a new shape that is only partly known. A size that may be 0 could be read as CODE_KEEP.
static Shape partly_decoded(const Call *call, Shape shape, bool allows_zero) {
    Shape from = operand_shape(call, 0);
    int64_t codes[RANK_LIMIT];
    bool has_codes = has_rank(shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        Size size = operand_element(call, 1, axis);
        bool keeps = axis < from.rank && (size_is_symbolic(size) ? size == from.sizes[axis]
                                                                 : size == 0 && !allows_zero);
        if (keeps || size_least(size) >= (allows_zero ? 0 : 1))
            shape.sizes[axis] = keeps ? from.sizes[axis] : size;
        codes[axis] = keeps ? CODE_KEEP : size;
        has_codes &= keeps || size > 0 || size == CODE_INFER;
    }
    return has_codes ? decode_shape(call, shape.rank, codes, false) : shape;
}

// The result's rank is the length of the shape, which rules out the codes that would change it.
static void rule_dyn_reshape(Call *call) {
    bool allows_zero = ((const Reshape *)call->settings)->allowzero;
    Shape shape;
    if (operand_integers(call, 1, "the new shape", &shape)) {
        for (int axis = 0; axis < shape.rank; axis++)
            if (shape.sizes[axis] < CODE_INFER)
                reject(call, "%lld is neither a size nor -1", (long long)shape.sizes[axis]);
        shape = decode_shape(call, shape.rank, shape.sizes, allows_zero);
    } else {
        shape = partly_decoded(call, shape, allows_zero);
        if (shape.rank == 1)
            shape.sizes[0] =
                size_merge(shape.sizes[0], element_count(call, operand_shape(call, 0)));
    }
    give_reshaped(call, shape);
}

// ---- reshape_like

typedef struct ReshapeLike {
    int64_t lhs_begin, rhs_begin;
    OptionalInteger lhs_end, rhs_end;
} ReshapeLike;

static const AttributeSpec reshape_like_specs[] = {
    SPEC_INTEGER(ReshapeLike, lhs_begin, 0),
    SPEC_OPTIONAL(ReshapeLike, lhs_end),
    SPEC_INTEGER(ReshapeLike, rhs_begin, 0),
    SPEC_OPTIONAL(ReshapeLike, rhs_end),
};

typedef struct AxisRange {
    int first, end;
} AxisRange;

static AxisRange resolve_range(const Call *call, int64_t begin, OptionalInteger end, int rank) {
    int64_t stop = end.is_given ? end.value : rank;
    AxisRange range = {begin == rank ? rank : resolve_axis(call, begin, rank),
                       stop == rank ? rank : resolve_axis(call, stop, rank)};
    if (range.first > range.end)
        reject(call, "the axes begin at %d but end at %d", range.first, range.end);
    return range;
}

static Shape reshaped_like(const Call *call) {
    const ReshapeLike *ranges = call->settings;
    Shape data = operand_shape(call, 0), like = operand_shape(call, 1), shape = {0};
    if (ranges->lhs_begin == 0 && !ranges->lhs_end.is_given)
        data.rank = 0; // none of it is kept, so its rank need not be known
    if (!has_rank(data) || !has_rank(like))
        return UNKNOWN_SHAPE;
    AxisRange dropped = resolve_range(call, ranges->lhs_begin, ranges->lhs_end, data.rank);
    AxisRange taken = resolve_range(call, ranges->rhs_begin, ranges->rhs_end, like.rank);
    shape_extend(call, &shape, &data, 0, dropped.first);
    shape_extend(call, &shape, &like, taken.first, taken.end);
    shape_extend(call, &shape, &data, dropped.end, data.rank);
    return shape;
}

static void rule_reshape_like(Call *call) { give_reshaped(call, reshaped_like(call)); }

// ---- squeeze, expand_dims, nn.batch_flatten

typedef struct Squeeze {
    Integers axis;
} Squeeze;

static const AttributeSpec squeeze_specs[] = {SPEC_OPTIONAL(Squeeze, axis)};

static const AttributeSpec dyn_squeeze_specs[] = {SPEC_IGNORED("axis")};

static Shape squeezed(const Call *call, const Squeeze *squeeze) {
    Shape from = operand_shape(call, 0);
    if (!has_rank(from))
        return from;
    unsigned named = resolve_axes(call, squeeze->axis, from.rank);
    Shape shape = {0};
    for (int axis = 0; axis < from.rank; axis++) {
        int64_t size = from.sizes[axis];
        if (!squeeze->axis.is_given && !is_known(size))
            return UNKNOWN_SHAPE;
        if (!(squeeze->axis.is_given ? named >> axis & 1 : size == 1))
            shape_push(call, &shape, size);
        else if (sizes_differ(size, 1))
            reject(call, "axis %d of shape %s has size %lld, not 1", axis, shape_text(from),
                   (long long)size);
    }
    return shape;
}

static void rule_squeeze(Call *call) {
    give(call, operand_dtype(call, 0), squeezed(call, call->settings));
}

static void rule_dyn_squeeze(Call *call) {
    Shape axes, shape = operand_shape(call, 0);
    if (operand_integers(call, 1, "the axes", &axes)) {
        shape =
            squeezed(call, &(Squeeze){{.is_given = true, .count = axes.rank, .items = axes.sizes}});
    } else if (has_rank(shape) && has_rank(axes)) {
        if (axes.rank > shape.rank)
            reject(call, "shape %s has fewer than %d axes", shape_text(shape), axes.rank);
        shape = unknown_sizes(shape.rank - axes.rank);
    } else {
        shape = UNKNOWN_SHAPE;
    }
    give(call, operand_dtype(call, 0), shape);
}

typedef struct ExpandDims {
    int64_t axis, num_newaxis;
} ExpandDims;

static const AttributeSpec expand_dims_specs[] = {
    SPEC_REQUIRED(ExpandDims, axis),
    SPEC_INTEGER(ExpandDims, num_newaxis, 1),
};

static void rule_expand_dims(Call *call) {
    const ExpandDims *expand = call->settings;
    if (expand->num_newaxis < 0)
        reject(call, "num_newaxis is %lld, which is negative", (long long)expand->num_newaxis);
    Shape shape = operand_shape(call, 0);
    if (has_rank(shape)) {
        int axis = resolve_axis(call, expand->axis, shape.rank + 1);
        for (int64_t i = 0; i < expand->num_newaxis; i++)
            shape_insert(call, &shape, axis, 1);
    }
    give(call, operand_dtype(call, 0), shape);
}

static void rule_batch_flatten(Call *call) {
    Shape from = operand_shape(call, 0), shape = {2, {SIZE_UNKNOWN, SIZE_UNKNOWN}};
    if (from.rank == 0)
        reject(call, "a scalar has no batch axis");
    if (has_rank(from))
        shape = (Shape){2, {from.sizes[0], size_product(call, &from, 1, from.rank)}};
    give(call, operand_dtype(call, 0), shape);
}

// A leading 0 in `newshape` keeps the batch axis, so the other sizes need not be known.
static Expr *batch_by_codes(Batching *batching) {
    const Reshape *reshape = batching->use->op.settings;
    if (reshape->allowzero)
        return batch_reshape(batching);
    int64_t *codes = NEW_ARRAY(int64_t, 1 + reshape->newshape.count);
    EACH(i, reshape->newshape)
        codes[1 + i] = reshape->newshape.items[i];
    return make_reshaped(batching->maker, batching->operands.items[0],
                         1 + (int)reshape->newshape.count, codes);
}

static Expr *batch_squeeze(Batching *batching) {
    Integers axes = ((const Squeeze *)batching->use->op.settings)->axis;
    return axes.count ? batch_apply(batching, WITH(shifted_axes("axis", axes)))
                      : batch_reshape(batching);
}

static Attribute shifted_bound(const char *name, OptionalInteger bound, int rank) {
    return attribute_integer(name, 1 + (!bound.is_given   ? rank
                                        : bound.value < 0 ? bound.value + rank
                                                          : bound.value));
}

static Expr *batch_reshape_like(Batching *batching) {
    const ReshapeLike *like = batching->use->op.settings;
    int ranks[] = {item_rank(batching, 0), item_rank(batching, 1)};
    Expr *known = batch_reshape(batching);
    if (known)
        return known;
    stack_operand(batching, 0, 0);
    stack_operand(batching, 1, 0);
    return batch_apply(
        batching,
        WITH(shifted_bound("lhs_begin", (OptionalInteger){true, like->lhs_begin}, ranks[0]),
             shifted_bound("lhs_end", like->lhs_end, ranks[0]),
             shifted_bound("rhs_begin", (OptionalInteger){true, like->rhs_begin}, ranks[1]),
             shifted_bound("rhs_end", like->rhs_end, ranks[1])));
}

static const Operator rows[] = {
    {
        .name = "reshape",
        .help = "reshape(data): in newshape, 0 keeps a size, -1 infers one, -2 keeps the rest, -3 "
                "merges two and -4 splits one",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_RESHAPE,
        ATTRIBUTES(Reshape, reshape_specs),
        .rule = rule_reshape,
        .compute = compute_same_elements,
        .share = share_same_elements,
        .lower = lower_same_elements,
        .batch = batch_by_codes,
    },
    {
        .name = "dyn.reshape",
        .help =
            "dyn.reshape(data, newshape): the same with a run-time shape, which may use 0 and -1",
        ARGUMENTS(2),
        .traits = TRAIT_RESHAPE,
        ATTRIBUTES(Reshape, dyn_reshape_specs),
        .rule = rule_dyn_reshape,
        .compute = compute_same_elements,
        .share = share_same_elements,
    },
    {
        .name = "reshape_like",
        .help =
            "reshape_like(data, like): the data with its lhs axes replaced by the rhs axes of like",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL | TRAIT_RESHAPE,
        ATTRIBUTES(ReshapeLike, reshape_like_specs),
        .rule = rule_reshape_like,
        .compute = compute_same_elements,
        .share = share_same_elements,
        .lower = lower_same_elements,
        .batch = batch_reshape_like,
    },
    {
        .name = "squeeze",
        .help = "squeeze(data): drops the given axes, or else all axes of size 1",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_RESHAPE | TRAIT_SYMBOLIC,
        ATTRIBUTES(Squeeze, squeeze_specs),
        .rule = rule_squeeze,
        .compute = compute_same_elements,
        .share = share_same_elements,
        .lower = lower_same_elements,
        .batch = batch_squeeze,
    },
    {
        .name = "expand_dims",
        .help = "expand_dims(data): inserts axes of size 1",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_RESHAPE | TRAIT_SYMBOLIC,
        ATTRIBUTES(ExpandDims, expand_dims_specs),
        .rule = rule_expand_dims,
        .compute = compute_same_elements,
        .share = share_same_elements,
        .lower = lower_same_elements,
        .batch = batch_data_along_axis,
    },
    {
        .name = "nn.batch_flatten",
        .help = "nn.batch_flatten(data): merges all axes but the first",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_RESHAPE,
        .rule = rule_batch_flatten,
        .compute = compute_same_elements,
        .share = share_same_elements,
        .lower = lower_same_elements,
    },
    {
        .name = "copy",
        .help = "copy(data): the same tensor",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        .rule = rule_same_type,
        .compute = compute_same_elements,
        .share = share_same_elements,
        .lower = lower_same_elements,
        .derivative = "%d",
    },
    {
        .name = "dyn.squeeze",
        .help = "dyn.squeeze(data, axes): squeeze with axes known at run time",
        ARGUMENTS(2),
        .traits = TRAIT_RESHAPE,
        ATTRIBUTES(Squeeze, dyn_squeeze_specs),
        .rule = rule_dyn_squeeze,
        .compute = compute_same_elements,
        .share = share_same_elements,
    },
};

const Family reshape_family = {rows, COUNT_OF(rows)};
