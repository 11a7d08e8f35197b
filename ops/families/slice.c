// Operators that cut evenly spaced pieces out of a tensor. A piece that lies in one run is a view.
#include "base/arithmetic.h"
#include "ops/window.h"

static void give_window(Call *call, Window window) {
    Shape shape = {.rank = window.rank};
    for (int axis = 0; axis < window.rank; axis++)
        shape.sizes[axis] = window.ranges[axis].count;
    give(call, operand_dtype(call, 0), shape);
}

static void copy_window(const Call *call, Window window, Tensor *result) {
    copy_layout(result, call->operands[0], window_layout(call, &window));
}

static const Tensor *share_window(const Call *call, Window window, const Tensor *wanted) {
    return share_layout(wanted, call->operands[0], window_layout(call, &window));
}

// ---- strided_slice, dyn.strided_slice

typedef struct StridedSlice {
    Integers begin, end, strides, axes;
    enum { UP_TO_END, OF_SIZE } slice_mode;
} StridedSlice;

static const AttributeSpec strided_slice_specs[] = {
    SPEC_REQUIRED(StridedSlice, begin),   SPEC_REQUIRED(StridedSlice, end),
    SPEC_OPTIONAL(StridedSlice, strides), SPEC_CHOICE(StridedSlice, slice_mode, "end", "size"),
    SPEC_OPTIONAL(StridedSlice, axes),
};
static const AttributeSpec dyn_strided_slice_specs[] = {
    SPEC_IGNORED("begin"),   SPEC_IGNORED("end"),
    SPEC_IGNORED("strides"), SPEC_CHOICE(StridedSlice, slice_mode, "end", "size"),
    SPEC_IGNORED("axes"),
};

// Where a list is too short, the slice is open on that side.
static Slice listed_slice(const StridedSlice *lists, size_t i, int64_t size) {
    bool has_step = lists->slice_mode == UP_TO_END && i < lists->strides.count;
    Slice slice = whole_slice(has_step ? lists->strides.items[i] : 1);
    if (i < lists->begin.count)
        slice.begin = lists->begin.items[i];
    if (i >= lists->end.count)
        return slice;
    int64_t end = lists->end.items[i];
    if (lists->slice_mode == UP_TO_END) {
        slice.end = end;
    } else if (end >= 0) {
        int64_t start = is_known(size) ? clamp_bound(slice.begin, size, 1) : 0;
        slice.end = end < INT64_MAX - start ? start + end : INT64_MAX;
    }
    return slice;
}

static Window listed_window(const Call *call, const StridedSlice *lists) {
    Window window;
    open_window(&window, call->operands[0]);
    if (window.rank == RANK_UNKNOWN)
        return window;
    size_t count = larger(lists->begin.count, lists->end.count);
    if (lists->axes.is_given && (count != lists->axes.count || lists->strides.count > count))
        reject(call, "begin, end and strides must have one entry for each of the %zu axes",
               lists->axes.count);
    if (count > (size_t)window.rank)
        reject(call, "the bounds are for %zu axes, but the data has shape %s", count,
               shape_text(operand_shape(call, 0)));
    resolve_axes(call, lists->axes, window.rank);
    count = larger(count, lists->strides.count);
    for (size_t i = 0; i < count && i < (size_t)window.rank; i++) {
        int axis =
            lists->axes.is_given ? resolve_axis(call, lists->axes.items[i], window.rank) : (int)i;
        int64_t size = window.ranges[axis].count;
        window.ranges[axis] = resolve_slice(call, listed_slice(lists, i, size), size);
    }
    return window;
}

static Window operands_window(const Call *call) {
    static const char *const roles[] = {"begin", "end", "strides"};
    StridedSlice lists = *(const StridedSlice *)call->settings;
    Integers *fields[] = {&lists.begin, &lists.end, &lists.strides};
    Shape numbers[COUNT_OF(roles)];
    bool is_given = true;
    size_t sliced = 0;
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        is_given &= operand_integers(call, i + 1, roles[i], &numbers[i]);
        size_t count = has_rank(numbers[i]) ? numbers[i].rank : RANK_LIMIT;
        *fields[i] = (Integers){.count = count, .items = numbers[i].sizes};
        sliced = larger(sliced, count);
    }
    if (is_given)
        return listed_window(call, &lists);
    Window window;
    open_window(&window, call->operands[0]);
    for (int axis = 0; axis < window.rank && axis < (int)sliced; axis++)
        window.ranges[axis].count = SIZE_UNKNOWN;
    return window;
}

static Window strided_window(const Call *call) {
    return call->operand_count == 1 ? listed_window(call, call->settings) : operands_window(call);
}

