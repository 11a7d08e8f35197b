// Convolutions as nodes: matrix products over the windows of the data, or sums over them where each
// channel stands alone. A transposed convolution is first made into a plain one.
#include "base/arithmetic.h"
#include "ops/families/convolve.h"

// With fewer positions than this, vectors run along the output channels.
enum { FEW_POSITIONS = 16 };

// A product may copy every window. Past this many elements the reference kernel, which copies
// nothing, does the work.
enum { WINDOW_ELEMENT_LIMIT = 1 << 28 };

static Node *zero_like(const Node *node) {
    return node_literal(node->graph, node->dtype, (Element){0});
}

static Node *reshape3(Node *node, int64_t a, int64_t b, int64_t c) {
    return node_reshape(node, 3, (int64_t[]){a, b, c});
}

static Node *depthwise_sums(Node *windows, Node *weight, const Slides *slides) {
    int64_t shape[NODE_RANK_LIMIT] = {0};
    for (int axis = 0; axis < windows->rank; axis++)
        shape[axis] = axis == 1 || tap_axes(slides) >> axis & 1 ? windows->shape[axis] : 1;
    Node *terms = node_apply(SCALAR_MULTIPLY, windows, node_reshape(weight, windows->rank, shape));
    return node_reduce(SCALAR_ADD, terms, tap_axes(slides));
}

// Here and below, `filters` has the shape (groups, output channels, depth), where the depth is a
// group's input channels times their taps.
static Node *for_each_batch(Node *filters, int64_t batches) {
    int64_t shape[NODE_RANK_LIMIT] = {batches};
    memcpy(shape + 1, filters->shape, (size_t)filters->rank * sizeof *shape);
    Node *repeated = node_broadcast(filters, 1 + filters->rank, shape);
    shape[1] *= batches;
    return node_reshape(repeated, filters->rank, shape + 1);
}

// im2col, as filters times windows. Rows are output channels, so the result needs no transpose.
static Node *product_by_positions(Node *windows, Node *filters, int64_t positions, int dot) {
    Node *left = for_each_batch(filters, windows->shape[0]);
    Node *right = reshape3(windows, left->shape[0], left->shape[2], positions);
    return node_product_of(left, node_transpose(right, (int[]){0, 2, 1}), dot);
}

// im2col, as windows times filters, so that constant filters are packed once.
static Node *product_by_channels(Node *windows, Node *filters, int64_t positions) {
    int64_t batches = windows->shape[0], groups = filters->shape[0];
    Node *rows =
        reshape3(windows_by_position(windows), batches * positions, groups, filters->shape[2]);
    Node *product = node_product(node_transpose(rows, (int[]){1, 0, 2}), filters);
    product = node_reshape(product, 4, (int64_t[]){groups, batches, positions, filters->shape[1]});
    return node_transpose(product, (int[]){1, 0, 3, 2});
}

// With strides of 1, a tap is a fixed shift in a channel's padded elements, so no window is copied.
// The product's columns run through those elements; the ones between two rows are left unused.
static Node *product_in_place(Node *data, Node *filters, Slides slides, int dot) {
    enum { RANK = 3 + NODE_TAP_AXES };
    int64_t groups = filters->shape[0], outputs = filters->shape[1],
            batches = data->shape[0] * groups;
    int64_t inputs = data->shape[1] / groups, step = 1;
    Node *padded = node_compact(lower_padded(data, &slides, zero_like(data)));
    int64_t shape[RANK] = {groups, outputs, inputs, 1, 1, 1};
    ViewAxis reads[RANK] = {{0, batches, 1, 0}, {2, 1, 1, 0}, {1, inputs, 1, 0},
                            {2, 1, 0, 0},       {2, 1, 0, 0}, {2, 1, 0, 0}};
    ViewAxis kept[FIRST_SPATIAL + SPATIAL_LIMIT] = {{0, batches, 1, 0}, {1, outputs, 1, 0}};
    for (int i = slides.rank; i-- > 0; step *= slides.along[i].size) {
        Slide slide = slides.along[i];
        shape[3 + i] = slide.taps;
        reads[1].count += (slide.count - 1) * step;
        reads[3 + i] = (ViewAxis){2, slide.taps, slide.dilation * step, -slide.before * step};
        kept[FIRST_SPATIAL + i] = (ViewAxis){2, slide.count, step, 0};
    }
    Node *left = for_each_batch(node_reshape(filters, RANK, shape), data->shape[0]);
    Node *right = node_as_strided(reshape3(padded, batches, inputs, step), RANK, reads);
    return node_as_strided_squeezed(node_sliding_product(left, right, dot),
                                    FIRST_SPATIAL + slides.rank, kept);
}

