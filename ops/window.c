#include "ops/window.h"

Slice whole_slice(int64_t step) {
    return step > 0 ? (Slice){0, INT64_MAX, step} : (Slice){INT64_MAX, INT64_MIN, step};
}

int64_t clamp_bound(int64_t bound, int64_t size, int64_t step) {
    int64_t lowest = step > 0 ? 0 : -1, highest = lowest + size;
    if (bound < 0)
        bound += size;
    return bound < lowest ? lowest : bound > highest ? highest : bound;
}

Range resolve_slice(const Call *call, Slice slice, int64_t size) {
    if (slice.step == 0)
        reject(call, "the step of a slice is zero");
    if (!is_known(size)) {
        // `x[1:-1]` of `n + 2` is `n` long, since neither bound is clamped.
        if (slice.step == 1 && slice.begin >= 0 && (slice.end == INT64_MAX || slice.end < 0)) {
            Size end = slice.end < 0 ? size_sum(size, slice.end, 1) : size;
            return (Range){.count = size_in_shape(size_sum(end, -1, slice.begin))};
        }
        bool is_reversal = slice.step == -1 && slice.begin == INT64_MAX && slice.end == INT64_MIN;
        return (Range){.count = is_reversal ? size : SIZE_UNKNOWN};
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

void open_window(Window *window, const Tensor *data) {
    window->rank = data->rank;
    for (int axis = 0; axis < data->rank; axis++)
        window->ranges[axis] = (Range){0, 1, data->shape[axis]};
}

Layout window_layout(const Call *call, const Window *window) {
    Layout layout = layout_of(call->operands[0], window->rank);
    for (int axis = 0; axis < window->rank; axis++) {
        layout.offset += window->ranges[axis].start * layout.strides[axis];
        layout.strides[axis] *= window->ranges[axis].step;
    }
    return layout;
}

Node *lower_window(const Call *call, const Window *window) {
    Node *node = call->nodes[0];
    for (int axis = 0; axis < window->rank; axis++) {
        Range range = window->ranges[axis];
        node = node_slice(node, axis, range.start, range.count, range.step);
    }
    return node;
}