static void rule_strided_slice(Call *call) { give_window(call, strided_window(call)); }

static void compute_strided_slice(const Call *call, Tensor *result) {
    copy_window(call, strided_window(call), result);
}

static const Tensor *share_strided_slice(const Call *call, const Tensor *wanted) {
    return share_window(call, strided_window(call), wanted);
}

static Node *lower_strided_slice(const Call *call) {
    Window window = strided_window(call);
    return lower_window(call, &window);
}

// ---- slice_like

typedef struct SliceLike {
    Integers axes;
} SliceLike;

static const AttributeSpec slice_like_specs[] = {SPEC_OPTIONAL(SliceLike, axes)};

static void rule_slice_like(Call *call) {
    Integers axes = ((const SliceLike *)call->settings)->axes;
    Shape shape = operand_shape(call, 0), like = operand_shape(call, 1);
    unsigned named = has_rank(shape) ? resolve_axes(call, axes, shape.rank) : 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_missing = has_rank(like) && axis >= like.rank;
        if (axes.is_given ? !(named >> axis & 1) : is_missing)
            continue;
        if (is_missing)
            reject(call, "shape %s has no axis %d", shape_text(like), axis);
        int64_t size = has_rank(like) ? like.sizes[axis] : SIZE_UNKNOWN;
        if (is_known(shape.sizes[axis]) && size > shape.sizes[axis])
            reject(call, "it cannot take %lld from axis %d, which has size %lld", (long long)size,
                   axis, (long long)shape.sizes[axis]);
        shape.sizes[axis] = size;
    }
    give(call, operand_dtype(call, 0), shape);
}

static void compute_slice_like(const Call *call, Tensor *result) {
    copy_layout(result, call->operands[0], layout_of(call->operands[0], result->rank));
}

static Node *lower_slice_like(const Call *call) {
    Node *data = call->nodes[0];
    for (int axis = 0; axis < data->rank; axis++)
        data = node_slice(data, axis, 0, call->outcomes.items[0].shape.sizes[axis], 1);
    return data;
}

// ---- split

typedef struct Split {
    Integers indices_or_sections;
    int64_t axis;
} Split;

enum { SECTION_LIMIT = 1 << 16 };

static const AttributeSpec split_specs[] = {
    SPEC_REQUIRED(Split, indices_or_sections),
    SPEC_INTEGER(Split, axis, 0),
};

static int64_t piece_count(Integers cuts) {
    return cuts.is_list ? (int64_t)cuts.count + 1 : cuts.items[0];
}

static const char *prepare_split(void *settings) {
    Integers cuts = ((const Split *)settings)->indices_or_sections;
    if (piece_count(cuts) < 1 || piece_count(cuts) > SECTION_LIMIT)
        return string_format("%lld sections are not between 1 and the limit of %d",
                             (long long)piece_count(cuts), SECTION_LIMIT);
    EACH(i, cuts)
        if (cuts.items[i] < (i ? cuts.items[i - 1] : 0))
            return "the indices must rise from 0";
    return NULL;
}

static Range piece_range(const Call *call, size_t piece, int axis, int64_t size) {
    Integers cuts = ((const Split *)call->settings)->indices_or_sections;
    if (!cuts.is_list) {
        int64_t sections = cuts.items[0];
        if (!is_known(size))
            return (Range){.count = size_in_shape(size_quotient(size, sections))};
        if (size % sections)
            reject(call, "axis %d has size %lld, which does not divide into %lld sections", axis,
                   (long long)size, (long long)sections);
        return (Range){size / sections * (int64_t)piece, 1, size / sections};
    }
    int64_t start = piece ? cuts.items[piece - 1] : 0;
    if (piece < cuts.count)
        return (Range){start, 1, cuts.items[piece] - start};
    if (!is_known(size))
        return (Range){.count = start ? SIZE_UNKNOWN : size};
    if (start > size)
        reject_index(call, start, axis, size);
    return (Range){start, 1, size - start};
}

static Window piece_window(const Call *call, size_t piece) {
    Window window;
    open_window(&window, call->operands[0]);
    if (window.rank != RANK_UNKNOWN) {
        int axis = resolve_axis(call, ((const Split *)call->settings)->axis, window.rank);
        window.ranges[axis] = piece_range(call, piece, axis, window.ranges[axis].count);
    }
    return window;
}

static void rule_split(Call *call) {
    const Split *split = call->settings;
    call->gives_tuple = true;
    for (int64_t piece = 0; piece < piece_count(split->indices_or_sections); piece++)
        give_window(call, piece_window(call, piece));
}