// Whether there are taps to shift by, and at most half of the columns would be unused.
static bool slides_in_place(const Slides *slides) {
    double used = 1, all = 1;
    bool has_taps = false;
    for (int axis = 0; axis < slides->rank; axis++) {
        Slide slide = slides->along[axis];
        if (slide.stride > 1 && slide.count > 1)
            return false;
        int64_t reach = slide.count + (slide.taps - 1) * slide.dilation;
        has_taps |= slide.taps > 1;
        all *= (double)(used == 1 ? slide.count : larger(reach, slide.size));
        used *= (double)slide.count;
    }
    return has_taps && used >= FEW_POSITIONS && all <= 2 * used;
}

static Node *copyable_windows(Node *data, const Slides *slides) {
    Node *windows = lower_windows(data, slides, zero_like(data));
    if (node_count(windows) > larger(WINDOW_ELEMENT_LIMIT, node_count(data)))
        fail(NOWHERE, "the windows are too large to copy");
    return windows;
}

static Node *product_of_windows(Node *data, Node *filters, const Slides *slides) {
    Node *windows = copyable_windows(data, slides);
    int64_t positions =
        node_count(windows) / windows->shape[0] / filters->shape[0] / filters->shape[2];
    return positions < FEW_POSITIONS && positions < filters->shape[1]
               ? product_by_channels(windows, filters, positions)
               : product_by_positions(windows, filters, positions, 0);
}

// Rows this short leave vectors partly empty. A product's vectors continue into the next row.
static bool has_short_rows(const Slides *slides) {
    enum { LONG_ROW = 32 };
    return slides->rank > 1 && slides->along[slides->rank - 1].count < LONG_ROW;
}

// The data and the result are in the standard order. `weight` has that order's elements.
static Node *correlate(Node *data, Node *weight, int64_t groups, const Slides *slides) {
    int64_t depth = data->shape[1] / groups;
    for (int axis = 0; axis < slides->rank; axis++)
        depth *= slides->along[axis].taps;
    int64_t outputs = node_count(weight) / depth / groups;
    Node *result;
    bool is_depthwise = outputs == 1 && groups == data->shape[1];
    if (is_depthwise && !(has_short_rows(slides) && slides_in_place(slides))) {
        result = depthwise_sums(lower_windows(data, slides, zero_like(data)), weight, slides);
    } else {
        Node *filters = reshape3(weight, groups, outputs, depth);
        result = slides_in_place(slides) ? product_in_place(data, filters, *slides, 0)
                                         : product_of_windows(data, filters, slides);
    }
    return lower_positions(result, data->shape[0], slides);
}

// ---- Strided convolutions
//
// Taps that lie a whole number of strides apart read the same *phase* of the data: every stride-th
// element from some start. With the phases as further channels, the convolution has strides of 1.
// So the data is copied once, and no window is.

// After how many taps the phases repeat.
static int64_t period_of(Slide slide) {
    int64_t period = 1;
    while (period < slide.taps && slide.count > 1 && period * slide.dilation % slide.stride)
        period++;
    return period;
}

// Whether the last period is short, and is filled up with weights of zero.
static bool pads_periods(const Slides *slides) {
    for (const Slide *slide = slides->along; slide < slides->along + slides->rank; slide++)
        if (slide->taps % period_of(*slide))
            return true;
    return false;
}

