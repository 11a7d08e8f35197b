// Operators that cut evenly spaced pieces out of a tensor. A piece that lies in one run is a view.
#include "ops/elements.h"

// Bounds as in numpy: a negative one counts from the end, and both are clamped.
typedef struct Slice {
    int64_t begin, end, step;
} Slice;

// What a slice picks on one axis. At check time `count` may be unknown.
typedef struct Range {
    int64_t start, step, count;
} Range;

// One range for each axis of the first operand.
typedef struct Window {
    int rank;
    Range ranges[RANK_LIMIT];
} Window;

static Slice whole_slice(int64_t step) {
    return step > 0 ? (Slice){0, INT64_MAX, step} : (Slice){INT64_MAX, INT64_MIN, step};
}

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step) {
    int64_t lowest = step > 0 ? 0 : -1, highest = lowest + size;
    if (bound < 0)
        bound += size;
    return bound < lowest ? lowest : bound > highest ? highest : bound;
}

static Range resolve_slice(const Call *call, Slice slice, int64_t size) {
    if (slice.step == 0)
        reject(call, "the step of a slice is zero");
    if (!is_known(size)) {
        Slice whole = whole_slice(slice.step);
        bool is_whole = slice.begin == whole.begin && slice.end == whole.end &&
                        (slice.step == 1 || slice.step == -1);
        return (Range){.count = is_whole ? size : SIZE_UNKNOWN};
    }
    int64_t start = clamp_bound(slice.begin, size, slice.step);
    int64_t distance = clamp_bound(slice.end, size, slice.step) - start;
    int64_t direction = slice.step > 0 ? 1 : -1;
    if (distance * direction <= 0)
        return (Range){0};
    int64_t count = (distance - direction) / slice.step + 1;
    // A step that is never taken could overflow a stride.
    return (Range){start, count > 1 ? slice.step : 1, count};
}

static void open_window(Window *window, const Tensor *data) {
    window->rank = data->rank;
    for (int axis = 0; axis < data->rank; axis++)
        window->ranges[axis] = (Range){0, 1, data->shape[axis]};
}

static void give_window(Call *call, Window window) {
    Shape shape = {.rank = window.rank};
    for (int axis = 0; axis < window.rank; axis++)
        shape.sizes[axis] = window.ranges[axis].count;
    give(call, operand_dtype(call, 0), shape);
}