static void compute_split(const Call *call, Tensor *result) {
    copy_window(call, piece_window(call, call->field), result);
}

static const Tensor *share_split(const Call *call, const Tensor *wanted) {
    return share_window(call, piece_window(call, call->field), wanted);
}

static Node *lower_split(const Call *call) {
    Window window = piece_window(call, call->field);
    return lower_window(call, &window);
}

static Expr *batch_strided_slice(Batching *batching) {
    static const int64_t FIRST_AXES[RANK_LIMIT] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                   8, 9, 10, 11, 12, 13, 14, 15};
    const StridedSlice *lists = batching->use->op.settings;
    Integers first = {.count = larger(lists->begin.count, lists->end.count), .items = FIRST_AXES};
    return batch_apply(batching,
                       WITH(shifted_axes("axes", lists->axes.is_given ? lists->axes : first)));
}

static Expr *derive_strided_slice(Derivation *self) {
    const StridedSlice *lists = self->use->op.settings;
    if (lists->slice_mode == OF_SIZE || self->result->type->tensor.rank <= 0 ||
        self->operands.items[0]->type->tensor.rank <= 0)
        return derive_moved(self);
    const Call *call = derivation_call(self);
    int rank = call->operands[0]->rank;
    Slice slices[RANK_LIMIT];
    for (int axis = 0; axis < rank; axis++)
        slices[axis] = whole_slice(1);
    for (size_t i = 0; i < (lists->axes.is_given ? lists->axes.count : (size_t)rank); i++)
        slices[lists->axes.is_given ? resolve_axis(call, lists->axes.items[i], rank) : (int)i] =
            listed_slice(lists, i, SIZE_UNKNOWN);
    Exprs operands = {0};
    Text subscripts = {0};
    PUSH(operands, derivation_sum(self));
    for (int axis = 0; axis < rank; axis++) {
        text_add(&subscripts, axis ? ",_:_:_" : "_:_:_");
        PUSH(operands, integer_constant(DTYPE_INT64, slices[axis].begin, self->maker.location));
        PUSH(operands, integer_constant(DTYPE_INT64, slices[axis].end, self->maker.location));
        PUSH(operands, integer_constant(DTYPE_INT64, slices[axis].step, self->maker.location));
    }
    PUSH(operands, self->cotangent);
    return make_operator(self->maker, "with", operands,
                         WITH(attribute_string("subscripts", text_string(&subscripts)),
                              attribute_string("mode", "add")));
}

static Expr *derive_slice_like(Derivation *self) {
    return self->operand ? NULL : derive_moved(self);
}

static Expr *derive_split(Derivation *self) {
    Exprs pieces = {0};
    EACH(i, self->cotangent->type->parts)
        PUSH(pieces, derive(self, "%%d.%zu", i));
    return make_operator(self->maker, "concatenate", pieces,
                         WITH(attribute_integer("axis", operator_axis(self->use).value)));
}

static const Operator rows[] = {
    {
        .name = "strided_slice",
        .help = "strided_slice(data): begin:end:strides on the first axes, or on the given ones",
        ARGUMENTS(1),
        ATTRIBUTES(StridedSlice, strided_slice_specs),
        .rule = rule_strided_slice,
        .compute = compute_strided_slice,
        .share = share_strided_slice,
        .lower = lower_strided_slice,
        .traits = TRAIT_TOTAL | TRAIT_SELECTION,
        .batch = batch_strided_slice,
        .derive = derive_strided_slice,
    },
    {
        .name = "dyn.strided_slice",
        .help = "dyn.strided_slice(data, begin, end, strides): the same with run-time bounds",
        ARGUMENTS(4),
        ATTRIBUTES(StridedSlice, dyn_strided_slice_specs),
        .rule = rule_strided_slice,
        .compute = compute_strided_slice,
        .share = share_strided_slice,
        .derive = derive_moved,
    },
    {
        .name = "slice_like",
        .help = "slice_like(data, like): the start of the data, as far as like reaches",
        ARGUMENTS(2),
        ATTRIBUTES(SliceLike, slice_like_specs),
        .rule = rule_slice_like,
        .compute = compute_slice_like,
        .lower = lower_slice_like,
        .derive = derive_slice_like,
    },
    {
        .name = "split",
        .help = "split(data): a tuple of equal sections, or of the pieces between indices",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_REARRANGEMENT,
        ATTRIBUTES(Split, split_specs),
        .prepare = prepare_split,
        .rule = rule_split,
        .compute = compute_split,
        .share = share_split,
        .lower = lower_split,
        .batch = batch_data_along_axis,
        .derive = derive_split,
    },
};

const Family slice_family = {rows, COUNT_OF(rows)};