// Windows that fit a cache are cheaper to copy than the weights are to rearrange. Zero weights add
// work, so they are only for windows that would take much memory.
static bool gains_by_phases(const Node *data, const Slides *slides) {
    double windows = (double)data->shape[0] * (double)data->shape[1];
    bool has_phases = false, repeats = false;
    for (const Slide *slide = slides->along; slide < slides->along + slides->rank; slide++) {
        windows *= (double)slide->taps * (double)slide->count;
        has_phases |= slide->stride > 1 && slide->count > 1;
        repeats |= period_of(*slide) < slide->taps;
    }
    return has_phases && repeats && windows > (pads_periods(slides) ? 0x1p24 : 0x1p20);
}

// `weight` is in the standard order.
static Node *correlate_phases(Node *data, Node *weight, int64_t groups, Slides slides) {
    int rank = slides.rank;
    int64_t widths[2 * NODE_RANK_LIMIT] = {0}, periods[SPATIAL_LIMIT];
    for (int i = 0; i < rank; i++) {
        Slide *slide = &slides.along[i];
        periods[i] = period_of(*slide);
        widths[2 * (FIRST_SPATIAL + i) + 1] = (periods[i] - slide->taps % periods[i]) % periods[i];
        slide->taps = divide_up(slide->taps, periods[i]) * periods[i];
    }
    data = lower_padded(data, &slides, zero_like(data));
    ViewAxis reads[NODE_RANK_LIMIT] = {{0, data->shape[0], 1, 0}, {1, data->shape[1], 1, 0}};
    ViewAxis taps[NODE_RANK_LIMIT] = {{0, weight->shape[0], 1, 0}, {1, weight->shape[1], 1, 0}};
    int64_t shape[NODE_RANK_LIMIT] = {data->shape[0], data->shape[1]};
    for (int i = 0, axis = FIRST_SPATIAL; i < rank; i++, axis++) {
        Slide old = slides.along[i];
        int64_t stride = old.count > 1 ? old.stride : 1, count = old.taps / periods[i];
        int64_t dilation = count > 1 ? periods[i] * old.dilation / stride : 1;
        shape[1] *= periods[i];
        shape[axis] = old.count + (count - 1) * dilation;
        reads[axis] = (ViewAxis){axis, periods[i], old.dilation, -old.before};
        reads[axis + rank] = (ViewAxis){axis, shape[axis], stride, 0};
        taps[axis] = (ViewAxis){axis, periods[i], 1, 0};
        taps[axis + rank] = (ViewAxis){axis, count, periods[i], 0};
        slides.along[i] = (Slide){shape[axis], count, old.count, 1, dilation, 0, 0};
    }
    data = node_as_strided(data, FIRST_SPATIAL + 2 * rank, reads);
    data = node_reshape(data, FIRST_SPATIAL + rank, shape);
    weight = node_pad(weight, widths, zero_like(weight));
    return correlate(data, node_as_strided(weight, FIRST_SPATIAL + 2 * rank, taps), groups,
                     &slides);
}

// ---- Transposed convolutions
//
// Before it is cropped, position q * stride + r of the result gets element q - j through tap
// j * stride + r. So each phase r is a plain convolution with every stride-th tap, in reverse. The
// phases are computed as further channels, and then interleaved.

// Puts `factor` - 1 zeros between the elements of an axis.
static Node *spread(Node *node, int axis, int64_t factor) {
    int64_t shape[NODE_RANK_LIMIT] = {0}, widths[2 * NODE_RANK_LIMIT] = {0};
    for (int i = 0; i <= node->rank; i++)
        shape[i] = i == axis + 1 ? 1 : node->shape[i - (i > axis)];
    widths[2 * (axis + 1) + 1] = factor - 1;
    Node *padded = node_pad(node_reshape(node, node->rank + 1, shape), widths, zero_like(node));
    memcpy(shape, node->shape, sizeof shape);
    shape[axis] *= factor;
    return node_slice(node_reshape(padded, node->rank, shape), axis, 0, shape[axis] - factor + 1,
                      1);
}