static Layout window_layout(const Call *call, const Window *window) {
    Layout layout = layout_of(call->operands[0], window->rank);
    for (int axis = 0; axis < window->rank; axis++) {
        layout.offset += window->ranges[axis].start * layout.strides[axis];
        layout.strides[axis] *= window->ranges[axis].step;
    }
    return layout;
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

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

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
            return (Range){.count = sections == 1 ? size : SIZE_UNKNOWN};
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

// ---- index

// A plain index, or a slice and which of its begin, end and step are operands.
typedef struct Subscript {
    bool is_slice;
    bool has_part[3];
} Subscript;

typedef struct Index {
    const char *subscripts;
    int count;
    size_t operand_count; // with the data
    Subscript items[RANK_LIMIT];
} Index;

static const AttributeSpec index_specs[] = {SPEC_REQUIRED(Index, subscripts)};

static const char *prepare_index(void *settings) {
    Index *index = settings;
    const char *cursor = index->subscripts;
    index->operand_count = 1;
    do {
        if (index->count == RANK_LIMIT)
            return string_format("the subscripts are past the limit of %d", RANK_LIMIT);
        Subscript *subscript = &index->items[index->count++];
        for (int part = 0;; part++, cursor++) {
            subscript->has_part[part] = *cursor == '_';
            cursor += subscript->has_part[part];
            index->operand_count += subscript->has_part[part];
            if (part == 2 || *cursor != ':')
                break;
            subscript->is_slice = true;
        }
        if (!(subscript->is_slice || subscript->has_part[0]) || (*cursor && *cursor != ','))
            return string_format("\"%s\" is not a list of subscripts, such as \"_,_:,::_\"",
                                 index->subscripts);
    } while (*cursor++);
    return NULL;
}

// Takes the slice's operands, starting at `*next`.
static Range subscript_range(const Call *call, Subscript subscript, size_t *next, int64_t size) {
    int64_t parts[3] = {0, 0, 1};
    bool is_given = true;
    for (int part = 0; part < 3; part++) {
        if (!subscript.has_part[part])
            continue;
        const Tensor *bound = call->operands[*next];
        operand_of_rank(call, (*next)++, 0, "the bound of a slice");
        if (bound->data)
            parts[part] = integer_at(bound, 0);
        else
            is_given = false;
    }
    if (!is_given)
        return (Range){.count = SIZE_UNKNOWN};
    Slice whole = whole_slice(parts[2]);
    Slice slice = {subscript.has_part[0] ? parts[0] : whole.begin,
                   subscript.has_part[1] ? parts[1] : whole.end, parts[2]};
    return resolve_slice(call, slice, size);
}

// What the subscripts pick. An axis with a plain index has a range of one, and is dropped.
typedef struct Selection {
    Window window;
    unsigned dropped;
    const Tensor *indices; // the one plain index that is no scalar, or NULL
    int indexed_axis;      // the data's axis that they index
    int indices_place;     // the result's axis where theirs go
} Selection;

static Range index_range(const Call *call, Selection *selection, const Tensor *index, int axis) {
    int64_t size = selection->window.ranges[axis].count;
    selection->dropped |= 1U << axis;
    if (index->rank > 0) {
        if (selection->indices)
            reject(call, "only one subscript can be a tensor");
        selection->indices = index;
        selection->indexed_axis = axis;
    } else if (index->data && is_known(size)) {
        return (Range){resolve_index(call, integer_at(index, 0), axis, size), 1, 1};
    }
    return (Range){0, 1, 1};
}

// As in numpy, a tensor's axes go in front when a slice parts it from another plain index.
static int indices_place(unsigned dropped) {
    int first = __builtin_ctz(dropped);
    unsigned run = dropped >> first;
    return run & (run + 1) ? 0 : first;
}

static void select_subscripts(const Call *call, Selection *selection) {
    const Index *index = call->settings;
    open_window(&selection->window, call->operands[0]);
    selection->dropped = 0;
    selection->indices = NULL;
    size_t next = 1;
    for (int axis = 0; axis < index->count; axis++) {
        Range *range = &selection->window.ranges[axis];
        *range = index->items[axis].is_slice
                     ? subscript_range(call, index->items[axis], &next, range->count)
                     : index_range(call, selection, call->operands[next++], axis);
    }
    selection->indices_place = selection->indices ? indices_place(selection->dropped) : 0;
}

static bool has_result_rank(const Call *call) {
    const Index *index = call->settings;
    size_t next = 1;
    for (int i = 0; i < index->count; i++) {
        Subscript subscript = index->items[i];
        if (!subscript.is_slice && call->operands[next]->rank == RANK_UNKNOWN)
            return false;
        next += subscript.has_part[0] + subscript.has_part[1] + subscript.has_part[2];
    }
    return call->operands[0]->rank != RANK_UNKNOWN;
}

static Shape selected_shape(const Call *call) {
    Selection selection;
    select_subscripts(call, &selection);
    Shape shape = {0};
    for (int axis = 0; axis < selection.window.rank; axis++)
        if (!(selection.dropped >> axis & 1))
            shape_push(call, &shape, selection.window.ranges[axis].count);
    for (int axis = 0; selection.indices && axis < selection.indices->rank; axis++)
        shape_insert(call, &shape, selection.indices_place + axis, selection.indices->shape[axis]);
    return shape;
}

static void rule_index(Call *call) {
    const Index *index = call->settings;
    const Tensor *data = call->operands[0];
    if (call->operand_count != index->operand_count)
        reject(call, "\"%s\" takes %zu operand%s after the data, not %zu", index->subscripts,
               index->operand_count - 1, plural(index->operand_count - 1), call->operand_count - 1);
    for (size_t i = 1; i < call->operand_count; i++)
        require_class(call, i, ON_INTEGERS, "a subscript");
    if (data->rank != RANK_UNKNOWN && index->count > data->rank)
        reject(call, "a tensor of shape %s cannot take %d subscript%s",
               shape_string(data->rank, data->shape), index->count, plural(index->count));
    give(call, data->dtype, has_result_rank(call) ? selected_shape(call) : UNKNOWN_SHAPE);
}

// The layout of the axes that are not dropped.
static Layout selected_layout(const Call *call, const Selection *selection) {
    Layout layout = window_layout(call, &selection->window);
    for (int axis = 0, kept = 0; axis < selection->window.rank; axis++)
        if (!(selection->dropped >> axis & 1))
            layout.strides[kept++] = layout.strides[axis];
    return layout;
}

// Copies one piece for each of the indices.
static void gather_selection(const Call *call, const Selection *selection, Tensor *result) {
    const Tensor *data = call->operands[0], *indices = selection->indices;
    Layout to = layout_of(result, result->rank), from = selected_layout(call, selection);
    Walk piece;
    walk_start(&piece);
    int64_t spacing = 1; // between pieces in the result
    for (int kept = 0; kept < result->rank - indices->rank; kept++) {
        bool is_behind = kept >= selection->indices_place;
        int axis = is_behind ? kept + indices->rank : kept;
        walk_add(&piece, (WalkAxis){.size = result->shape[axis],
                                    .strides = {to.strides[axis], from.strides[kept]}});
        spacing *= is_behind ? result->shape[axis] : 1;
    }
    Lanes lanes = lanes_along(data, selection->indexed_axis);
    for (int64_t i = 0; i < indices->count; i++) {
        int64_t index =
            resolve_index(call, integer_at(indices, i), selection->indexed_axis, lanes.size);
        piece.offsets[0] = i * spacing;
        piece.offsets[1] = from.offset + index * lanes.inner;
        copy_along(&piece, result, data);
    }
}

static void compute_index(const Call *call, Tensor *result) {
    Selection selection;
    select_subscripts(call, &selection);
    if (selection.indices)
        gather_selection(call, &selection, result);
    else
        copy_layout(result, call->operands[0], selected_layout(call, &selection));
}

static const Tensor *share_index(const Call *call, const Tensor *wanted) {
    Selection selection;
    select_subscripts(call, &selection);
    if (selection.indices)
        return NULL;
    return share_layout(wanted, call->operands[0], selected_layout(call, &selection));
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
    },
    {
        .name = "dyn.strided_slice",
        .help = "dyn.strided_slice(data, begin, end, strides): the same with run-time bounds",
        ARGUMENTS(4),
        ATTRIBUTES(StridedSlice, dyn_strided_slice_specs),
        .rule = rule_strided_slice,
        .compute = compute_strided_slice,
        .share = share_strided_slice,
    },
    {
        .name = "slice_like",
        .help = "slice_like(data, like): the start of the data, as far as like reaches",
        ARGUMENTS(2),
        ATTRIBUTES(SliceLike, slice_like_specs),
        .rule = rule_slice_like,
        .compute = compute_slice_like,
    },
    {
        .name = "split",
        .help = "split(data): a tuple of equal sections, or of the pieces between indices",
        ARGUMENTS(1),
        ATTRIBUTES(Split, split_specs),
        .prepare = prepare_split,
        .rule = rule_split,
        .compute = compute_split,
        .share = share_split,
    },
    {
        .name = "index",
        .help = "index(data, bounds...): what data[...] means; each _ in subscripts is an operand",
        .least_arguments = 1,
        .most_arguments = 1 + 3 * RANK_LIMIT,
        ATTRIBUTES(Index, index_specs),
        .prepare = prepare_index,
        .rule = rule_index,
        .compute = compute_index,
        .share = share_index,
    },
};

const Family slice_family = {rows, COUNT_OF(rows)};
