#include "ops/sliding.h"

#include "base/arithmetic.h"
#include "runtime/limits.h"

// It keeps the products of two attributes from overflowing.
enum { ENTRY_LIMIT = INT32_MAX };

int spatial_rank(const Call *call) { return *strpbrk(call->row->name, "123") - '0'; }

// ---- Layouts

Order read_layout(const Call *call, const char *layout, const char *leading) {
    static const char spatial[] = "DHW";
    Order order = {.rank = FIRST_SPATIAL + spatial_rank(call)};
    const char *letters = &spatial[SPATIAL_LIMIT - spatial_rank(call)];
    for (int axis = 0; axis < order.rank; axis++) {
        const char *found =
            strchr(layout, axis < FIRST_SPATIAL ? leading[axis] : letters[axis - FIRST_SPATIAL]);
        if (!found || strlen(layout) != (size_t)order.rank)
            reject(call, "the layout \"%s\" is no order of the letters %s%s", layout, leading,
                   letters);
        order.axes[axis] = (int)(found - layout);
    }
    return order;
}

Shape ordered_shape(const Call *call, size_t index, Order order, const char *role) {
    Shape given = operand_of_rank(call, index, order.rank, role), shape = {.rank = order.rank};
    for (int axis = 0; axis < order.rank; axis++)
        shape.sizes[axis] = given.sizes[order.axes[axis]];
    return shape;
}

Layout ordered_layout(const Tensor *tensor, Order order) {
    Layout given = layout_of(tensor, order.rank), layout = {0};
    for (int axis = 0; axis < order.rank; axis++)
        layout.strides[axis] = given.strides[order.axes[axis]];
    return layout;
}

Node *ordered_node(Node *node, Order order) {
    for (int axis = 0; axis < order.rank; axis++)
        if (order.axes[axis] != axis)
            return node_transpose(node, order.axes);
    return node; // a view would send it through memory
}

static Order inverse(Order order) {
    Order back = {.rank = order.rank};
    for (int axis = 0; axis < order.rank; axis++)
        back.axes[order.axes[axis]] = axis;
    return back;
}

void give_ordered(Call *call, DType dtype, Shape shape, Order order) {
    Shape result = {.rank = order.rank};
    for (int axis = 0; axis < order.rank; axis++)
        result.sizes[order.axes[axis]] = shape.sizes[axis];
    give(call, dtype, result);
}

Node *lower_ordered(Node *node, Order order) { return ordered_node(node, inverse(order)); }

// ---- Sizes

Expr *make_ordered(Maker maker, Expr *tensor, Order order) {
    int64_t axes[COUNT_OF(order.axes)];
    for (int axis = 0; axis < order.rank; axis++)
        axes[axis] = order.axes[axis];
    return make_operator(maker, "transpose", OPERANDS(tensor),
                         WITH(attribute_integers("axes", order.rank, axes)));
}

Expr *make_unordered(Maker maker, Expr *tensor, Order order) {
    return make_ordered(maker, tensor, inverse(order));
}

int64_t spatial_entry(const Call *call, Integers entries, int axis, int64_t least,
                      const char *name) {
    if (entries.count > 1 && entries.count != (size_t)spatial_rank(call))
        reject(call, "%s has %zu entries, but the window has rank %d", name, entries.count,
               spatial_rank(call));
    int64_t entry = entries.count ? entries.items[entries.count > 1 ? axis : 0] : least;
    if (entry < least || entry > ENTRY_LIMIT)
        reject(call, "%s has %lld, which is not between %lld and %d", name, (long long)entry,
               (long long)least, ENTRY_LIMIT);
    return entry;
}

Slide read_slide(const Call *call, int axis, int64_t size, int64_t taps) {
    const Sliding *sliding = call->settings;
    Integers before = sliding->padding, after = before;
    if (before.count == 2 * (size_t)spatial_rank(call)) {
        before.count = after.count = before.count / 2;
        after.items += before.count;
    }
    if (taps == 0)
        reject(call, "the window is empty");
    Slide slide = {.size = size, .taps = taps};
    slide.stride = spatial_entry(call, sliding->strides, axis, 1, "strides");
    slide.dilation = spatial_entry(call, sliding->dilation, axis, 1, "dilation");
    slide.before = spatial_entry(call, before, axis, 0, "padding");
    slide.after = spatial_entry(call, after, axis, 0, "padding");
    if (sliding->auto_pad != PAD_AS_GIVEN && (slide.before || slide.after))
        reject(call, "padding cannot be given beside auto_pad");
    return slide;
}

int64_t slide_span(const Call *call, Slide slide) {
    return is_known(slide.taps)
               ? size_add(call, size_multiply(call, slide.taps - 1, slide.dilation), 1)
               : SIZE_UNKNOWN;
}

static Slide pad_to_same(const Call *call, Slide slide, int64_t span) {
    const Sliding *sliding = call->settings;
    slide.count = is_known(slide.size) ? divide_up(slide.size, slide.stride)
                  : slide.stride == 1  ? slide.size
                                       : SIZE_UNKNOWN;
    if (!is_known(slide.size) || !is_known(span))
        return slide;
    int64_t total = span - (slide.size - (slide.count - 1) * slide.stride);
    if (total > 0) {
        slide.before = sliding->auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
        slide.after = total - slide.before;
    }
    return slide;
}

