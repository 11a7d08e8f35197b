// Slices, and the evenly spaced part of a tensor that one on each axis picks.
#pragma once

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

// The slice with neither bound.
Slice whole_slice(int64_t step);
int64_t clamp_bound(int64_t bound, int64_t size, int64_t step);

// Rejects a step of zero.
Range resolve_slice(const Call *call, Slice slice, int64_t size);

// Sets the window to all of `data`.
void open_window(Window *window, const Tensor *data);
Layout window_layout(const Call *call, const Window *window);
Node *lower_window(const Call *call, const Window *window);