// Phases need a stride or a dilation of 1. So the smaller of the two becomes zeros between the
// elements of the data or between the taps, and what meets those zeros must be finite.
static void spell_out_gaps(Slides *slides, Node **data, Node **weight) {
    for (int i = 0, axis = FIRST_SPATIAL; i < slides->rank; i++, axis++) {
        Slide *slide = &slides->along[i];
        if (slide->stride == 1 || slide->dilation == 1 || slide->taps == 1)
            continue;
        if (slide->stride < slide->dilation) {
            node_require_finite(*weight);
            *data = spread(*data, axis, slide->stride);
            slide->size = (*data)->shape[axis];
            slide->stride = 1;
        } else {
            node_require_finite(*data);
            *weight = spread(*weight, axis, slide->dilation);
            slide->taps = (*weight)->shape[axis];
            slide->dilation = 1;
        }
    }
}

static Slides phase_slides(const Slides *slides) {
    Slides phases = *slides;
    for (int axis = 0; axis < slides->rank; axis++) {
        Slide slide = slides->along[axis], *phase = &phases.along[axis];
        if (slide.stride > 32 * slide.taps)
            fail(NOWHERE, "most phases have no tap");
        int64_t first = slide.before / slide.stride;
        phase->stride = 1;
        phase->taps = divide_up(slide.taps, slide.stride);
        phase->count = (slide.before + slide.count - 1) / slide.stride - first + 1;
        phase->before = (phase->taps - 1) * slide.dilation - first;
    }
    return phases;
}

// By group, output channel, phases, input channel and taps.
static Node *phase_weights(Node *weight, int64_t groups, const Slides *slides,
                           const Slides *phases) {
    int rank = slides->rank;
    int64_t inputs = weight->shape[0] / groups, widths[2 * NODE_RANK_LIMIT] = {0};
    ViewAxis dims[3 + 2 * SPATIAL_LIMIT] = {{0, groups, inputs, 0}, {1, weight->shape[1], 1, 0}};
    dims[FIRST_SPATIAL + rank] = (ViewAxis){0, inputs, 1, 0};
    for (int i = 0, axis = FIRST_SPATIAL; i < rank; i++, axis++) {
        int64_t stride = slides->along[i].stride, taps = phases->along[i].taps;
        widths[2 * axis + 1] = taps * stride - slides->along[i].taps;
        dims[axis] = (ViewAxis){axis, stride, 1, 0};
        dims[axis + rank + 1] = (ViewAxis){axis, taps, -stride, (taps - 1) * stride};
    }
    return node_as_strided_squeezed(node_pad(weight, widths, zero_like(weight)), 3 + 2 * rank,
                                    dims);
}

static Node *interleave(Node *phases, const Slides *slides) {
    ViewAxis dims[NODE_RANK_LIMIT] = {{0, phases->shape[0], 1, 0}};
    int64_t shape[NODE_RANK_LIMIT] = {phases->shape[0]}, step = 1;
    for (int i = slides->rank; i-- > 0; step *= slides->along[i].stride) {
        int axis = FIRST_SPATIAL + i;
        dims[axis + i] = (ViewAxis){axis, phases->shape[axis], 1, 0};
        dims[axis + i + 1] = (ViewAxis){1, slides->along[i].stride, step, 0};
        shape[axis] = phases->shape[axis] * slides->along[i].stride;
    }
    shape[1] = phases->shape[1] / step;
    dims[1] = (ViewAxis){1, shape[1], step, 0};
    Node *result =
        node_reshape(node_as_strided_squeezed(phases, FIRST_SPATIAL + 2 * slides->rank, dims),
                     phases->rank, shape);
    for (int i = 0; i < slides->rank; i++) {
        Slide slide = slides->along[i];
        result = node_slice(result, FIRST_SPATIAL + i, slide.before % slide.stride, slide.count, 1);
    }
    return result;
}

// ---- Padding
//
// The reference kernel skips padding, while these multiply its zeros, and zero times infinity is
// NaN. So unless all that meets padding is finite, the kernel faults and the reference runs.

static bool reads_padding(const Slides *slides) {
    for (const Slide *slide = slides->along; slide < slides->along + slides->rank; slide++)
        if (slide->before > 0 || last_element_read(slide) >= slide->size)
            return true;
    return false;
}