Slide count_positions(const Call *call, Slide slide) {
    const Sliding *sliding = call->settings;
    int64_t span = slide_span(call, slide), padding = slide.before + slide.after;
    if (sliding->auto_pad != PAD_AS_GIVEN)
        return pad_to_same(call, slide, span);
    if (!is_known(slide.size) || !is_known(span)) {
        bool keeps_size = slide.stride == 1 && span == padding + 1 && !sliding->ceil_mode;
        slide.count = keeps_size ? slide.size : SIZE_UNKNOWN;
        return slide;
    }
    int64_t room = size_add(call, slide.size, padding) - span;
    if (room < (sliding->ceil_mode ? 1 - slide.stride : 0))
        reject(call, "a window that spans %lld does not fit in size %lld with %lld of padding",
               (long long)span, (long long)slide.size, (long long)padding);
    slide.count = (sliding->ceil_mode ? divide_up(room, slide.stride) : room / slide.stride) + 1;
    if (sliding->ceil_mode && slide.count > divide_up(slide.size + slide.before, slide.stride))
        slide.count--; // the last window would start past the data
    return slide;
}

// ---- Reference kernels

Reach reach_inside(const Slide *slide, int64_t position) {
    int64_t start = position * slide->stride - slide->before;
    int64_t first = start < 0 ? divide_up(-start, slide->dilation) : 0;
    int64_t end = smaller(divide_up(slide->size - start, slide->dilation), slide->taps);
    if (end <= first)
        return (Reach){0};
    return (Reach){end - first, first, 1, start + first * slide->dilation, slide->dilation};
}

bool next_spot(Spot *spot, const Slides *slides) {
    stop_poll_running();
    for (int axis = slides->rank; axis-- > 0; spot->along[axis] = 0)
        if (++spot->along[axis] < slides->along[axis].count)
            return true;
    return false;
}

int64_t spot_offset(const Spot *spot, const Slides *slides, const Layout *layout) {
    int64_t offset = 0;
    for (int axis = 0; axis < slides->rank; axis++)
        offset += spot->along[axis] * layout->strides[FIRST_SPATIAL + axis];
    return offset;
}

void walk_reach(Walk *walk, Reach reach, int64_t element_stride, int64_t tap_stride) {
    WalkAxis axis = {.size = reach.count};
    if (reach.count > 1) { // a step that is never taken could overflow a stride
        axis.strides[0] = reach.element_step * element_stride;
        axis.strides[1] = reach.tap_step * tap_stride;
    }
    walk->offsets[0] += reach.element * element_stride;
    walk->offsets[1] += reach.tap * tap_stride;
    walk_add(walk, axis);
}

// ---- Lowerings

Node *lower_padded(Node *data, Slides *slides, Node *fill) {
    // A call that is nearly all padding is left to the reference kernels, which never store it.
    enum { PADDED_PER_USED = 8, SMALL_CHANNEL = 1 << 14 };
    int64_t widths[2 * NODE_RANK_LIMIT] = {0};
    double used = 1, padded = 1;
    for (int i = 0, axis = FIRST_SPATIAL; i < slides->rank; i++, axis++) {
        Slide *slide = &slides->along[i];
        int64_t last = last_element_read(slide);
        widths[2 * axis] = slide->before > 0 ? slide->before : 0;
        widths[2 * axis + 1] = last >= slide->size ? last + 1 - slide->size : 0;
        used *= (double)(slide->size > slide->count ? slide->size : slide->count);
        slide->size += widths[2 * axis] + widths[2 * axis + 1];
        slide->before -= widths[2 * axis];
        padded *= (double)slide->size;
    }
    if (padded > SMALL_CHANNEL + PADDED_PER_USED * used)
        fail(NOWHERE, "the data is nearly all padding");
    return node_pad(data, widths, fill);
}

Node *lower_windows(Node *data, const Slides *slides, Node *fill) {
    Slides inside = *slides;
    Node *padded = lower_padded(data, &inside, fill);
    int rank = FIRST_SPATIAL + 2 * slides->rank;
    ViewAxis dims[NODE_RANK_LIMIT] = {{0, data->shape[0], 1, 0}, {1, data->shape[1], 1, 0}};
    for (int i = 0, axis = FIRST_SPATIAL; i < slides->rank; i++, axis++) {
        Slide slide = inside.along[i];
        dims[axis] = (ViewAxis){axis, slide.taps, slide.dilation, -slide.before};
        dims[axis + slides->rank] = (ViewAxis){axis, slide.count, slide.stride, 0};
    }
    return node_as_strided(padded, rank, dims);
}

Node *windows_by_position(Node *windows) {
    int axes[NODE_RANK_LIMIT] = {0}, rank = (windows->rank - FIRST_SPATIAL) / 2;
    axes[1 + rank] = 1;
    for (int i = 0; i < rank; i++) {
        axes[1 + i] = FIRST_SPATIAL + rank + i;
        axes[FIRST_SPATIAL + rank + i] = FIRST_SPATIAL + i;
    }
    return node_transpose(windows, axes);
}

Node *lower_positions(Node *node, int64_t batches, const Slides *slides) {
    int64_t shape[NODE_RANK_LIMIT] = {batches, node_count(node) / batches};
    for (int axis = 0; axis < slides->rank; axis++)
        shape[1] /= shape[FIRST_SPATIAL + axis] = slides->along[axis].count;
    return node_reshape(node, FIRST_SPATIAL + slides->rank, shape);
}

Expr *batch_windows(Batching *batching, const char *layout, const char *out_layout) {
    Expr **data = &batching->operands.items[0];
    int64_t size = is_only_stacked(batching, 0) ? (*data)->type->tensor.dims[1].size : 0;
    if (size <= 0 || *layout != 'N' || (*out_layout && *out_layout != 'N'))
        return NULL;
    *data = make_reshaped(batching->maker, *data, 2, (int64_t[]){CODE_MERGE, CODE_KEEP_REST});
    return make_reshaped(batching->maker, batch_apply(batching, NO_ATTRIBUTES), 4,
                         (int64_t[]){CODE_SPLIT, CODE_INFER, size, CODE_KEEP_REST});
}
