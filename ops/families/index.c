// The operators behind `%x[%i, %a:%b]` and `%x with [%i, %a:%b] = %v`: indexing as numpy does it,
// with run-time bounds.
#include "ops/window.h"

// A plain index, or a slice and which of its begin, end and step are operands.
typedef struct Spelling {
    bool is_slice;
    bool has_part[3];
    enum { ONE_AXIS, NEW_AXIS, OTHER_AXES } span; // `None` and `...` count as slices with no parts
} Spelling;

typedef struct Index {
    const char *subscripts;
    enum { WRITE_REPLACES, WRITE_ADDS } mode; // of `with`
    int count;
    size_t operand_count; // with the data
    Spelling items[RANK_LIMIT];
    int span_counts[OTHER_AXES + 1];
} Index;

static const AttributeSpec index_specs[] = {SPEC_REQUIRED(Index, subscripts)};

static const AttributeSpec with_specs[] = {SPEC_REQUIRED(Index, subscripts),
                                           SPEC_CHOICE(Index, mode, "update", "add")};

static const char *prepare_index(void *settings) {
    Index *index = settings;
    const char *cursor = index->subscripts;
    index->operand_count = 1;
    do {
        if (index->count == RANK_LIMIT)
            return string_format("the subscripts are past the limit of %d", RANK_LIMIT);
        Spelling *subscript = &index->items[index->count++];
        const char *after_none = string_after(cursor, "None"),
                   *after_dots = string_after(cursor, "...");
        if (after_none || after_dots) {
            *subscript = (Spelling){true, .span = after_none ? NEW_AXIS : OTHER_AXES};
            cursor = after_none ? after_none : after_dots;
        }
        if (index->span_counts[subscript->span]++ && after_dots)
            return "only one subscript can be ...";
        for (int part = 0; subscript->span == ONE_AXIS; part++, cursor++) {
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

// How many of the data's axes a subscript stands for.
static int axes_spanned(const Index *index, Spelling subscript, int rank) {
    return subscript.span == OTHER_AXES ? rank - index->span_counts[ONE_AXIS]
                                        : subscript.span == ONE_AXIS;
}

// The subscripts without `None`, and with `...` spelt out, so that item i is that of axis i.
static const Index *by_axis(const Index *index, int rank, Index *storage) {
    if (index->span_counts[ONE_AXIS] == index->count)
        return index;
    *storage = *index;
    storage->count = 0;
    for (int i = 0; i < index->count; i++)
        for (int left = axes_spanned(index, index->items[i], rank); left > 0; left--)
            storage->items[storage->count++] = index->items[i];
    return storage;
}

// Takes the slice's operands, starting at `*next`.
static Range subscript_range(const Call *call, Spelling subscript, size_t *next, int64_t size) {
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
    int kept_count;
    int kept[2 * RANK_LIMIT]; // the data's axis behind each of the result's, or -1 for a `None`
    const Tensor *indices;    // the one plain index that is no scalar, or NULL
    int indexed_axis;         // the data's axis that they index
    int indices_place;        // the result's axis where theirs go
} Selection;

static Range index_range(const Call *call, Selection *selection, const Tensor *index, int axis) {
    int64_t size = selection->window.ranges[axis].count;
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

// As in numpy, an index tensor's axes go first if a slice separates indices, as in `x[0, :, ids]`.
static void arrange_axes(const Index *index, Selection *selection) {
    int rank = selection->window.rank, axis = 0, runs = 0;
    selection->kept_count = selection->indices_place = 0;
    for (int i = 0; i < index->count; i++) {
        Spelling subscript = index->items[i];
        if (!subscript.is_slice && (i == 0 || index->items[i - 1].is_slice))
            selection->indices_place = runs++ || !selection->indices ? 0 : selection->kept_count;
        if (subscript.span == NEW_AXIS)
            selection->kept[selection->kept_count++] = -1;
        for (int end = axis + axes_spanned(index, subscript, rank); axis < end; axis++)
            if (subscript.is_slice)
                selection->kept[selection->kept_count++] = axis;
    }
    while (axis < rank)
        selection->kept[selection->kept_count++] = axis++;
}

static void select_subscripts(const Call *call, Selection *selection) {
    Index storage;
    const Index *index = by_axis(call->settings, call->operands[0]->rank, &storage);
    open_window(&selection->window, call->operands[0]);
    selection->indices = NULL;
    size_t next = 1;
    for (int axis = 0; axis < index->count; axis++) {
        Range *range = &selection->window.ranges[axis];
        *range = index->items[axis].is_slice
                     ? subscript_range(call, index->items[axis], &next, range->count)
                     : index_range(call, selection, call->operands[next++], axis);
    }
    arrange_axes(call->settings, selection);
}

static bool has_result_rank(const Call *call) {
    const Index *index = call->settings;
    size_t next = 1;
    for (int i = 0; i < index->count; i++) {
        Spelling subscript = index->items[i];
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
    for (const int *axis = selection.kept; axis < selection.kept + selection.kept_count; axis++)
        shape_push(call, &shape, *axis < 0 ? 1 : selection.window.ranges[*axis].count);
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
    int count = index->span_counts[ONE_AXIS];
    if (data->rank != RANK_UNKNOWN && count > data->rank)
        reject(call, "a tensor of shape %s cannot take %d subscript%s",
               shape_string(data->rank, data->shape), count, plural(count));
    give(call, data->dtype, has_result_rank(call) ? selected_shape(call) : UNKNOWN_SHAPE);
}

// The layout of the axes that are not dropped.
static Layout selected_layout(const Call *call, const Selection *selection) {
    Layout window = window_layout(call, &selection->window), layout = {.offset = window.offset};
    for (int i = 0; i < selection->kept_count; i++)
        layout.strides[i] = selection->kept[i] < 0 ? 0 : window.strides[selection->kept[i]];
    return layout;
}

// Calls `visit` for the piece at each of the indices, or once if they are all scalars. Way 0 of its
// walk is in the data, and way 1 in a tensor of the selection's `shape` whose layout is `other`.
static void each_piece(const Call *call, const Selection *selection, const Tensor *shape,
                       Layout other, void (*visit)(const Call *call, Walk *piece, Tensor *tensor),
                       Tensor *tensor) {
    const Tensor *indices = selection->indices;
    int spread = indices ? indices->rank : 0;
    Layout data = selected_layout(call, selection);
    Walk piece, points;
    walk_start(&piece);
    for (int kept = 0; kept < shape->rank - spread; kept++) {
        int axis = kept >= selection->indices_place ? kept + spread : kept;
        walk_add(&piece, (WalkAxis){.size = shape->shape[axis],
                                    .strides = {data.strides[kept], other.strides[axis]}});
    }
    walk_start(&points);
    for (int axis = selection->indices_place; axis < selection->indices_place + spread; axis++)
        walk_add(&points, (WalkAxis){.size = shape->shape[axis], .strides = {other.strides[axis]}});
    Lanes lanes = indices ? lanes_along(call->operands[0], selection->indexed_axis) : (Lanes){0};
    int64_t done = 0;
    do {
        for (int64_t i = 0; i < points.run.size; i++) {
            int64_t index = indices ? resolve_index(call, integer_at(indices, done++),
                                                    selection->indexed_axis, lanes.size)
                                    : 0;
            piece.offsets[0] = data.offset + index * lanes.inner;
            piece.offsets[1] = walk_offset(&points, 0, i);
            do
                visit(call, &piece, tensor);
            while (walk_next(&piece));
        }
    } while (walk_next(&points));
}

static void read_run(const Call *call, Walk *piece, Tensor *result) {
    WalkAxis run = {piece->run.size, .strides = {piece->run.strides[1], piece->run.strides[0]}};
    merge_run(SCALAR_NONE, result, piece->offsets[1], call->operands[0], piece->offsets[0], &run);
}

static void compute_index(const Call *call, Tensor *result) {
    Selection selection;
    select_subscripts(call, &selection);
    if (selection.indices)
        each_piece(call, &selection, result, layout_of(result, result->rank), read_run, result);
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

// Slices and constant indices make a view. The other indices then pick from that.
static Node *lower_index(const Call *call) {
    node_require_plain(call->nodes[0]);
    Index storage;
    const Index *index = by_axis(call->settings, call->operands[0]->rank, &storage);
    Selection selection;
    select_subscripts(call, &selection);
    Node *picks[NODE_RANK_LIMIT] = {0};
    for (size_t axis = 0, next = 1; axis < (size_t)index->count; axis++) {
        Spelling subscript = index->items[axis];
        if (!subscript.is_slice && !call->operands[next]->data) {
            int64_t size = call->nodes[0]->shape[axis],
                    count = node_size_of(call->nodes[next], ~0U);
            picks[axis] = lower_index_into(node_reshape(call->nodes[next], 1, &count), size);
            selection.window.ranges[axis].count = size;
        }
        next += subscript.has_part[0] + subscript.has_part[1] + subscript.has_part[2];
    }
    Node *node = lower_window(call, &selection.window);
    int count = 0, last = 0;
    for (int axis = 0; axis < index->count; axis++)
        if (picks[axis])
            count++, last = axis;
    return count > 1 ? node_take_each(node, picks)
           : count   ? node_take(node, picks[last], last)
                     : node;
}

// The result's shape must follow from the operands' shapes, and a tensor of indices must leave its
// axes where it stands.
static bool can_lower_index(const Expr *use) {
    const Index *index = use->op.settings;
    size_t next = 1, plain_count = 0;
    bool has_tensor = false;
    for (const Spelling *item = index->items; item < index->items + index->count; item++) {
        plain_count += !item->is_slice;
        for (int part = 0; part < 3; part++) {
            if (!item->has_part[part])
                continue;
            const Expr *operand = use->operands.items[next++];
            if (operand->kind != EXPR_CONSTANT && item->is_slice)
                return false;
            if (!is_native_index(operand->type))
                return false;
            has_tensor |= !type_is_scalar(operand->type);
        }
    }
    return !has_tensor || plain_count == 1;
}

// ---- with

static void rule_with(Call *call) {
    size_t values = call->operand_count - 1;
    Call selection = *call;
    selection.operand_count = values;
    Outcome selected;
    selection.outcomes = (__typeof__(call->outcomes)){&selected, 0, 1};
    rule_index(&selection);
    if (operand_dtype(call, values) != selected.dtype)
        reject(call, "the tensor is %s but the value is %s", dtype_name(selected.dtype),
               dtype_name(operand_dtype(call, values)));
    require_broadcast_to(call, operand_shape(call, values), selected.shape);
    rule_same_type(call);
}

static ScalarOp merge_of(const Index *index) {
    return index->mode == WRITE_ADDS ? SCALAR_ADD : SCALAR_NONE;
}

static void write_run(const Call *call, Walk *piece, Tensor *target) {
    merge_run(merge_of(call->settings), target, piece->offsets[0],
              call->operands[call->operand_count - 1], piece->offsets[1], &piece->run);
}

static void update_with(const Call *call, Tensor *target) {
    Selection selection;
    select_subscripts(call, &selection);
    Shape shape = selected_shape(call);
    if (element_count(call, shape))
        each_piece(call, &selection, &(Tensor){.rank = shape.rank, .shape = shape.sizes},
                   layout_of(call->operands[call->operand_count - 1], shape.rank), write_run,
                   target);
}

static Node *lower_with(const Call *call) {
    Shape shape = selected_shape(call);
    Node *values = node_broadcast(call->nodes[2], shape.rank, shape.sizes);
    return lower_rows_written(call->nodes[0], 1, &call->nodes[1], values, merge_of(call->settings));
}

// Only `%a with [%indices] = ...`, for a tensor of indices.
static bool can_lower_with(const Expr *use) {
    const Index *index = use->op.settings;
    const Type *indices = use_operand_type(use, 1);
    return index->count == 1 && !index->items[0].is_slice && indices->tensor.rank > 0 &&
           is_native_index(indices);
}

// ---- What passes ask

static bool subscripts_index(const void *settings, const Tensor *const *operands,
                             Subscripts *subscripts) {
    Index storage;
    const Index *index = by_axis(settings, operands[0]->rank, &storage);
    if (index->span_counts[NEW_AXIS])
        return false;
    *subscripts =
        (Subscripts){index->count, .range = PICK_FROM_END, .points = 1, .merge = merge_of(index)};
    bool is_in_front = true;
    for (int axis = 0, next = 1; axis < index->count; axis++) {
        Spelling spelling = index->items[axis];
        for (int part = 0; part < 3 && spelling.is_slice; part++)
            subscripts->axes[axis].bounds[part] = spelling.has_part[part] ? next++ : 0;
        if (spelling.is_slice)
            continue;
        const Tensor *indices = operands[subscripts->axes[axis].index = next++];
        if (indices->rank) {
            subscripts->has_points = true;
            subscripts->points = indices->count;
            is_in_front = indices->rank == 1 && !index->items[0].is_slice;
        }
    }
    return is_in_front;
}

// One plain index, and slices that are open at both ends.
static bool picks_index(const Expr *use, Pick *pick) {
    const Index *index = use->op.settings;
    int rank = use_operand_type(use, 0)->tensor.rank;
    if (index->span_counts[NEW_AXIS] ||
        (index->span_counts[OTHER_AXES] && rank < index->span_counts[ONE_AXIS] + 1))
        return false;
    Index storage;
    index = by_axis(index, rank, &storage);
    *pick = (Pick){0, PICK_FROM_END};
    while (pick->axis < index->count && index->items[pick->axis].is_slice)
        pick->axis++;
    return use->operands.count == 2 && index->operand_count == 2 && pick->axis < index->count &&
           index->count <= (rank == RANK_UNKNOWN ? 1 : rank);
}

// The shape rule sees constant subscripts, and so finds those that are out of range.
static Faults faults_index(const Expr *use) {
    for (size_t i = 1; i < use->operands.count; i++)
        if (!is_integer_constant(use->operands.items[i], &(int64_t){0}))
            return FAULTS_ON_VALUES;
    return FAULTS_BY_RULE;
}

static bool has_uniform_scalar_subscripts(const Batching *batching) {
    for (size_t i = 1; i < ((const Index *)batching->use->op.settings)->operand_count; i++)
        if (!type_is_scalar(batching->operands.items[i]->type))
            return false;
    return true;
}

static Attribute past_the_items(const Batching *batching) {
    const Index *index = batching->use->op.settings;
    return attribute_string("subscripts", string_format(":,%s", index->subscripts));
}

// For `gather_nd` and `scatter_nd`, if each subscript is one signed index; else NULL.
static Expr *item_coordinates(Batching *batching, bool is_data_stacked) {
    const Index *index = batching->use->op.settings;
    Exprs rows = {0};
    if (is_data_stacked)
        PUSH(rows,
             make_cast(batching->maker, make_range(batching->maker, batching->count), DTYPE_INT64));
    for (int i = 0; i < index->count; i++) {
        if (index->items[i].is_slice || item_rank(batching, 1 + i) ||
            dtype_class(batching->operands.items[1 + i]->type->tensor.dtype) != CLASS_SIGNED)
            return NULL;
        PUSH(rows, make_cast(batching->maker, stack_operand(batching, 1 + i, 0), DTYPE_INT64));
    }
    return make_stack(batching->maker, rows);
}

static Expr *batch_index(Batching *batching) {
    Pick pick;
    if (is_only_stacked(batching, 1) && picks_index(batching->use, &pick))
        return make_moved_axis(batching->maker, batch_apply(batching, NO_ATTRIBUTES), pick.axis, 0);
    if (has_uniform_scalar_subscripts(batching))
        return batch_apply(batching, WITH(past_the_items(batching)));
    Expr *coordinates = item_coordinates(batching, batching->is_stacked[0]);
    return make_operator(batching->maker, "gather_nd",
                         OPERANDS(batching->operands.items[0], coordinates), NO_ATTRIBUTES);
}

static Expr *batch_with(Batching *batching) {
    Maker maker = batching->maker;
    const Index *index = batching->use->op.settings;
    Exprs subscripted = {batching->use->operands.items, index->operand_count, 0};
    const Type *written = operator_step("index", NULL, maker.location, subscripted,
                                        WITH(attribute_string("subscripts", index->subscripts)))
                              ->type;
    if (!written || written->tensor.rank == RANK_UNKNOWN)
        return NULL;
    Expr *data = stack_operand(batching, 0, 0);
    Expr *values = stack_operand(batching, index->operand_count, written->tensor.rank);
    if (has_uniform_scalar_subscripts(batching))
        return batch_apply(batching, WITH(past_the_items(batching)));
    Expr *coordinates = item_coordinates(batching, true);
    Expr *old = make_operator(maker, "gather_nd", OPERANDS(data, coordinates), NO_ATTRIBUTES);
    return make_operator(
        maker, "scatter_nd",
        OPERANDS(data, coordinates,
                 old && written->tensor.rank ? make_broadcast_like(maker, values, old) : values),
        WITH(attribute_string("mode", index->mode == WRITE_ADDS ? "add" : "update")));
}

// `index` or `with` on `data`, with the subscripts of the use. `value` is NULL for `index`.
static Expr *subscripted(const Derivation *self, Expr *data, const char *mode, Expr *value) {
    const Index *index = self->use->op.settings;
    Exprs operands = {0};
    for (size_t i = 0; i < index->operand_count; i++)
        PUSH(operands, i ? self->operands.items[i] : data);
    Attribute subscripts = attribute_string("subscripts", index->subscripts);
    if (!value)
        return make_operator(self->maker, "index", operands, WITH(subscripts));
    PUSH(operands, value);
    return make_operator(self->maker, "with", operands,
                         WITH(subscripts, attribute_string("mode", mode)));
}

static Expr *derive_index(Derivation *self) {
    return subscripted(self, derivation_sum(self), "add", self->cotangent);
}

// Of several values that replace one element, only the last counts.
static Expr *derive_with(Derivation *self) {
    const Index *index = self->use->op.settings;
    if (self->operand == 0)
        return index->mode == WRITE_ADDS
                   ? self->cotangent
                   : subscripted(self, self->cotangent, "update", derive(self, "0f"));
    for (size_t i = 1; i < index->operand_count && index->mode == WRITE_REPLACES; i++)
        if (!type_is_scalar(self->operands.items[i]->type))
            return derive_moved(self);
    derivation_name(self, "read", subscripted(self, self->cotangent, NULL, NULL));
    return derive(self, "collapse_sum_like(%%read, %%x)");
}

static const Operator rows[] = {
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
        .lower = lower_index,
        .can_lower = can_lower_index,
        .traits = TRAIT_SELECTION | TRAIT_SYMBOLIC,
        .batch = batch_index,
        .faults = faults_index,
        .picks = picks_index,
        .subscripts = subscripts_index,
        .derive = derive_index,
    },
    {
        .name = "with",
        .help = "with(data, bounds..., value): what `data with [...] = value` means, or `+=` in "
                "the mode add",
        .least_arguments = 2,
        .most_arguments = 2 + 3 * RANK_LIMIT,
        ATTRIBUTES(Index, with_specs),
        .prepare = prepare_index,
        .rule = rule_with,
        .compute = compute_updated,
        .update = update_with,
        .lower = lower_with,
        .can_lower = can_lower_with,
        .subscripts = subscripts_index,
        .derive = derive_with,
        .batch = batch_with,
    },
};

const Family index_family = {rows, COUNT_OF(rows)};