// Whether some phases have fewer taps than others, so that their weights are padded.
static bool pads_phases(const Slides *slides) {
    for (const Slide *slide = slides->along; slide < slides->along + slides->rank; slide++)
        if (slide->taps % slide->stride)
            return true;
    return false;
}

// An infinite or NaN weight shows in its channel's sums too, so the smaller tensor is tested.
static void require_finite_weights(Node *weight, Node *sums) {
    bool is_cheaper = node_is_constant(weight) || node_count(weight) <= node_count(sums);
    node_require_finite(is_cheaper ? weight : sums);
}

Node *lower_convolution(const Convolution *convolution, Node *data, Node *weight) {
    Slides spelt = convolution->slides, *given = &spelt;
    int64_t groups = convolution->groups;
    bool is_transposed = convolution->is_transposed;
    data = ordered_node(data, convolution->data);
    Node *filters = ordered_node(weight, convolution->weight);
    if (is_transposed)
        spell_out_gaps(given, &data, &filters);
    Slides slides = is_transposed ? phase_slides(given) : *given;
    if (is_transposed && pads_phases(given))
        node_require_finite(data);
    if (is_transposed)
        filters = phase_weights(filters, groups, given, &slides);
    bool is_depthwise = groups == data->shape[1] && groups == filters->shape[0];
    bool has_phases = !is_depthwise && gains_by_phases(data, &slides);
    if (has_phases && pads_periods(&slides))
        node_require_finite(data);
    Node *sums = has_phases ? correlate_phases(data, filters, groups, slides)
                            : correlate(data, filters, groups, &slides);
    if (reads_padding(&slides))
        require_finite_weights(weight, sums);
    return lower_ordered(is_transposed ? interleave(sums, given) : sums, convolution->result);
}

// ---- Bytes
//
// Four input channels make a word. The convolution is then one of fewer channels.

bool convolves_words(const Convolution *convolution) {
    int64_t inputs = convolution->inputs / convolution->groups;
    return !convolution->is_transposed && (convolution->groups == 1 ? inputs > 1 : inputs % 4 == 0);
}

// The windows of words, by batch, group, taps, channel and positions.
static Node *windows_by_taps(Node *data, int64_t groups, const Slides *slides, int64_t taps) {
    Node *windows = copyable_windows(data, slides);
    int64_t batches = data->shape[0] * groups, channels = data->shape[1] / groups;
    int64_t shape[] = {batches, channels, taps, node_count(windows) / batches / channels / taps};
    return node_transpose(node_reshape(windows, 4, shape), (int[]){0, 2, 1, 3});
}

// The filters have their channels last, so a weight in that layout is read where it lies.
Node *lower_byte_convolution(const Convolution *convolution, Node *data, Node *weight) {
    const Slides *slides = &convolution->slides;
    int dot = node_dot_of(weight, data), axes[NODE_RANK_LIMIT] = {0};
    for (int axis = 1; axis < weight->rank; axis++)
        axes[axis] = axis + 1 < weight->rank ? axis + 1 : 1;
    Node *words =
        node_weight_words(node_transpose(ordered_node(weight, convolution->weight), axes));
    int64_t groups = convolution->groups, outputs = words->shape[0] / groups;
    int64_t inputs = words->shape[words->rank - 1],
            taps = node_count(words) / words->shape[0] / inputs;
    data = node_words(ordered_node(data, convolution->data), 1);
    Node *sums;
    if (slides_in_place(slides)) {
        Node *filters = node_reshape(words, 4, (int64_t[]){groups, outputs, taps, inputs});
        sums = product_in_place(data, node_transpose(filters, (int[]){0, 1, 3, 2}), *slides, dot);
    } else {
        Node *windows = windows_by_taps(data, groups, slides, taps);
        int64_t positions = windows->shape[3];
        windows = node_reshape(windows, 2,
                               (int64_t[]){data->shape[0], node_count(windows) / data->shape[0]});
        sums = product_by_positions(windows, reshape3(words, groups, outputs, taps * inputs),
                                    positions, dot);
    }
    return lower_ordered(lower_positions(sums, data->shape[0], slides), convolution->result);
}
